"""The tasks that a learner does with kubectl."""

from collections.abc import Callable, Sequence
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
from labctl.targets.base import Api, Target, made_by_labctl, wait

DELETE_TIMEOUT = 60  # seconds to wait for the pods of what was deleted


class ObjectTasks:
    """Gives the learner a task for each kind of change to an object.

    Each method returns True if the learner did the task, and False if they left it to labctl.
    """

    def __init__(self, target: Target, session: Session, narrator: Narrator) -> None:
        self._target, self._api, self._session, self._narrator = target, target.api, session, narrator

    def create(self, text: str, objects: Sequence[Object]) -> bool:
        """Have the learner create `objects`, which already carry labctl's labels and annotations.

        On a cluster that labctl made, other objects of the same kinds that the learner creates during the task are
        labelled too, so that the teardown deletes them.
        """
        wanted = set(map(identity, objects))
        adopt = adopting(self._target, self._session, objects)

        def problem() -> str | None:
            if extra := [obj for obj in adopt() if identity(obj) not in wanted]:
                return f"{workloads.describe(extra[:1])} is not part of this task. Delete it."
            return next(filter(None, map(self._mismatch, objects)), None)

        name = f"{objects[0]['metadata']['name']}.yaml"
        with manual_commands.handout(name, "---\n".join(map(dump, objects)).encode()) as file:
            text, hint = f"{text}. Read the manifest, and create it: {file}", "kubectl create takes a file with -f."
            try:
                done = self._narrator.task(Task(text, [hint], [f"kubectl create -f - < {file}"], problem))
            finally:
                made = adopt()
        for obj in [] if done else made:
            self._session.delete(*workloads.address(obj))
        return done

    def patch(self, text: str, obj: Object, patch: Object) -> bool:
        def problem() -> str | None:
            found = first_missing(patch, self._api.get(*workloads.address(obj)))
            return found and f"In {workloads.describe([obj])}, {found}."

        hint = "Use kubectl edit, or kubectl patch with --type=merge."
        return self._narrator.task(Task(text, [hint], [manual_commands.patch(obj, patch)], problem))

    def bind(self, text: str, pod: Object, binding: Object) -> bool:
        def problem() -> str | None:
            found = (self._api.get(*workloads.address(pod)) or {}).get("spec", {}).get("nodeName")
            return None if found == binding["target"]["name"] else f"The pod is on {found or 'no node'}."

        hint = "Create an object of kind Binding with the pod's name, and the node as its target."
        return self._narrator.task(Task(text, [hint], [manual_commands.create([binding])], problem))

    def delete(self, text: str, objects: Sequence[Object]) -> bool:
        def gone() -> bool:
            return not any(made_by(objects, pod) for pod in self._api.list("Pod", workloads.NAMESPACE))

        def problem() -> str | None:
            if left := [obj for obj in objects if (now := self._api.get(*workloads.address(obj))) and _stays(now)]:
                return f"Not yet deleted: {workloads.describe(left)}."
            with suppress(TargetError):
                wait(self._target.clock, self._narrator, "the pods to be deleted", gone, DELETE_TIMEOUT)
            return None if gone() else "Some of the pods have not finished terminating."

        hint = f"Use kubectl delete, in the namespace {workloads.NAMESPACE}."
        return self._narrator.task(Task(text, [hint], [manual_commands.on_objects("delete", objects)], problem))

    def clear(self) -> bool:
        made = [obj for kind in ("Deployment", "Pod") for obj in self._api.list(kind, workloads.NAMESPACE, OURS)]
        unowned = list(filter(_has_no_owner, made))
        return bool(unowned) and self.delete(f"Delete {workloads.describe(unowned)}", unowned)

    def change_node(self, text: str, command: str, wanted: Object, keys: Sequence[str]) -> bool:
        """Have the learner change a node into `wanted`. Only the labels and taints named in `keys` are compared."""
        name = wanted["metadata"]["name"]
        adopt = self._session.track_node_edits(name, keys)

        def problem() -> str | None:
            if others := [other for other in adopt() if other != name]:
                return f"{others[0]} has changed, but this task is about {name}. Undo that change."
            found, due = (_settings(node, keys) for node in (self._api.get("Node", name) or {}, wanted))
            return None if found == due else f"{name} has {_described(found)}, and should have {_described(due)}."

        nudge = f"`{' '.join(command.split()[:2])} --help` has examples."
        try:
            return self._narrator.task(Task(text, [nudge], [command], problem))
        finally:
            adopt()

    def _mismatch(self, wanted: Object) -> str | None:
        """Describe how the cluster's copy of `wanted` differs from it, or return None if it matches."""
        kind, name, namespace = workloads.address(wanted)
        found = self._api.get(kind, name, namespace)
        if not (found and _stays(found)):
            return f"There is no {kind} {name}" + (f" in the namespace {namespace}." if namespace else ".")
        # Admission may overwrite a label's value.
        missing = wanted["metadata"]["labels"].keys() - found["metadata"].get("labels", {}).keys()
        fault = first_missing({part: value for part, value in wanted.items() if part != "metadata"}, found)
        fault = fault or (f"the label {min(missing)} is missing" if missing else None)
        return fault and f"In {kind} {name}, {fault}. Delete it, and create it from the manifest."


