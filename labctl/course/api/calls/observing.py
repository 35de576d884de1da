"""Observing the scheduler over time: its log, its metrics, its Lease, and what it does with a pod."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from labctl.common.errors import TargetError
from labctl.course.api import manual_commands, schedulerlog, workloads
from labctl.course.api.calls.base import Calls
from labctl.course.api.schedulerlog import LogLine
from labctl.course.records.record import Moment, SeenPod
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Host, scheduler_log
from labctl.targets.fake_nodes import condition

PATIENCE = 90  # seconds after which `wait` and `ready` give up and return the current state
EVENTS = ("Scheduled", "FailedScheduling", "Preempted")


class Lease(NamedTuple):
    """The scheduler's leader election Lease. Times are in seconds since the epoch, by the holder's clock."""

    holder: str
    acquired: float
    renewed: float
    duration: int


class ObservingCalls(Calls):
    """The methods of `Lab` that observe the scheduler and its pods."""

    _election: Object = {}  # the last leaderElection settings read, since a killed scheduler has no /configz

    def wait(self, pod: Object, until: Literal["now", "answered", "nominated", "bound"] = "answered") -> SeenPod:
        """Wait until a pod has a node or reaches the state `until`, and return its state. No prediction is made."""

        def seen() -> SeenPod:
            found = self._target.api.get(*workloads.address(pod)) or {"spec": {}}
            scheduled = condition(found, "PodScheduled")
            message = scheduled.get("message") if scheduled.get("status") == "False" else None
            nominated = found.get("status", {}).get("nominatedNodeName")
            node = found["spec"].get("nodeName") or None
            return SeenPod(pod["metadata"]["name"], node, message, nominated=None if node else nominated)

        def done() -> bool:
            now = seen()
            return bool(now.node or {"now": True, "answered": now.message, "nominated": now.nominated}.get(until))

        self._wait_for(f"{pod['metadata']['name']} to be {until}", done, PATIENCE)
        return seen()

    def ready(self, obj: Object) -> Object:
        """Wait until a pod is Running or a volume is Available, and return the object from the API."""

        def found() -> Object:
            return self._target.api.get(*workloads.address(obj)) or {}

        def done() -> bool:
            return found().get("status", {}).get("phase") in ("Running", "Available")

        self._wait_for(f"{obj['metadata']['name']} to be ready", done, PATIENCE)
        return found()

    def wait_until(self, what: str, done: Callable[[], object]) -> None:
        """Wait until `done` returns true. `what` names the thing awaited, for the progress display."""
        self._wait_for(what, done, PATIENCE)

    def pods_of(self, workload: Object) -> list[Object]:
        """Return the pods that a workload's `matchLabels` select, including those that are terminating."""
        return self._target.api.list("Pod", workloads.address(workload)[2], workload["spec"]["selector"]["matchLabels"])

    def log_lines(self, *pods: Object) -> list[LogLine]:
        """Return the scheduler's structured log lines about these pods, since it last started."""
        keys = {f"{namespace}/{name}" for _, name, namespace in map(workloads.address, pods)}
        lines = schedulerlog.parse(scheduler_log(self._target), self._target.clock.now())
        return [line for line in lines if line.values.get("pod") in keys]

    def timeline(self, label: str, *pods: Object, also: Mapping[str, float] | None = None) -> list[Moment]:
        """Record and return the pods' scheduling attempts and Events in time order.

        `also` adds events of the scheduler itself, as a mapping from description to time.
        """
        names = {pod["metadata"]["name"]: pod["metadata"].get("uid") for pod in pods}
        moments = [Moment(at, "scheduler", what) for what, at in (also or {}).items()]
        attempts = [line for line in self.log_lines(*pods) if line.message == "Attempting to schedule pod"]
        moments += [Moment(line.at, line.values["pod"].partition("/")[2], "attempt") for line in attempts]
        for event in self._target.api.list("Event", workloads.NAMESPACE):
            name, uid, reason = event["involvedObject"].get("name"), event["involvedObject"].get("uid"), event["reason"]
            # Only some failed attempts get an Event, so use the log.
            repeats = reason == "FailedScheduling" and attempts
            if name in names and names[name] in (None, uid) and reason in EVENTS and not repeats:
                moments.append(Moment(_seconds(event.get("eventTime") or event["firstTimestamp"]), name, reason))
        start = min((moment.at for moment in moments), default=0)
        timeline = [Moment(round(each.at - start, 3), each.subject, each.what) for each in sorted(moments)]
        self.record.timelines[label] = timeline
        return timeline

    def metric(self, name: str, *by: str) -> dict[str, int]:
        """Return a metric of the leading scheduler, summed by the labels `by`.

        Each key is their values, joined by spaces.
        """
        from prometheus_client.parser import text_string_to_metric_families

        if (text := self._leader().metrics()) is None:
            raise TargetError("The scheduler's /metrics does not answer.")
        wanted = "".join(line for line in text.splitlines(keepends=True) if line.startswith(name))
        totals: dict[str, int] = {}
        for family in text_string_to_metric_families(wanted):
            for sample in (each for each in family.samples if each.name == name):
                key = " ".join(sample.labels.get(label, "") for label in by)
                totals[key] = totals.get(key, 0) + round(sample.value)
        return totals

    def lease(self) -> Lease:
        """Return the scheduler's Lease. The exercise is skipped if leader election is off."""
        spec = self._lease_spec()
        self.need(spec.get("holderIdentity"), "leader election, and a leader")
        times = _seconds(spec["acquireTime"]), _seconds(spec["renewTime"])
        return Lease(spec["holderIdentity"], *times, spec["leaseDurationSeconds"])

    def kill_leader(self) -> Lease:
        """Kill the leading scheduler, wait for its kubelet to restart it, and return the Lease as the old process left
        it.
        """
        lease = self.lease()
        host = self._leader()
        self._narrator.step(f"Kill the scheduler on {host.name}", lambda: manual_commands.kill(self._target, host))
        process = host.component(SCHEDULER).process
        host.kill(SCHEDULER)
        spec = self._lease_spec()
        self._session.await_restart(host, process)
        return lease._replace(renewed=_seconds(spec["renewTime"])) if spec["holderIdentity"] == lease.holder else lease

    def _lease_spec(self) -> Object:
        from labctl.kube.config import from_configz

        if answer := next(filter(None, (host.configz() for host in self._target.hosts)), None):
            self._election = from_configz(answer, self.release).document["leaderElection"]
        name, namespace = self._election.get("resourceName", ""), self._election.get("resourceNamespace")
        found = self._target.api.get("Lease", name, namespace) if self._election.get("leaderElect") else None
        spec: Object = (found or {}).get("spec", {})
        return spec

    def _leader(self) -> Host:
        hosts = self._target.hosts
        node = str(self._lease_spec().get("holderIdentity")).rpartition("_")[0] if len(hosts) > 1 else ""
        return next((host for host in hosts if host.node_name() == node), hosts[0])


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
