"""The API server's checks of the device objects that a user writes. Each raises a FieldError for the first fault."""

from collections.abc import Iterable

from msgspec.structs import astuple

from labctl.common.errors import InputError, NotModelled
from labctl.kube.devices import cel
from labctl.kube.devices.cel_functions import semver
from labctl.kube.devices.types import (
    Capacity,
    ClaimStatus,
    Device,
    DeviceClaim,
    DeviceClass,
    DeviceQuery,
    Reach,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    Selectors,
    SliceSpec,
)
from labctl.kube.objects.claims import CLAIM, DEVICE_API, SLICE
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object, is_stored
from labctl.kube.objects.quantity import Quantity, milli
from labctl.kube.objects.types import Loose
from labctl.kube.versions.releases import Release


class _Named(Loose, frozen=True):
    name: str
    generation: int = 0


class _SliceOutline(Loose, frozen=True):
    """The fields that a slice has in every API version, which are enough to count its devices."""

    driver: str
    pool: _Named
    node_name: str = ""
    devices: tuple[_Named, ...] = ()


class _Metadata(Loose, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()


def check(obj: Object, release: Release) -> None:
    """Check an object. One from an API server, or for another API version, may have fields that labctl lacks."""
    if obj["kind"] == CLAIM:
        convert(obj["metadata"], _Metadata, "metadata")
        allocation = convert(obj.get("status") or {}, ClaimStatus, "status").allocation
        for each in allocation.devices.results if allocation else ():
            _check_quantities(each.consumed_capacity.values(), "status.allocation.devices.results")
    if is_stored(obj) or release.is_newer_than_proved or obj.get("apiVersion", DEVICE_API) != DEVICE_API:
        convert(obj.get("spec") or {}, _SliceOutline if obj["kind"] == SLICE else Loose, "spec")
        return
    match obj["kind"]:
        case "DeviceClass":
            _check_selectors(convert(obj, DeviceClass).spec.selectors, "spec")
        case "ResourceSlice":
            _check_slice(convert(obj, ResourceSlice).spec, release)
        case "ResourceClaim":
            _check_claim(convert(obj, ResourceClaim).spec.devices, "spec.devices")
        case "ResourceClaimTemplate":
            template = convert(obj, ResourceClaimTemplate).spec
            convert(template.metadata, _Metadata, "spec.metadata")
            _check_claim(template.spec.devices, "spec.spec.devices")


def _check_selectors(selectors: Selectors, path: str) -> None:
    for index, selector in enumerate(selectors):
        try:
            cel.compiled(selector.cel.expression)
        except NotModelled:
            pass  # it is reported for the pods that need this selector
        except InputError as error:
            raise FieldError(f"{path}.selectors[{index}].cel.expression", str(error)) from None


def _check_claim(claim: DeviceClaim, path: str) -> None:
    _check_unique([request.name for request in claim.requests], f"{path}.requests")
    for index, request in enumerate(claim.requests):
        here = f"{path}.requests[{index}]"
        _check_one_of(here, exactly=request.exactly, firstAvailable=request.first_available)
        _check_unique([each.name for each in request.first_available], f"{here}.firstAvailable")
        for rank, query in enumerate(request.queries().values()):
            _check_query(query, f"{here}.exactly" if request.exactly else f"{here}.firstAvailable[{rank}]")
    for index, constraint in enumerate(claim.constraints):
        here = f"{path}.constraints[{index}]"
        _check_one_of(here, matchAttribute=constraint.match_attribute, distinctAttribute=constraint.distinct_attribute)
        if "/" not in constraint.match_attribute + constraint.distinct_attribute:
            raise FieldError(here, "the attribute's name must include a domain, as in gpu.example.com/model")
        _check_request_names(constraint.requests, claim, f"{here}.requests")
    for index, config in enumerate(claim.config):
        here = f"{path}.config[{index}].requests"
        _check_request_names(convert(config.get("requests") or [], list[str], here), claim, here)


def _check_request_names(names: Iterable[str], claim: DeviceClaim, path: str) -> None:
    known = {name for request in claim.requests for name in (request.name, *request.queries())}
    if unknown := set(names) - known:
        raise FieldError(path, f'"{min(unknown)}" is not the name of a request in the claim')


def _check_query(query: DeviceQuery, path: str) -> None:
    _check_selectors(query.selectors, path)
    if query.allocation_mode == "All" and query.count:
        raise FieldError(f"{path}.count", "must not be specified when allocationMode is 'All'")
    if query.capacity:
        _check_quantities(query.capacity.requests.values(), f"{path}.capacity.requests")
    for index, toleration in enumerate(query.tolerations):
        here = f"{path}.tolerations[{index}]"
        if toleration.operator in ("Gt", "Lt"):
            raise FieldError(f"{here}.operator", "must be Equal or Exists")
        if toleration.operator == "Exists" and toleration.value:
            raise FieldError(f"{here}.value", "must be empty for operator `Exists`")


def _check_slice(spec: SliceSpec, release: Release) -> None:
    _check_reach(spec, "spec", perDeviceNodeSelection=spec.per_device_node_selection)
    _check_unique([device.name for device in spec.devices], "spec.devices")
    counters = (counter.value for each in spec.shared_counters for counter in each.counters.values())
    _check_quantities(counters, "spec.sharedCounters")
    if spec.shared_counters and spec.devices and release.has_device_extensions:
        raise FieldError("spec", "only one of `sharedCounters` or `devices` is allowed")
    for index, device in enumerate(spec.devices):
        here = f"spec.devices[{index}]"
        if spec.per_device_node_selection:
            _check_reach(device, here)
        elif device.node_name or device.node_selector or device.all_nodes:
            raise FieldError(here, "a device can name its nodes only if the slice has perDeviceNodeSelection: true")
        _check_device(device, here)


def _check_device(device: Device, path: str) -> None:
    for name, attribute in device.attributes.items():
        if astuple(attribute).count(None) != 3:
            raise FieldError(f"{path}.attributes[{name}]", "exactly one of int, bool, string, version is required")
        if attribute.version is not None:
            try:
                semver(attribute.version)
            except ValueError as error:
                raise FieldError(f"{path}.attributes[{name}].version", str(error)) from None
    for name, capacity in device.capacity.items():
        _check_capacity(capacity, device, f"{path}.capacity[{name}]")
    if bool(device.binding_conditions) != bool(device.binding_failure_conditions):
        raise FieldError(path, "bindingConditions and bindingFailureConditions must be given together")
    for consumed in device.consumes_counters:
        if not consumed.counters:
            raise FieldError(f"{path}.consumesCounters", "each entry must have counters")
        _check_quantities((each.value for each in consumed.counters.values()), f"{path}.consumesCounters")


def _check_capacity(capacity: Capacity, device: Device, path: str) -> None:
    _check_quantities([capacity.value], path)
    if (policy := capacity.request_policy) is None:
        return
    path += ".requestPolicy"
    if not device.allow_multiple_allocations:
        raise FieldError(path, "allowMultipleAllocations must be true")
    bounds = astuple(policy.valid_range) if policy.valid_range else ()
    _check_quantities(filter(None, (policy.default, *policy.valid_values, *bounds)), path)
    if policy.valid_values or policy.valid_range:
        _check_one_of(path, validValues=policy.valid_values, validRange=policy.valid_range)
        if policy.default is None:
            raise FieldError(f"{path}.default", "is required with validValues or validRange")
    if list(policy.valid_values) != sorted(policy.valid_values, key=milli):
        raise FieldError(f"{path}.validValues", "must be in ascending order")


def _check_reach(reach: Reach, path: str, **others: object) -> None:
    _check_one_of(path, nodeName=reach.node_name, nodeSelector=reach.node_selector, allNodes=reach.all_nodes, **others)
    if reach.node_selector and len(reach.node_selector.node_selector_terms) != 1:
        raise FieldError(f"{path}.nodeSelector.nodeSelectorTerms", "must have exactly one node selector term")


def _check_one_of(path: str, **fields: object) -> None:
    if sum(map(bool, fields.values())) != 1:
        raise FieldError(path, f"exactly one of {', '.join(fields)} is required")


def _check_unique(names: list[str], path: str) -> None:
    if len(set(names)) < len(names):
        raise FieldError(path, f'Duplicate value: "{max(names, key=names.count)}"')


def _check_quantities(values: Iterable[Quantity], path: str) -> None:
    try:
        for value in values:
            milli(value)
    except InputError as error:
        raise FieldError(path, str(error)) from None
