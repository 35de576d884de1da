"""The API writes that a scheduler makes: bindings, conditions, evictions and Events, in kube-scheduler's words."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from labctl.common.errors import ApiError, TargetError
from labctl.kube.objects.kinds import Object
from labctl.scheduler.effects import PatchObject
from labctl.targets.base import Api

LONGEST_NOTE = 1024  # the longest Event message, in bytes
CONFLICTS = 5  # the number of conflicts in a row after which a patch fails


class PodRef(NamedTuple):
    """Identifies a pod by name and uid, so that nothing is written to a later pod with the same name."""

    namespace: str
    name: str
    uid: str
    scheduler_name: str

    @classmethod
    def of(cls, pod: Object) -> "PodRef":
        metadata = pod["metadata"]
        return cls(metadata["namespace"], metadata["name"], metadata["uid"], pod["spec"]["schedulerName"])

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Series(NamedTuple):
    """An Event's name and message, and how many times it has occurred."""

    name: str
    message: str
    times: int


class Writes:
    """Makes the scheduler's API writes.

    Each method is safe to call again after a request that got no answer. A refusal by the API server raises ApiError.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._unanswered: set[tuple[str, str]] = set()  # the pod uid and node of each binding that got no answer

    def bind(self, pod: PodRef, node: str) -> str | None:
        """Bind the pod, and return None. If it was deleted or bound by someone else, return text that says so.

        If the binding is refused and the pod is still pending, raise ApiError.
        """
        try:
            self._api.bind(pod.name, pod.namespace, {"kind": "Node", "name": node}, uid=pod.uid)
        except ApiError:
            if (found := self._get(pod)) is None:
                return "it was deleted"
            if not (actual := found["spec"].get("nodeName")):
                raise
            if (pod.uid, actual) not in self._unanswered:
                return f"someone else bound it to {actual}"
        except TargetError:
            self._unanswered.add((pod.uid, node))
            raise
        self._unanswered.discard((pod.uid, node))
        return None

    def unscheduled(self, pod: PodRef, reason: str, message: str, nominated: str | None, now: float) -> None:
        """Set the pod's PodScheduled condition to False, and its nominatedNodeName, unless it has been bound since."""
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}

        def status(found: Object) -> Object:
            if found["spec"].get("nodeName"):
                return {}
            return _with_condition(found, condition, now) | _with_nomination(found, nominated)

        self._patch_status(pod, status)

    def nominate(self, pod: PodRef, node: str) -> None:
        self._patch_status(pod, lambda found: _with_nomination(found, node))

    def evict(self, victim: PodRef, by: PodRef, now: float) -> bool:
        """Mark a preemption victim with DisruptionTarget, and delete it. Return False if it was already gone."""
        message = f"{by.scheduler_name}: preempting to accommodate a higher priority pod"
        mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": message}
        if there := self._patch_status(victim, lambda found: _with_condition(found, mark, now)):
            self._api.delete("Pod", victim.name, victim.namespace)
        return there

    def patch_object(self, effect: PatchObject) -> None:
        """Patch an object if it still meets the effect's preconditions, which are checked again after a conflict."""
        namespace, _, name = effect.key.rpartition("/")
        conflicts = 0
        while (found := self._api.get(effect.kind, name, namespace or None)) and effect.applies_to(found):
            patch = dict(effect.for_object(found))
            status = {"status": patch.pop("status")} if "status" in patch else {}
            try:
                for part in filter(None, (patch, status)):  # the status is a subresource
                    same = part.get("metadata", {}) | {"resourceVersion": found["metadata"]["resourceVersion"]}
                    body = part | {"metadata": same}
                    found = self._api.patch(effect.kind, name, namespace or None, body, status=part is status)
                return
            except ApiError as error:
                if error.status not in (404, 409) or (conflicts := conflicts + 1) == CONFLICTS:
                    raise

    def event(self, pod: PodRef, reason: str, series: Series, now: float) -> None:
        """Create an Event about the pod. For a repeat, raise the count of the first Event if that still exists."""
        at = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        counted = {"series": {"count": series.times, "lastObservedTime": at}} if series.times > 1 else {}
        if counted:
            with suppress(ApiError):
                self._api.patch("Event", series.name, pod.namespace, counted)
                return
        note = series.message.encode()
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": series.name, "namespace": pod.namespace},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": pod.namespace,
                "name": pod.name,
                "uid": pod.uid,
            },
            "type": "Warning" if reason == "FailedScheduling" else "Normal",
            "reason": reason,
            "action": {"Scheduled": "Binding", "FailedScheduling": "Scheduling", "Preempted": "Preempting"}[reason],
            "message": (note if len(note) <= LONGEST_NOTE else note[: LONGEST_NOTE - 4] + b" ...").decode(
                errors="ignore"
            ),
            "eventTime": at,
            "reportingComponent": pod.scheduler_name,
            "reportingInstance": f"{pod.scheduler_name}-labctl",
        }
        self._api.create(event | counted)

    def _get(self, pod: PodRef) -> Object | None:
        found = self._api.get("Pod", pod.name, pod.namespace)
        return found if found and found["metadata"]["uid"] == pod.uid else None

    def _patch_status(self, pod: PodRef, status: Callable[[Object], Object]) -> bool:
        """Patch the pod's status with what `status` returns. Return False if the pod no longer exists.

        A merge patch replaces the whole list of conditions, so the patch carries the resourceVersion that was read.
        """
        conflicts = 0
        while found := self._get(pod):
            try:
                if changes := status(found):
                    same = {"resourceVersion": found["metadata"]["resourceVersion"]}
                    self._api.patch("Pod", pod.name, pod.namespace, {"metadata": same, "status": changes}, status=True)
                return True
            except ApiError as error:
                if error.status not in (404, 409) or (conflicts := conflicts + 1) == CONFLICTS:
                    raise
        return False


def _with_condition(pod: Object, condition: Object, now: float) -> Object:
    """Return the status patch that sets a condition, if needed. lastTransitionTime changes only with its status."""
    conditions = pod.get("status", {}).get("conditions") or []
    old: Object = next((each for each in conditions if each["type"] == condition["type"]), {})
    if condition.items() <= old.items():
        return {}
    moved = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    since = old.get("lastTransitionTime") if old.get("status") == condition["status"] else moved
    return {
        "conditions": [*(each for each in conditions if each is not old), condition | {"lastTransitionTime": since}]
    }


def _with_nomination(pod: Object, node: str | None) -> Object:
    same = (pod.get("status", {}).get("nominatedNodeName") or "") == (node or "")
    return {} if same else {"nominatedNodeName": node or None}
