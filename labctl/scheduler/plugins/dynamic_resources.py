"""Resource claims are not modelled. But even for a pod without any, this plugin adds to the message."""

from labctl.common.errors import NotModelled
from labctl.kube.objects.types import DeviceClass
from labctl.scheduler.framework.interface import Failure, Handle, Plugin, PostFilter, PostFilterResult, Template


def check_no_devices(pod: Template, handle: Handle) -> None:
    """An extended resource that a DeviceClass backs is a resource claim by another name."""
    if handle.release.devices_back_extended_resources:
        backed = {
            each.spec.extended_resource_name for each in handle.cluster.typed("DeviceClass", DeviceClass).values()
        }
        for name, amount in pod.demand.requests.items():
            if amount and (name in backed or name.startswith("deviceclass.resource.kubernetes.io/")):
                raise NotModelled(f"the extended resource {name}, which a DeviceClass backs")


class DynamicResources(Plugin, PostFilter):
    reason = "no new claims to deallocate"
    no_state_reason = "not found"  # an error, for want of the state that its PreFilter would have left

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._message = self.reason if handle.release.mentions_claims_to_deallocate else ""

    def post_filter(self, failure: Failure) -> PostFilterResult:
        if "DynamicResources" in failure.unreached:
            return PostFilterResult(self.no_state_reason, final=True)
        return PostFilterResult(self._message)
