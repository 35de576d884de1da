"""What the scheduler tells a reader of its log and metrics. Where there is no reader, none of this is worked out."""

from collections.abc import Callable
from typing import Literal, Protocol

from labctl.kube.objects.pods import Pod
from labctl.scheduler.framework.interface import Event

QueueName = Literal["active", "backoff", "unschedulable"]
QueueEvent = (
    Event
    | Literal[
        "PodAdd",
        "PodUpdate",
        "ScheduleAttemptFailure",
        "BackoffComplete",
        "PopFromBackoffQ",
        "UnschedulableTimeout",
        "ForceActivate",
    ]
)
Scores = dict[str, dict[str, int]]  # weighted, by node and then by plugin


class Observer(Protocol):
    def queued(self, key: str, queue: QueueName, event: QueueEvent) -> None: ...

    def attempting(self, pod: Pod) -> None: ...

    def scored(self, pod: Pod, scores: Callable[[], Scores]) -> None:
        """Only where there were several feasible nodes."""
