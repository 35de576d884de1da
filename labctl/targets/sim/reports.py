"""What the real scheduler writes about each attempt: the binding or the pod's status, Events, and log lines."""

from labctl.kube.objects.kinds import Object, key
from labctl.scheduler.scheduler import Attempt
from labctl.targets.sim import klog
from labctl.targets.sim.clock import micro_timestamp
from labctl.targets.sim.election import Candidate
from labctl.targets.sim.server import ApiServer
from labctl.targets.sim.store import amended

NOTE_LIMIT = 1024
_ACTIONS = {"Scheduled": "Binding", "FailedScheduling": "Scheduling", "Preempted": "Preempting"}


class Reporter:
    def __init__(self, server: ApiServer, leader: Candidate) -> None:
        self._server, self._store, self._leader = server, server.store, leader
        self._log = klog.Log(leader.process.log, leader.process.args)
        self._sent: dict[tuple[str, str, str], str] = {}

    def report(self, attempt: Attempt) -> None:
        if (pod := self._pod(attempt.pod)) is None:
            return
        self._info(3, "Attempting to schedule pod", pod=attempt.pod)
        if attempt.node:
            self._bound(pod, attempt.node, attempt)
        else:
            self._refused(pod, attempt)

    def _bound(self, pod: Object, node: str, attempt: Attempt) -> None:
        self._server.bind(pod["metadata"]["name"], pod["metadata"]["namespace"], {"kind": "Node", "name": node})
        counts = {"evaluatedNodes": attempt.evaluated, "feasibleNodes": attempt.feasible}
        self._info(2, "Successfully bound pod to node", pod=attempt.pod, node=node, **counts)
        self._event(pod, "Scheduled", f"Successfully assigned {attempt.pod} to {node}", pod)

    def _refused(self, pod: Object, attempt: Attempt) -> None:
        message = attempt.message or ""
        self._info(2, "Unable to schedule pod; no fit; waiting", pod=attempt.pod, err=message)
        self._event(pod, "FailedScheduling", message, pod)
        refused = self._server.with_scheduled(pod, "False", reason="Unschedulable", message=message)
        self._store.put(amended(refused, status={"nominatedNodeName": attempt.nominated or None}))
        by = f"pod {pod['metadata']['uid']}" if self._server.release.preemptor_named_by_uid else key(pod)
        for victim in filter(None, map(self._pod, attempt.victims)):
            self._event(victim, "Preempted", f"Preempted by {by} on node {attempt.nominated}", pod)
            self._server.delete(victim)

    def _event(self, pod: Object, reason: str, message: str, scheduled: Object) -> None:
        """An Event about the same version of a pod starts a series, whose count is next written half an hour on."""
        now, metadata = self._server.clock.moment(), pod["metadata"]
        fresh = f"{metadata['name']}.{int(now * 1e9):x}"
        name = self._sent.setdefault((metadata["uid"], metadata["resourceVersion"], reason), fresh)
        if earlier := self._store.get("Event", metadata["namespace"], name):
            self._store.put({"series": {"count": 2, "lastObservedTime": micro_timestamp(now)}} | earlier)
            return
        scheduler = scheduled["spec"].get("schedulerName", "default-scheduler")
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": metadata["namespace"], **self._server.birth()},
            "involvedObject": _reference(pod),
            "type": "Warning" if reason == "FailedScheduling" else "Normal",
            "reason": reason,
            "action": _ACTIONS[reason],
            "message": message if len(message) <= NOTE_LIMIT else f"{message[: NOTE_LIMIT - 4]} ...",
            "eventTime": micro_timestamp(now),
            "firstTimestamp": None,
            "lastTimestamp": None,
            "source": {},
            "reportingComponent": scheduler,
            "reportingInstance": f"{scheduler}-{self._leader.node}",
        }
        self._store.put(event if scheduled is pod else event | {"related": _reference(scheduled)})

    def _info(self, level: int, message: str, **values: object) -> None:
        self._log.info(self._server.clock.moment(), level, "schedule_one", message, **values)

    def _pod(self, pod_key: str) -> Object | None:
        return self._store.get("Pod", *pod_key.split("/"))


def _reference(pod: Object) -> Object:
    fields = ("namespace", "name", "uid", "resourceVersion")
    return {"apiVersion": "v1", "kind": "Pod", **{field: pod["metadata"][field] for field in fields}}
