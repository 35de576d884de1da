"""The scheduler's queue and attempt metrics, in Prometheus' text format."""

from typing import TYPE_CHECKING

from labctl.kube.versions.releases import Release
from labctl.scheduler.effects import Attempt
from labctl.targets.sim.runtime import SimProcess

if TYPE_CHECKING:
    from labctl.scheduler.observer import QueueEvent
    from labctl.scheduler.queue.scheduling_queue import Queue

# Each event's label in older releases, and in those that build it from the resource and the action.
_LABELS = {
    "PodAdd": ("PodAdd", "UnschedulablePodAdd"),
    "PodUpdate": ("PodUpdate", "UnschedulablePodUpdate"),
    "NODE_ADDED": ("NodeAdd", "NodeAdd"),
    "NODE_DELETED": ("NodeDelete", "NodeDelete"),
    "NODE_LABEL": ("NodeLabelChange", "NodeUpdateNodeLabel"),
    "NODE_TAINT": ("NodeTaintChange", "NodeUpdateNodeTaint"),
    "NODE_ALLOCATABLE": ("NodeAllocatableChange", "NodeUpdateNodeAllocatable"),
    "POD_ADDED": ("AssignedPodAdd", "AssignedPodAdd"),
    "POD_LABEL": ("AssignedPodUpdate", "AssignedPodUpdatePodLabel"),
    "POD_DELETED": ("AssignedPodDelete", "AssignedPodDelete"),
    "STORAGE": ("PvcUpdate", "PersistentVolumeClaimUpdate"),  # labctl has one event for all storage changes.
}


def label_of(event: "QueueEvent", release: Release) -> str:
    """Return the `event` label that this release gives a queue event in its metrics and log."""
    name = event if isinstance(event, str) else str(next(iter(event)).name)
    return _LABELS.get(name, (name, name))[release.events_named_by_action]


def count_queued(process: SimProcess, queue: str, event: str) -> None:
    _count(process, f'scheduler_queue_incoming_pods_total{{event="{event}",queue="{queue}"}}')


def count_attempt(process: SimProcess, attempt: Attempt) -> None:
    result = "scheduled" if attempt.node else "error" if attempt.error else "unschedulable"
    _count(process, f'scheduler_schedule_attempts_total{{profile="{attempt.scheduler_name}",result="{result}"}}')
    if result == "unschedulable":
        _count(process, "scheduler_preemption_attempts_total")


def text(process: SimProcess, queue: "Queue | None", release: Release) -> str:
    """Return the /metrics page. `queue` is None if this process has had no pod to schedule."""
    names = ("active", "backoff", *(["gated"] * release.scheduling_gates), "unschedulable")
    pending = {f'scheduler_pending_pods{{queue="{name}"}}': len(getattr(queue, name, ())) for name in names}
    return "".join(f"{sample} {value}\n" for sample, value in sorted((pending | process.counters).items()))


def _count(process: SimProcess, sample: str) -> None:
    process.counters[sample] = process.counters.get(sample, 0) + 1
