"""Tasks for kubectl. Each function gives True if the learner did the step, and False if it is left to labctl."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from labctl.common.errors import InputError, TargetError
from labctl.course.api import manual_commands, workloads
from labctl.course.api.watch import made_by
from labctl.course.narrator import Narrator, Task
from labctl.kube.encoding.documents import dump
from labctl.kube.objects import quantity
from labctl.kube.objects.kinds import Object
from labctl.surgery.managed_labels import OURS, identity, is_ours
from labctl.surgery.session import Session
from labctl.targets.base import Target, wait

LINGERING = 60  # seconds to wait for the pods of what was deleted


class ObjectTasks:
    def __init__(self, target: Target, session: Session, narrator: Narrator) -> None:
        self._target, self._api, self._session, self._narrator = target, target.api, session, narrator

    def create(self, text: str, objects: Sequence[Object]) -> bool:
        """`objects` have labctl's marks. Whatever of their kinds the learner makes meanwhile gets those too."""
        wanted = set(map(identity, objects))
        earlier = {obj["metadata"]["uid"] for obj in self._alike(objects)}
        home = self._api.get("Namespace", workloads.NAMESPACE)
        own = [workloads.NAMESPACE] if home and is_ours(home) else []

        def adopt() -> list[Object]:
            # Outside a namespace that labctl made, only the name tells the learner's object from a stranger's.
            made = [
                obj
                for obj in self._alike(objects)
                if obj["metadata"]["uid"] not in earlier
                and (obj["metadata"].get("namespace") in own or identity(obj) in wanted)
            ]
            for obj in made:
                marks = self._session.claim(obj, disruptive=workloads.takes_room(obj))["metadata"]
                if marks != obj["metadata"]:
                    kind, name, namespace = workloads.address(obj)
                    self._api.patch(
                        kind, name, namespace, {"metadata": {k: marks[k] for k in ("labels", "annotations")}}
                    )
            return made

        def amiss() -> str | None:
            if extra := [obj for obj in adopt() if identity(obj) not in wanted]:
                return f"{workloads.describe(extra[:1])} is no part of this task. Delete it."
            return next(filter(None, map(self._unlike, objects)), None)

        name = f"{objects[0]['metadata']['name']}.yaml"
        with manual_commands.handout(name, "---\n".join(map(dump, objects)).encode()) as file:
            hints = ["kubectl create takes a file with -f.", f"kubectl create -f - < {file}"]
            try:
                done = self._narrator.task(Task(f"{text}. Read the manifest, and create it: {file}", hints, amiss))
            finally:
                made = adopt()
        for obj in [] if done else made:
            self._session.delete(*workloads.address(obj))
        return done

    def patch(self, text: str, obj: Object, patch: Object) -> bool:
        def amiss() -> str | None:
            found = _lacking(patch, self._api.get(*workloads.address(obj)))
            return found and f"In {workloads.describe([obj])}, {found}."

        hints = ["Use kubectl edit, or kubectl patch with --type=merge.", manual_commands.patch(obj, patch)]
        return self._narrator.task(Task(text, hints, amiss))

    def bind(self, text: str, pod: Object, binding: Object) -> bool:
        def amiss() -> str | None:
            found = (self._api.get(*workloads.address(pod)) or {}).get("spec", {}).get("nodeName")
            return None if found == binding["target"]["name"] else f"The pod is on {found or 'no node'}."

        hints = [
            "Create an object of kind Binding, which has the pod's name and a target.",
            manual_commands.create([binding]),
        ]
        return self._narrator.task(Task(text, hints, amiss))

    def delete(self, text: str, objects: Sequence[Object]) -> bool:
        def gone() -> bool:
            return not any(made_by(objects, pod) for pod in self._api.list("Pod", workloads.NAMESPACE))

        def amiss() -> str | None:
            if left := [obj for obj in objects if (now := self._api.get(*workloads.address(obj))) and _stays(now)]:
                return f"Not yet deleted: {workloads.describe(left)}."
            with suppress(TargetError):
                wait(self._target.clock, self._narrator, "the pods to go", gone, LINGERING)
            return None if gone() else "Some of its pods are still there."

        hints = [
            f"Use kubectl delete, in the namespace {workloads.NAMESPACE}.",
            manual_commands.on_objects("delete", objects),
        ]
        return self._narrator.task(Task(text, hints, amiss))

    def clear(self) -> bool:
        made = [obj for kind in ("Deployment", "Pod") for obj in self._api.list(kind, workloads.NAMESPACE, OURS)]
        standing = list(filter(_stands_alone, made))
        return bool(standing) and self.delete(f"Delete {workloads.describe(standing)}", standing)

    def change_node(self, text: str, command: str, wanted: Object, keys: Sequence[str]) -> bool:
        """`wanted` is the node as it should be, and `keys` are those of the labels and taints in question."""
        name = wanted["metadata"]["name"]
        adopt = self._session.lend_nodes(name, keys)

        def amiss() -> str | None:
            if others := [other for other in adopt() if other != name]:
                return f"{others[0]} has changed, and this task is about {name}. Undo that."
            found, due = (_settings(node, keys) for node in (self._api.get("Node", name) or {}, wanted))
            return None if found == due else f"{name} has {_said(found)}, and should have {_said(due)}."

        nudge = f"`{' '.join(command.split()[:2])} --help` has examples."
        try:
            return self._narrator.task(Task(text, [nudge, command], amiss))
        finally:
            adopt()

    def _alike(self, objects: Sequence[Object]) -> list[Object]:
        """Bare pods too, since `kubectl run` makes one where a Deployment was meant."""
        places = {(obj["kind"], obj["metadata"].get("namespace")) for obj in objects} | {("Pod", workloads.NAMESPACE)}
        return [obj for kind, namespace in places for obj in self._api.list(kind, namespace) if _stands_alone(obj)]

    def _unlike(self, wanted: Object) -> str | None:
        kind, name, namespace = workloads.address(wanted)
        found = self._api.get(kind, name, namespace)
        if not (found and _stays(found)):
            return f"There is no {kind} {name}" + (f" in the namespace {namespace}." if namespace else ".")
        # Admission may overwrite a label's value.
        missing = wanted["metadata"]["labels"].keys() - found["metadata"].get("labels", {}).keys()
        fault = _lacking({part: value for part, value in wanted.items() if part != "metadata"}, found)
        fault = fault or (f"the label {min(missing)} is missing" if missing else None)
        return fault and f"In {kind} {name}, {fault}. Delete it, and create it from the manifest."


