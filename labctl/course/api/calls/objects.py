"""`Lab`'s methods that create, change and delete objects, and that record where pods are placed."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from labctl.common.errors import ApiError, InputError
from labctl.course.api import manual_commands, workloads
from labctl.course.api.calls.base import Calls
from labctl.course.api.nodes import Node
from labctl.course.records.record import Placement
from labctl.kube.objects.kinds import Object
from labctl.surgery.managed_labels import identity, is_ours

if TYPE_CHECKING:
    from labctl.course.api.watch import Watch


class ObjectCalls(Calls):
    def get(self, obj: Object) -> Object:
        """Return the object as the API server has it now, or {} if it does not exist."""
        return self._target.api.get(*workloads.address(obj)) or {}

    def events(self, obj: Object) -> list[str]:
        """Return the `reason` of each Event about the object."""
        uid = obj["metadata"].get("uid") or self.get(obj).get("metadata", {}).get("uid")
        events = self._target.api.list("Event", workloads.address(obj)[2])
        return [event["reason"] for event in events if uid and event["involvedObject"].get("uid") == uid]

    def place(self, label: str, *objects: Object) -> Placement:
        """Predict where these Pods and Deployments will go, create them, and record where they went."""
        from labctl.course.api.watch import Watch

        claimed = self._claimed(objects)
        watch = Watch(self.model.snapshot(), claimed, self._settings.seed, self._plugins)
        self._create(f"Place {workloads.describe(objects)}", claimed)
        return self._outcome(label, watch)

    def look_again(self, label: str, *pods: Object) -> Placement:
        """Predict and record where existing bare pods are placed, after a change that may have made them fit."""
        from labctl.analysis.prediction import unbound
        from labctl.course.api.watch import Watch

        waiting = [unbound(self.get(pod)) for pod in pods]
        watch = Watch(self.model.snapshot(without=pods), waiting, self._settings.seed, self._plugins)
        return self._outcome(label, watch)

    def _outcome(self, label: str, watch: "Watch") -> Placement:
        placement = self.record.placements[label] = watch.outcome(self._target, self._narrator, logged=self._logged)
        self._narrator.outcome(f"{label}: {placement.summary}")
        return placement

    def create(self, obj: Object) -> Object:
        """Create any object, without waiting for the scheduler."""
        self._create(f"Create {workloads.describe([obj])}", self._claimed([obj]))
        return self.get(obj)

    def _claimed(self, objects: Sequence[Object]) -> list[Object]:
        """Return the objects as they will be created: labelled as labctl's, and unable to preempt the user's pods.

        Earlier objects with the same names are deleted. The manifests that labctl shows are exactly these objects, so
        they are just as safe if the user pastes them into kubectl.
        """
        safe = self._unable_to_preempt(objects)
        claimed = [self._session.claim(obj, disruptive=workloads.requests_resources(obj)) for obj in safe]
        self._remove(claimed)
        return claimed

    def _create(self, text: str, claimed: Sequence[Object]) -> None:
        if self._by_hand and all(obj["kind"] != "Namespace" for obj in claimed):
            if self._tasks().create(text, claimed):
                return
        else:
            self._narrator.step(text, lambda: manual_commands.create(claimed))
            self._remove(claimed)  # The user may have pasted the commands that were just shown.
        for obj in claimed:
            self._session.create(obj)

    def _remove(self, objects: Sequence[Object]) -> None:
        """Delete any existing objects with these names, because the prediction assumes that they do not exist."""
        names = set(map(identity, objects))
        for kind, namespace in {(obj["kind"], obj["metadata"].get("namespace")) for obj in objects}:
            for found in self._target.api.list(kind, namespace):
                if identity(found) in names and kind != "Namespace":
                    self._session.delete(*workloads.address(found))

    def patch(self, obj: Object, patch: Object) -> Object:
        """Apply a JSON merge patch to an object that the exercise created, and return the patched object."""
        self._require_own(obj)
        text = f"Patch {workloads.describe([obj])} with {json.dumps(patch)}"
        if self._by_hand:
            self._tasks().patch(text, obj, patch)
        else:
            self._narrator.step(text, lambda: manual_commands.patch(obj, patch))
        return self._target.api.patch(*workloads.address(obj), patch)

    def try_patch(self, obj: Object, patch: Object) -> str | None:
        """Apply a JSON merge patch.

        Return the API server's message if it rejects the patch as invalid, or else None.
        """
        self._require_own(obj)
        text = f"Try to patch {workloads.describe([obj])} with {json.dumps(patch)}"
        self._narrator.step(text, lambda: manual_commands.patch(obj, patch))
        try:
            self._target.api.patch(*workloads.address(obj), patch)
        except ApiError as error:
            if error.status != 422:
                raise
            return str(error)
        return None

    def bind(self, pod: Object, node: Node | str | Object) -> str | None:
        """Bind a pod to a node or to a Binding's `target`. Return the API server's error message, or None."""
        self._require_own(pod)
        _, name, namespace = workloads.address(pod)
        node = node.name if isinstance(node, Node) else node
        target = {"kind": "Node", "name": node} if isinstance(node, str) else node
        metadata = {"name": name, "namespace": namespace}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
        text = f"Bind {name} to {node if isinstance(node, str) else json.dumps(target)}"
        # A Binding that will be rejected is not a task, because it leaves nothing in the cluster to check.
        if self._by_hand and target.get("kind") in (None, "", "Node") and not self.get(pod)["spec"].get("nodeName"):
            if self._tasks().bind(text, pod, binding):
                return None
        else:
            self._narrator.step(text, lambda: manual_commands.create([binding]))
        try:
            self._target.api.bind(name, namespace or workloads.NAMESPACE, target)
        except ApiError as error:
            return str(error)
        return None

    def _require_own(self, obj: Object) -> None:
        if (found := self.get(obj)) and not is_ours(found):
            raise InputError(
                f"{workloads.describe([obj])} is someone else's. An exercise can change only the objects that "
                "it created."
            )

    def delete(self, *objects: Object) -> None:
        """Delete objects that the exercise made, and wait until their pods are gone."""
        text = f"Delete {workloads.describe(objects)}"
        if self._by_hand:
            for obj in objects:
                self._require_own(obj)
            self._tasks().delete(text, objects)
        else:
            self._narrator.step(text, lambda: manual_commands.on_objects("delete", objects))
        for obj in objects:
            self._session.delete(*workloads.address(obj))

    def clear(self) -> None:
        """Delete everything that the exercise created, and undo its changes to nodes' taints, labels and cordons."""
        if self._by_hand:
            self._tasks().clear()
        else:
            self._narrator.step("Delete the workloads, and restore the nodes", manual_commands.clear)
        self._session.clear()
