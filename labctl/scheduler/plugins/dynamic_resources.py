"""DynamicResources allocates devices for a pod's resource claims, and rejects the nodes on which it cannot.

The work is in `labctl.scheduler.devices`. For any other pod, the plugin only adds to the FailedScheduling message.
"""

from typing import TYPE_CHECKING

from labctl.common.errors import NotModelled
from labctl.kube.encoding.gotext import nanoseconds
from labctl.kube.objects.claims import CLASS_RESOURCE, DEVICE_CLASS
from labctl.kube.objects.pods import Pod
from labctl.scheduler.framework.causes import Causes
from labctl.scheduler.framework.interface import (
    SKIP,
    Event,
    Failure,
    Filter,
    Handle,
    Ints,
    Mask,
    Plugin,
    PostFilter,
    PostFilterResult,
    PreBind,
    PreFilter,
    Reserve,
    Score,
    Status,
    Template,
    Unreserve,
    View,
    WaitUntil,
)
from labctl.scheduler.framework.refusals import refused

if TYPE_CHECKING:
    from labctl.scheduler.devices.placement import DevicePlacement

# An internal argument, which no config file can set: the scheduler's caller cannot create claims.
CREATES_NO_CLAIMS = "createsNoClaims"


def backed_resources(pod: Template, handle: Handle) -> dict[str, str]:
    """Return the pod's extended resources that a DeviceClass backs, each with the name of that class.

    Of several classes that name one resource, the newest wins, and then the first by name.
    """
    classes = handle.cluster.objects[DEVICE_CLASS]
    if not handle.release.devices_back_extended_resources:
        return {}
    if not classes:
        if DEVICE_CLASS in handle.cluster.gaps.kinds and any(CLASS_RESOURCE in name for name in pod.demand.requests):
            raise NotModelled(f"the pod requests a resource of {CLASS_RESOURCE}, and the files hold no DeviceClass")
        return {}

    def by_resource() -> dict[str, str]:
        names = sorted(classes, reverse=True)
        names.sort(key=lambda name: classes[name]["metadata"].get("creationTimestamp") or "~")
        explicit = {(classes[name].get("spec") or {}).get("extendedResourceName", ""): name for name in names}
        return explicit | {CLASS_RESOURCE + name: name for name in names}

    backing = handle.nodes.cached((backed_resources, handle.cluster.version(DEVICE_CLASS)), by_resource)
    return {name: backing[name] for name, amount in pod.demand.requests.items() if amount and name in backing}


class DynamicResources(Plugin, PreFilter, Filter, PostFilter, Score, Reserve, Unreserve, PreBind):
    reason = "no new claims to deallocate"
    no_state_reason = "not found"  # the error when its PreFilter has not run, and so has left no cycle state
    deallocated_reason = "deallocation of ResourceClaim completed"
    still_reason = "still not schedulable"
    events = Event.DEVICES | Event.NODE_ADDED | Event.NODE_LABEL | Event.NODE_ALLOCATABLE

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._handle, self._key = handle, ""
        self._devices: DevicePlacement | None = None
        backed = backed_resources(pod, handle)
        if backed and handle.args.get(CREATES_NO_CLAIMS):
            raise NotModelled(f"creating a claim for the extended resource {min(backed)} in a real cluster")
        if backed or pod.spec.resource_claims:
            from labctl.scheduler.devices import placement

            self._devices = placement.DevicePlacement(pod, handle, backed)
        self.has_scores = self._devices is not None

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        if self._devices is None:
            return SKIP
        rejection = self._devices.prepare()
        self.has_errors = bool(self._devices.fits and self._devices.fits.errors)
        return rejection

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        return self._devices.refusals(nodes) if self._devices else []

    def causes(self, pod: Template, nodes: View) -> Causes:
        from labctl.scheduler.devices.causes import DeviceCauses

        if self._devices:
            yield from DeviceCauses(self._devices, pod, self._handle.cluster).on(nodes)

    def post_filter(self, failure: Failure) -> PostFilterResult:
        """Free a claim that no pod uses, if it is allocated where the pod cannot go. The pod is then tried again."""
        if "DynamicResources" in failure.unreached:
            return PostFilterResult(self.no_state_reason, final=True)
        if self._devices is None or self._devices.rejection:
            return PostFilterResult(self.reason if self._handle.release.mentions_claims_to_deallocate else "")
        from labctl.scheduler.devices.placement import NOT_AVAILABLE

        unavailable = refused(
            (each for each in failure.filtered if each.status is NOT_AVAILABLE), len(failure.hopeless)
        )
        if patch := self._devices.deallocation(unavailable):
            return PostFilterResult(self.deallocated_reason, patches=(patch,))
        return PostFilterResult(self.still_reason)

    def score(self, pod: Template, nodes: View) -> Ints:
        assert self._devices
        return self._devices.scores(nodes)

    def set_pod(self, pod: Pod) -> None:
        self._key = pod.key

    def reserve(self, pod: Template, node: str) -> Status | None:
        return self._devices.reserve(self._key, node) if self._devices else None

    def unreserve(self, pod: Template, node: str) -> None:
        if self._devices:
            self._devices.unreserve(self._key)

    def pre_bind(self, pod: Template, node: str) -> WaitUntil | None:
        timeout = nanoseconds(self._handle.args.get("bindingTimeout") or "10m") / 1e9
        return self._devices.pre_bind(self._key, node, timeout) if self._devices else None
