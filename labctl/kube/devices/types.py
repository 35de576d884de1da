"""Typed forms of DeviceClass, ResourceSlice, ResourceClaim and ResourceClaimTemplate."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta as Bounds
from msgspec import field

from labctl.kube.objects.kinds import Object
from labctl.kube.objects.quantity import Quantity
from labctl.kube.objects.selectors import NodeSelector, Strict
from labctl.kube.objects.types import Amounts, Condition, Loose, Name, Named, Taint, Toleration

MOST_DEVICES_PER_CLAIM = 32
MOST_SUBREQUESTS = 8
MOST_CONSUMERS = 256

_AT_MOST_32 = Bounds(max_length=32)


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Cel(Strict, frozen=True):
    expression: Name


class DeviceSelector(Strict, frozen=True):
    cel: Cel


Selectors = Annotated[tuple[DeviceSelector, ...], _AT_MOST_32]


class DeviceClassSpec(Strict, frozen=True):
    selectors: Selectors = ()
    config: tuple[Object, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Named, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(Strict, frozen=True):
    """A device attribute, which has exactly one of these values."""

    integer: Annotated[int, Bounds(ge=-(2**63), le=2**63 - 1)] | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: Annotated[str, Bounds(max_length=64)] | None = None
    version: Annotated[str, Bounds(max_length=64)] | None = None


class ValidRange(Strict, frozen=True):
    min: Quantity
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Strict, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Strict, frozen=True):
    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Strict, frozen=True):
    value: Quantity


class CounterSet(Strict, frozen=True):
    name: Name
    counters: dict[str, Counter] = {}


class CounterConsumption(Strict, frozen=True):
    counter_set: Name
    counters: dict[str, Counter] = {}


class DeviceTaint(Taint, frozen=True):
    effect: Literal["NoSchedule", "NoExecute", "None"]  # type: ignore[assignment]


class Reach(Strict, frozen=True, kw_only=True):
    """The fields by which a slice, or one of its devices, says which nodes can use it."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False

    def reaches(self, node: str, labels: dict[str, str]) -> bool:
        if self.node_selector:
            return self.node_selector.selects(node, labels)
        return self.all_nodes or self.node_name == node


class Device(Reach, frozen=True):
    name: Name
    attributes: Annotated[dict[str, Attribute], _AT_MOST_32] = {}
    capacity: Annotated[dict[str, Capacity], _AT_MOST_32] = {}
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False


class ResourcePool(Strict, frozen=True):
    name: Name
    resource_slice_count: Annotated[int, Bounds(ge=1)]
    generation: Annotated[int, Bounds(ge=0)] = 0


class SliceSpec(Reach, frozen=True):
    driver: Name
    pool: ResourcePool
    devices: Annotated[tuple[Device, ...], Bounds(max_length=128)] = ()
    per_device_node_selection: bool = False
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Named, frozen=True):
    spec: SliceSpec


class CapacityRequests(Strict, frozen=True):
    requests: Amounts = {}


class DeviceQuery(Strict, frozen=True, kw_only=True):
    """The fields that an exact request and a subrequest have in common."""

    device_class_name: Name
    selectors: Selectors = ()
    allocation_mode: Literal["", "ExactCount", "All"] = ""
    count: Annotated[int, Bounds(ge=0)] = 0  # 0 stands for the default of 1
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests | None = None


class ExactRequest(DeviceQuery, frozen=True):
    admin_access: bool = False


class Subrequest(DeviceQuery, frozen=True):
    name: Name


class DeviceRequest(Strict, frozen=True):
    name: Name
    exactly: ExactRequest | None = None
    first_available: Annotated[tuple[Subrequest, ...], Bounds(max_length=MOST_SUBREQUESTS)] = ()

    def queries(self) -> dict[str, DeviceQuery]:
        """Return the ways to satisfy this request, best first, by the names that an allocation gives them."""
        if self.exactly:
            return {self.name: self.exactly}
        return {f"{self.name}/{each.name}": each for each in self.first_available}


class DeviceConstraint(Strict, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Strict, frozen=True):
    requests: Annotated[tuple[DeviceRequest, ...], _AT_MOST_32] = ()
    constraints: Annotated[tuple[DeviceConstraint, ...], _AT_MOST_32] = ()
    config: tuple[Object, ...] = ()


class ClaimSpec(Strict, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class DeviceResult(Loose, frozen=True):
    """One device in a claim's allocation."""

    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    share_id: str = field(default="", name="shareID")
    consumed_capacity: Amounts = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()

    @property
    def id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class AllocatedDevices(Loose, frozen=True):
    results: tuple[DeviceResult, ...] = ()


class Allocation(Loose, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Loose, frozen=True):
    resource: str
    name: str
    uid: str = ""


class DeviceStatus(Loose, frozen=True):
    driver: str
    pool: str
    device: str
    conditions: tuple[Condition, ...] = ()


class ClaimStatus(Loose, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ClaimState(Named, frozen=True):
    """A ResourceClaim without its spec. This part is the same in every API version."""

    status: ClaimStatus = ClaimStatus()


class ResourceClaim(Named, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ClaimTemplateSpec(Strict, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    metadata: Object = {}


class ResourceClaimTemplate(Named, frozen=True):
    spec: ClaimTemplateSpec
