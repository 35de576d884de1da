"""SchedulingGates keeps a pod out of the queue until all its scheduling gates are removed."""

from labctl.scheduler.framework.interface import Plugin, PreEnqueue, Status, Template, unresolvable


class SchedulingGates(Plugin, PreEnqueue):
    # A gated pod gets no event. This is the message of the PodScheduled condition that the API server sets.
    reason = "Scheduling is blocked due to non-empty scheduling gates"

    def pre_enqueue(self, pod: Template) -> Status | None:
        return unresolvable(self.reason) if pod.spec.scheduling_gates else None
