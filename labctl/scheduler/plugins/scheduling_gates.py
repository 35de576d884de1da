"""Keeps a pod out of the queue until its last gate is removed."""

from labctl.scheduler.framework.interface import Plugin, PreEnqueue, Status, Template, unresolvable


class SchedulingGates(Plugin, PreEnqueue):
    # No event is ever sent for a gated pod. This is the condition that the API server gives it.
    reason = "Scheduling is blocked due to non-empty scheduling gates"

    def pre_enqueue(self, pod: Template) -> Status | None:
        return unresolvable(self.reason) if pod.spec.scheduling_gates else None