def adopting(target: Target, session: Session, objects: Sequence[Object]) -> Callable[[], list[Object]]:
    """Return a function that labels and returns the objects of these kinds that the learner has created from now on."""
    api, wanted = target.api, set(map(identity, objects))
    earlier = {obj["metadata"]["uid"] for obj in _of_same_kinds(api, objects)}
    home = api.get("Namespace", workloads.NAMESPACE)
    own = [workloads.NAMESPACE] if made_by_labctl(target) and home and is_ours(home) else []

    def adopt() -> list[Object]:
        # Outside labctl's own cluster and namespace, a new object may be someone else's: take only the expected names.
        made = [
            obj
            for obj in _of_same_kinds(api, objects)
            if obj["metadata"]["uid"] not in earlier
            and (obj["metadata"].get("namespace") in own or identity(obj) in wanted)
        ]
        for obj in made:
            marks = session.claim(obj, disruptive=workloads.requests_resources(obj))["metadata"]
            if marks != obj["metadata"]:
                kind, name, namespace = workloads.address(obj)
                api.patch(kind, name, namespace, {"metadata": {k: marks[k] for k in ("labels", "annotations")}})
        return made

    return adopt


def _of_same_kinds(api: Api, objects: Sequence[Object]) -> list[Object]:
    """List the unowned objects of these kinds, and bare pods too, as `kubectl run` creates one by mistake."""
    places = {(obj["kind"], obj["metadata"].get("namespace")) for obj in objects} | {("Pod", workloads.NAMESPACE)}
    return [obj for kind, namespace in places for obj in api.list(kind, namespace) if _has_no_owner(obj)]


def first_missing(wanted: Any, found: Any, path: str = "") -> str | None:
    """Describe the first field of `wanted` that is missing or different in `found`, or return None.

    Extra fields and missing empty values are ignored, because the API server adds defaults and drops empty values.
    """
    if isinstance(wanted, dict) and isinstance(found, dict | None):
        inner = (first_missing(value, (found or {}).get(name), f"{path}.{name}") for name, value in wanted.items())
        return next(filter(None, inner), None)
    if isinstance(wanted, list) and isinstance(found, list) and wanted and found:
        faults = ([first_missing(item, each, path) for each in found] for item in wanted)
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


def _described(settings: set[str]) -> str:
    return " and ".join(sorted(settings)) or "no such setting"


def _stays(obj: Object) -> bool:
    return not obj["metadata"].get("deletionTimestamp")


def _has_no_owner(obj: Object) -> bool:
    return _stays(obj) and not obj["metadata"].get("ownerReferences")