def _lacking(wanted: Any, found: Any, path: str = "") -> str | None:
    """The first part of `wanted` that `found` does not have. The API adds defaults, and drops what is empty."""
    if isinstance(wanted, dict) and isinstance(found, dict | None):
        inner = (_lacking(value, (found or {}).get(name), f"{path}.{name}") for name, value in wanted.items())
        return next(filter(None, inner), None)
    if isinstance(wanted, list) and isinstance(found, list) and wanted and found:
        faults = ([_lacking(item, each, path) for each in found] for item in wanted)
        return next((each[0] for each in faults if all(each)), None)
    if wanted == found or not (wanted or found):
        return None
    with suppress(InputError):
        if quantity.milli(str(wanted)) == quantity.milli(str(found)):
            return None
    return f"{path[1:]} " + (
        "is missing" if found is None else f"is {found}, not {wanted}" if wanted else "is still set"
    )


def _settings(node: Object, keys: Sequence[str]) -> set[str]:
    spec, labels = node.get("spec", {}), node.get("metadata", {}).get("labels") or {}
    taints = [taint for taint in spec.get("taints") or [] if taint["key"] in keys]
    return {
        *(f"the label {key}={labels[key]}" for key in keys if key in labels),
        *(f"the taint {taint['key']}={taint.get('value', '')}:{taint['effect']}" for taint in taints),
        *["a cordon"] * bool(spec.get("unschedulable")),
    }


def _said(settings: set[str]) -> str:
    return " and ".join(sorted(settings)) or "no such setting"


def _stays(obj: Object) -> bool:
    return not obj["metadata"].get("deletionTimestamp")


def _stands_alone(obj: Object) -> bool:
    return _stays(obj) and not obj["metadata"].get("ownerReferences")
