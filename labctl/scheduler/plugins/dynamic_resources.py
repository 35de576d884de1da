"""Resource claims are not modelled. But even for a pod without any, this plugin adds to the message."""

from labctl.scheduler.framework.interface import Failure, Remedy


class DynamicResources:
    reason = "no new claims to deallocate"
    no_state_reason = "not found"  # an error, for want of the state that its PreFilter would have left

    def post_filter(self, failure: Failure) -> Remedy:
        if "DynamicResources" in failure.unreached:
            return Remedy(self.no_state_reason, final=True)
        return Remedy(self.reason)
