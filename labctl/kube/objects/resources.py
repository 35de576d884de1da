"""Adds up a pod's resource requests, in each of the slightly different ways that the scheduler does."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.objects import quantity
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.types import Amounts, Container, ContainerStatus, PodSpec, Port
from labctl.kube.versions.releases import Release

Totals = dict[str, int]

LARGEST_AMOUNT = 2**62  # in millicores for CPU, and whole units for other resources

# For scoring, a container with no request counts as 100m and 200Mi, so that such pods do not pile up on a node.
_SCORING_DEFAULTS = {"cpu": 100, "memory": 200 * 2**20 * 1000}


class Resize(Struct, frozen=True):
    """The resources that the kubelet reports for a running pod. They differ from its spec during an in-place resize."""

    containers: tuple[ContainerStatus, ...]
    infeasible: bool
    pod: ContainerStatus  # the status of the pod-level resources


class Demand(Struct, frozen=True):
    """A pod's total requests, as each plugin counts them. CPU is in millicores, and other resources in whole units."""

    requests: Totals  # what must fit on a node, and what the pod then takes from it
    for_balance: Totals  # what NodeResourcesBalancedAllocation's score counts for the pod being scheduled
    for_fit: Totals  # what NodeResourcesFit's score counts for the pod being scheduled
    for_fit_once_bound: Totals
    host_ports: tuple[Port, ...]


def pod_requests(pod: Object, release: Release) -> Totals:
    """Return the total requests of a Pod object that the API server has already defaulted."""
    return demand(convert(pod["spec"], PodSpec, "spec"), release).requests


def demand(spec: PodSpec, release: Release, resize: Resize | None = None) -> Demand:
    """Return a pod's total requests and host ports, as the given release of the scheduler counts them."""
    asked = {id(each): _container_requests(each, resize) for each in spec.containers}
    for each in spec.init_containers:
        asked[id(each)] = _container_requests(each, resize if each.is_sidecar else None)
    pod_level, overhead = in_milli(spec.resources.requests), in_milli(spec.overhead)
    if resize and resize.pod.resources is not None and release.pod_resize_status_counts:
        in_effect = _while_resized(pod_level, resize.pod, resize.infeasible)
        pod_level = {name: in_effect.get(name, 0) for name in pod_level}
    requests = over_containers(spec, lambda container: asked[id(container)]) | pod_level
    padded = over_containers(spec, lambda container: _SCORING_DEFAULTS | asked[id(container)])
    if pod_level:
        bound = padded | dict.fromkeys(overhead, 0) | requests  # defaults apply only to unrequested resources
    elif spec.init_containers and not release.bound_sidecars_add_in_score:
        bound = _largest_phase(spec)
    else:
        bound = padded
    scored_overhead = overhead
    if "cpu" in overhead and not release.overhead_cpu_scored_in_milli:
        scored_overhead = overhead | {"cpu": quantity.whole_units(overhead["cpu"])}
    lasting = spec.containers
    if spec.init_containers and release.sidecars_hold_ports:
        lasting += tuple(each for each in spec.init_containers if each.is_sidecar)
    fitted = in_units(_sum(requests, overhead))

    def total(amounts: Totals, more: Totals) -> Totals:
        return fitted if amounts == requests and more is overhead else in_units(_sum(amounts, more))

    return Demand(
        requests=fitted,
        for_balance=total(requests, scored_overhead),
        for_fit=total(padded, scored_overhead),
        for_fit_once_bound=total(requests | {"cpu": bound["cpu"], "memory": bound["memory"]}, overhead),
        host_ports=tuple([port for container in lasting for port in container.ports if port.host_port]),
    )


def over_containers(spec: PodSpec, amounts: Callable[[Container], Totals]) -> Totals:
    """Return a pod's peak use of `amounts`.

    Containers and sidecars add up, and each init container runs alongside the sidecars that started before it.
    """
    running: Totals = {}
    peak: Totals = {}
    for container in spec.init_containers:
        with_this = _sum(running, amounts(container))
        peak = _max(peak, with_this)
        if container.is_sidecar:
            running = with_this
    for container in spec.containers:
        running = _sum(running, amounts(container))
    return _max(running, peak)


def _largest_phase(spec: PodSpec) -> Totals:
    """Return a bound pod's requests as older releases score them: sidecars count only while the pod starts."""
    sidecars: Totals = {}
    peak: Totals = {}
    for container in spec.init_containers:
        with_this = _sum(sidecars, in_milli(container.resources.requests))
        peak = _max(peak, _SCORING_DEFAULTS | with_this)
        if container.is_sidecar:
            sidecars = with_this
    running: Totals = {}
    for container in spec.containers:
        running = _sum(running, _SCORING_DEFAULTS | in_milli(container.resources.requests))
    return _max(running, peak)


def _container_requests(container: Container, resize: Resize | None) -> Totals:
    wanted = in_milli(container.resources.requests)
    for status in resize.containers if resize else ():
        if resize and status.name == container.name and status.resources is not None:
            return _while_resized(wanted, status, resize.infeasible)
    return wanted


def _while_resized(wanted: Totals, status: ContainerStatus, infeasible: bool) -> Totals:
    granted = _max(
        in_milli(status.resources.requests if status.resources else {}), in_milli(status.allocated_resources)
    )
    return granted if infeasible else _max(wanted, granted)


def check_amounts(amounts: Amounts, path: str) -> None:
    """Refuse an amount that is not a quantity, is negative or is too large."""
    for name, amount in amounts.items():
        try:
            size = quantity.milli(amount) if name == "cpu" else quantity.value(amount)
        except InputError as error:
            raise FieldError(f"{path}.{name}", str(error)) from None
        if not 0 <= size <= LARGEST_AMOUNT:
            raise FieldError(f"{path}.{name}", f'"{amount}" is {"negative" if size < 0 else "too large"}')


def in_milli(amounts: Amounts) -> Totals:
    """Parse each quantity into thousandths of a unit."""
    return {name: quantity.milli(amount) for name, amount in amounts.items()} if amounts else {}


def in_units(thousandths: Mapping[str, int]) -> Totals:
    """Convert thousandths to whole units, rounded up. CPU stays in millicores."""
    return {name: size if name == "cpu" else quantity.whole_units(size) for name, size in thousandths.items()}


def _sum(first: Totals, second: Totals) -> Totals:
    if not first or not second:
        return first or second
    return first | {name: first.get(name, 0) + size for name, size in second.items()}


def _max(first: Totals, second: Totals) -> Totals:
    if not first or not second:
        return first or second
    return first | {name: max(first.get(name, 0), size) for name, size in second.items()}
