"""Writes the real scheduler's log lines for each pod, with the same verbosity levels and source file names."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from labctl.scheduler.effects import Attempt, Evict
from labctl.targets.sim import klog
from labctl.targets.sim.clock import VirtualClock
from labctl.targets.sim.runtime import SimProcess

if TYPE_CHECKING:
    from labctl.scheduler.observer import Scores


class SchedulerLog:
    def __init__(self, process: SimProcess, clock: VirtualClock) -> None:
        self._log, self._clock = klog.Klog(process.log, process.args), clock
        self._binding: list[Attempt] = []

    def queued(self, pod: str, queue: str, event: str, *, new: bool) -> None:
        if new:
            self._info(3, "eventhandlers", "Add event for unscheduled pod", pod=pod)
        moved = "Pod moved to an internal scheduling queue"
        self._info(5, "scheduling_queue", moved, pod=pod, event=event, queue=queue.capitalize())

    def attempting(self, pod: str) -> None:
        self._info(4, "schedule_one", "About to try and schedule pod", pod=pod)
        self._info(3, "schedule_one", "Attempting to schedule pod", pod=pod)

    def scored(self, pod: str, scores: "Callable[[], Scores]") -> None:
        if not self._log.enabled(10, "schedule_one"):
            return
        by_node = scores()
        for node, points in by_node.items():
            for plugin, score in points.items():
                self._info(
                    10, "schedule_one", "Plugin scored node for pod", pod=pod, plugin=plugin, node=node, score=score
                )
        for node, points in by_node.items():
            total = sum(points.values())
            self._info(10, "schedule_one", "Calculated node's final score for pod", pod=pod, node=node, score=total)

    def ended(self, attempt: Attempt) -> None:
        """Log the result of a scheduling attempt.

        Binding is asynchronous, so success is logged after the queued cycles.
        """
        if attempt.node:
            self._info(3, "default_binder", "Attempting to bind pod to node", pod=attempt.pod, node=attempt.node)
            self._binding.append(attempt)
            self._clock.work.soon(self._answered, "")
        elif attempt.error:
            self._info(0, "schedule_one", "Error scheduling pod; retrying", err=attempt.message, pod=attempt.pod)
        else:
            self._info(
                2, "schedule_one", "Unable to schedule pod; no fit; waiting", pod=attempt.pod, err=attempt.message
            )

    def preempted(self, eviction: Evict) -> None:
        values = {"preemptor": eviction.preemptor, "victim": eviction.pod, "node": eviction.node}
        self._info(2, "preemption", "Preemptor Pod preempted victim Pod", **values)

    def _answered(self, _: str) -> None:
        bound, self._binding = self._binding, []
        for each in bound:
            counts = {"evaluatedNodes": each.evaluated, "feasibleNodes": each.feasible}
            self._info(2, "schedule_one", "Successfully bound pod to node", pod=each.pod, node=each.node, **counts)
            self._info(3, "eventhandlers", "Add event for scheduled pod", pod=each.pod)

    def _info(self, level: int, module: str, message: str, **values: object) -> None:
        if self._log.enabled(level, module):
            self._log.info(self._clock.moment(), level, module, message, **values)
