"""The callbacks from which the simulated scheduler's log and metrics are made.

They cost nothing without an observer.
"""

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
Scores = dict[str, dict[str, int]]  # weighted scores, by node and then by plugin


class Observer(Protocol):
    def queued(self, key: str, queue: QueueName, event: QueueEvent) -> None:
        """Called when an event puts a pod into one of the three queues."""

    def attempting(self, pod: Pod) -> None:
        """Called at the start of each scheduling attempt."""

    def scored(self, pod: Pod, scores: Callable[[], Scores]) -> None:
        """Called when several nodes were feasible and so were scored. `scores` computes the scores on demand."""
