"""The part of DynamicResources that affects pods without resource claims: its text in the FailedScheduling message.

Pods with resource claims are not modelled.
"""

from labctl.common.errors import NotModelled
from labctl.kube.objects.types import DeviceClass
from labctl.scheduler.framework.interface import Failure, Handle, Plugin, PostFilter, PostFilterResult, Template


def check_no_devices(pod: Template, handle: Handle) -> None:
    """Raise NotModelled if the pod requests an extended resource that a DeviceClass backs, which needs a claim."""
    if handle.release.devices_back_extended_resources:
        backed = {
            each.spec.extended_resource_name for each in handle.cluster.typed("DeviceClass", DeviceClass).values()
        }
        for name, amount in pod.demand.requests.items():
            if amount and (name in backed or name.startswith("deviceclass.resource.kubernetes.io/")):
                raise NotModelled(f"the extended resource {name}, which a DeviceClass backs")


class DynamicResources(Plugin, PostFilter):
    reason = "no new claims to deallocate"
    no_state_reason = "not found"  # the error when its PreFilter has not run, and so has left no cycle state

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._message = self.reason if handle.release.mentions_claims_to_deallocate else ""

    def post_filter(self, failure: Failure) -> PostFilterResult:
        if "DynamicResources" in failure.unreached:
            return PostFilterResult(self.no_state_reason, final=True)
        return PostFilterResult(self._message)
