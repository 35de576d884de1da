"""The requests of a pod's unallocated claims, prepared for the search: which devices each accepts, and how many."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from labctl.common.errors import InputError, NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.devices import cel
from labctl.kube.devices.types import Capacity, DeviceClaim, DeviceClass, DeviceConstraint, DeviceQuery
from labctl.kube.objects.claims import DEVICE_CLASS
from labctl.kube.objects.quantity import milli, value
from labctl.kube.objects.types import Taint, barring_taint
from labctl.scheduler.devices.inventory import PublishedDevice
from labctl.scheduler.devices.reading import check_features, decoded


class AllocationError(Exception):
    """An error that ends the pod's whole attempt. With a claim's index, `text` continues that claim's name."""

    def __init__(self, text: str, claim: int | None = None) -> None:
        self.text, self.claim = text, claim

    def message(self, claims: Sequence[str]) -> str:
        return self.text if self.claim is None else f"claim {claims[self.claim]}{self.text}"


class Option:
    """One way to satisfy a request: the request itself, or one of its `firstAvailable` subrequests."""

    def __init__(self, cluster: Cluster, claim: int, name: str, rank: int, query: DeviceQuery) -> None:
        check_features(cluster, f"the request {name}", tolerations=query.tolerations, capacity=query.capacity)
        self.claim, self.name, self.rank, self.query = claim, name, rank, query
        self.request = name.partition("/")[0]
        self.wants_all, self.count = query.allocation_mode == "All", query.count or 1
        self.admin: bool = getattr(query, "admin_access", False)
        self.device_class = decoded(cluster.objects[DEVICE_CLASS][query.device_class_name], DeviceClass)
        self.selectors = [each.cel.expression for each in (*self.device_class.spec.selectors, *query.selectors)]
        reads_sharing = any(cel.reads(each, "allowMultipleAllocations") for each in self.selectors)
        check_features(cluster, f"a selector of the request {name}", allowMultipleAllocations=reads_sharing)
        self.class_selectors = len(self.device_class.spec.selectors)
        self.constraints: list[int] = []  # the indexes in `Requests.constraints` of those that apply
        self._asked = {name: milli(size) for name, size in query.capacity.requests.items()} if query.capacity else {}
        self._verdicts: dict[int, int | AllocationError | None] = {}

    def mismatch(self, device: PublishedDevice) -> int | AllocationError | None:
        """Return the index of the first selector that the device does not match, a selector's error, or None."""
        if device.model not in self._verdicts:
            self._verdicts[device.model] = self._evaluate(device)
        return self._verdicts[device.model]

    def barring_taint(self, device: PublishedDevice) -> Taint | None:
        return barring_taint(self.query.tolerations, device.spec.taints)

    def consumption(self, device: PublishedDevice) -> dict[str, int] | None:
        """Return how much of each capacity this takes of the device, or None if the device cannot grant that."""
        capacities = device.spec.capacity
        amounts = {name: _granted(self._asked.get(name), capacity) for name, capacity in capacities.items()}
        granted = {
            name: amount
            for name, amount in amounts.items()
            if amount is not None and amount <= milli(capacities[name].value)
        }
        return granted if len(granted) == len(amounts) and self._asked.keys() <= capacities.keys() else None

    def _evaluate(self, device: PublishedDevice) -> int | AllocationError | None:
        for index, expression in enumerate(self.selectors):
            try:
                result = cel.compiled(expression).matches(device.id.driver, device.spec)
            except NotModelled:
                raise
            except (InputError, ValueError) as error:  # an API server accepted the object, so the fault is labctl's
                raise NotModelled(f"a selector of the request {self.name}: {error}") from None
            if isinstance(result, str):
                own = index - self.class_selectors
                text = f": selector #{index if own < 0 else own}: CEL runtime error: {result}"
                of_class = f"class {self.query.device_class_name}{text}"
                return AllocationError(of_class) if own < 0 else AllocationError(text, self.claim)
            if not result:
                return index
        return None


class Requests(Struct, frozen=True, eq=False, dict=True):
    """Everything that one search must satisfy."""

    claims: list[DeviceClaim]
    options: list[list[Option]]  # for each request of each claim, in order
    constraints: list[DeviceConstraint]

    @cached_property
    def sees_taken_devices(self) -> bool:
        """Whether a device that another claim holds can affect the search."""
        return any(option.admin or option.wants_all for each in self.options for option in each)

    @classmethod
    def of(cls, cluster: Cluster, claims: list[DeviceClaim]) -> "Requests":
        found = cls(claims, [], [])
        for index, claim in enumerate(claims):
            own = [
                [Option(cluster, index, name, rank, query) for rank, (name, query) in enumerate(each.queries().items())]
                for each in claim.requests
            ]
            for constraint in claim.constraints:
                check_features(cluster, "a claim's constraint", distinctAttribute=constraint.distinct_attribute)
                for option in (option for options in own for option in options):
                    if not constraint.requests or {option.name, option.request} & set(constraint.requests):
                        option.constraints.append(len(found.constraints))
                found.constraints.append(constraint)
            found.options.extend(own)
        return found

    def view_of(self, device: PublishedDevice) -> tuple[object, ...] | None:
        """Return all that the search can tell about a device, or None if no request selects it."""
        options = [option for each in self.options for option in each]
        if all(isinstance(option.mismatch(device), int) for option in options):
            return None
        verdicts = [
            (type(option.mismatch(device)), option.barring_taint(device), option.consumption(device) is None)
            for option in options
        ]
        return *verdicts, *(
            device.attribute(each.match_attribute or each.distinct_attribute) for each in self.constraints
        )


def _granted(asked: int | None, capacity: Capacity) -> int | None:
    """Round a request for capacity up as the device's policy says. Return None if the policy does not allow it."""
    policy = capacity.request_policy
    if asked is None:
        return milli(capacity.value if policy is None or policy.default is None else policy.default)
    if policy and (valid := policy.valid_range):
        if asked < milli(valid.min):
            asked = milli(valid.min)
        elif step := value(valid.step or 0):  # kube-scheduler counts steps in whole units
            whole = -(-asked // 1000)
            asked = milli(whole + -(whole - value(valid.min)) % step)
        return asked if valid.max is None or asked <= milli(valid.max) else None
    if policy and policy.valid_values:
        return next((size for size in map(milli, policy.valid_values) if size >= asked), None)
    return asked
