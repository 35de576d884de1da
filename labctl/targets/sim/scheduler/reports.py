"""What the real scheduler writes about each attempt: the pod's status, Events, log lines and metrics."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from labctl.kube.objects.kinds import DEFAULT_SCHEDULER, Object, key
from labctl.kube.objects.pods import Pod
from labctl.scheduler.effects import Attempt, Effect, Evict
from labctl.targets.sim.apiserver.server import ApiServer
from labctl.targets.sim.clock import micro_timestamp
from labctl.targets.sim.scheduler import metrics
from labctl.targets.sim.scheduler.election import Candidate
from labctl.targets.sim.scheduler.log import SchedulerLog

if TYPE_CHECKING:
    from labctl.scheduler.observer import QueueEvent, QueueName, Scores

NOTE_LIMIT = 1024
_ACTIONS = {"Scheduled": "Binding", "FailedScheduling": "Scheduling", "Preempted": "Preempting"}


class Reporter:
    """Observes the simulated scheduler, and writes what the real one would write about each attempt."""

    def __init__(self, server: ApiServer, leader: Candidate) -> None:
        self._server, self._etcd, self._leader = server, server.etcd, leader
        self._log = SchedulerLog(leader.process, server.clock)
        self._sent: dict[tuple[str, str, str], str] = {}

    def report(self, effect: Effect) -> None:
        """Write the log lines, metrics, Events and pod status for an effect.

        The engine then applies the effect itself.
        """
        if isinstance(effect, Attempt) and (pod := self._pod(effect.pod)):
            self._log.ended(effect)
            metrics.count_attempt(self._leader.process, effect)
            self._bound(pod, effect) if effect.node else self._refused(pod, effect)
        elif isinstance(effect, Evict) and (victim := self._pod(effect.pod)) and (pod := self._pod(effect.preemptor)):
            by = f"pod {pod['metadata']['uid']}" if self._server.release.preemptor_named_by_uid else key(pod)
            self._log.preempted(effect)
            self._event(victim, "Preempted", f"Preempted by {by} on node {effect.node}", pod)

    def queued(self, key: str, queue: "QueueName", event: "QueueEvent") -> None:
        label = metrics.label_of(event, self._server.release)
        metrics.count_queued(self._leader.process, queue, label)
        self._log.queued(key, queue, label, new=event == "PodAdd")

    def attempting(self, pod: Pod) -> None:
        self._log.attempting(pod.key)

    def scored(self, pod: Pod, scores: "Callable[[], Scores]") -> None:
        self._log.scored(pod.key, scores)

    def _bound(self, pod: Object, attempt: Attempt) -> None:
        self._event(pod, "Scheduled", f"Successfully assigned {attempt.pod} to {attempt.node}", pod)

    def _refused(self, pod: Object, attempt: Attempt) -> None:
        message = attempt.message or ""
        self._event(pod, "FailedScheduling", message, pod)
        reason = "SchedulerError" if attempt.error else "Unschedulable"
        updated, release = (
            self._server.with_scheduled(pod, "False", reason=reason, message=message),
            self._server.release,
        )
        if release.counts_refused_pods_update and updated["status"] != pod.get("status"):
            metrics.count_queued(self._leader.process, "unschedulable", metrics.label_of("PodUpdate", release))
        self._etcd.put(updated)

    def _event(self, pod: Object, reason: str, message: str, scheduled: Object) -> None:
        """Create an Event. A repeat for the same version of the pod only sets the series count to 2.

        The real scheduler does not write that count again for half an hour.
        """
        now, metadata = self._server.clock.moment(), pod["metadata"]
        fresh = f"{metadata['name']}.{int(now * 1e9):x}"
        name = self._sent.setdefault((metadata["uid"], metadata["resourceVersion"], reason), fresh)
        if earlier := self._etcd.get("Event", metadata["namespace"], name):
            self._etcd.put({"series": {"count": 2, "lastObservedTime": micro_timestamp(now)}} | earlier)
            return
        scheduler = scheduled["spec"].get("schedulerName", DEFAULT_SCHEDULER)
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": metadata["namespace"], **self._server.new_identity()},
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
        self._etcd.put(event if scheduled is pod else event | {"related": _reference(scheduled)})

    def _pod(self, pod_key: str) -> Object | None:
        return self._etcd.get("Pod", *pod_key.split("/"))


def _reference(pod: Object) -> Object:
    fields = ("namespace", "name", "uid", "resourceVersion")
    return {"apiVersion": "v1", "kind": "Pod", **{field: pod["metadata"][field] for field in fields}}
