"""Making, changing and deleting objects, and watching where pods go."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from labctl.common.errors import ApiError, InputError
from labctl.course.api import manual_commands, priority, workloads
from labctl.course.api.calls.base import Calls
from labctl.course.api.nodes import Node
from labctl.course.records.record import Placement
from labctl.kube.objects.kinds import Object
from labctl.surgery.managed_labels import identity, is_ours

if TYPE_CHECKING:
    from labctl.course.api.tasks.objects import ObjectTasks
    from labctl.course.api.watch import Watch


class ObjectCalls(Calls):
    def get(self, obj: Object) -> Object:
        """The object as the API has it now, or {} if it is gone."""
        return self._target.api.get(*workloads.address(obj)) or {}

    def events(self, obj: Object) -> list[str]:
        """The reasons of the events about the object."""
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
        """Predict and record where bare pods stand after a change that may have woken them."""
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
        """The objects as they are to be created. They are shown just so, so that pasted ones are as safe as ours."""
        harmless = priority.harmless(objects, self._target.api)
        floor = len(harmless) - len(objects)
        for obj in harmless[:floor]:
            self._session.create(obj)
        claimed = [self._session.claim(obj, disruptive=workloads.takes_room(obj)) for obj in harmless[floor:]]
        self._remove(claimed)
        return claimed

    def _create(self, text: str, claimed: Sequence[Object]) -> None:
        if self._by_hand and all(obj["kind"] != "Namespace" for obj in claimed):
            if self._tasks().create(text, claimed):
                return
        else:
            self._narrator.step(text, lambda: manual_commands.create(claimed))
            self._remove(claimed)  # any that were pasted meanwhile
        for obj in claimed:
            self._session.create(obj)

    def _remove(self, objects: Sequence[Object]) -> None:
        """A prediction starts from a cluster without them."""
        names = set(map(identity, objects))
        for kind, namespace in {(obj["kind"], obj["metadata"].get("namespace")) for obj in objects}:
            for found in self._target.api.list(kind, namespace):
                if identity(found) in names and kind != "Namespace":
                    self._session.delete(*workloads.address(found))

    def patch(self, obj: Object, patch: Object) -> Object:
        """Apply a JSON merge patch to an object that the exercise made, and give the result."""
        self._require_own(obj)
        text = f"Patch {workloads.describe([obj])} with {json.dumps(patch)}"
        if self._by_hand:
            self._tasks().patch(text, obj, patch)
        else:
            self._narrator.step(text, lambda: manual_commands.patch(obj, patch))
        return self._target.api.patch(*workloads.address(obj), patch)

    def try_patch(self, obj: Object, patch: Object) -> str | None:
        """A patch that the API may find invalid. Gives its message if it does."""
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
        """Bind a pod as a scheduler would, to a node or a Binding's `target`. Gives the API's refusal, if any."""
        self._require_own(pod)
        _, name, namespace = workloads.address(pod)
        node = node.name if isinstance(node, Node) else node
        target = {"kind": "Node", "name": node} if isinstance(node, str) else node
        metadata = {"name": name, "namespace": namespace}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
        text = f"Bind {name} to {node if isinstance(node, str) else json.dumps(target)}"
        # A refusal leaves nothing on the cluster to check a learner's work by.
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
            raise InputError(f"{workloads.describe([obj])} is someone else's, so labctl leaves it alone")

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
        """Delete all that the exercise made, and give nodes back their taints, labels and cordons."""
        if self._by_hand:
            self._tasks().clear()
        else:
            self._narrator.step("Delete the workloads, and put the nodes back", manual_commands.clear)
        self._session.clear()

    def _tasks(self) -> "ObjectTasks":
        from labctl.course.api.tasks.objects import ObjectTasks

        return ObjectTasks(self._target, self._session, self._narrator)
