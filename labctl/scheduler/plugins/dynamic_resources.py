"""Resource claims are not modelled. But even for a pod without any, this plugin adds to the message."""

from labctl.scheduler.framework.interface import Failure, Plugin, PostFilter, PostFilterResult


class DynamicResources(Plugin, PostFilter):
    reason = "no new claims to deallocate"
    no_state_reason = "not found"  # an error, for want of the state that its PreFilter would have left

    def post_filter(self, failure: Failure) -> PostFilterResult:
        if "DynamicResources" in failure.unreached:
            return PostFilterResult(self.no_state_reason, final=True)
        return PostFilterResult(self.reason)
