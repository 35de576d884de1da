"""Says, for `explain`, which request of a pod's claims a node cannot satisfy, and why."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from labctl.kube.cluster import Cluster
from labctl.kube.objects.claims import CLAIM, DEVICE_CLASS
from labctl.kube.objects.quantity import canonical
from labctl.kube.objects.selectors import written
from labctl.scheduler.devices.fits import NO_FIT, Fits
from labctl.scheduler.devices.inventory import NodeDevices, PublishedDevice
from labctl.scheduler.devices.placement import DevicePlacement
from labctl.scheduler.devices.requests import AllocationError, Option, Requests
from labctl.scheduler.devices.search import Search
from labctl.scheduler.framework.causes import MOST_OBJECTS, Cause, Causes, listed
from labctl.scheduler.framework.interface import Template, View


class DeviceCauses:
    def __init__(self, placement: DevicePlacement, pod: Template, cluster: Cluster) -> None:
        self._placement, self._tracker, self._cluster = placement, placement.tracker, cluster
        self._entries = {key: entry.name for key, entry in zip(placement.keys, pod.spec.resource_claims, strict=False)}

    def on(self, nodes: View) -> Causes:
        placement, rows = self._placement, nodes.rows.tolist()
        if placement.rejection:
            yield from ((rows, cause) for cause in self._missing_classes())
            return
        for key, outside in placement.unavailable.items():
            yield nodes.rows[nodes.of(outside)].tolist(), self._allocated_elsewhere(key)
        for row in rows if (fits := placement.fits) else ():
            if fits and row in fits.errors:
                message = fits.errors[row].message(placement.claim_names)
                yield [row], Cause("deviceError", "an error on one node fails the whole attempt", message)
            elif fits and fits.points[row] == NO_FIT:
                yield from (([row], cause) for cause in self._unsatisfied(fits, row))

    def _missing_classes(self) -> Iterator[Cause]:
        for key in self._placement.unallocated:
            for request in self._tracker.spec(key).requests:
                for name, query in request.queries().items():
                    if (wanted := query.device_class_name) not in self._cluster.objects[DEVICE_CLASS]:
                        rule = f"claim {self._entries[key]}, request {name}: a device of the class {wanted}"
                        facts = {"claim": key, "request": name, "deviceClass": wanted}
                        yield Cause("deviceClass", rule, "that DeviceClass does not exist", (f"{CLAIM}/{key}",), facts)

    def _allocated_elsewhere(self, key: str) -> Cause:
        allocation, pods = self._tracker.allocation(key), self._pods_of([key])
        terms = allocation.node_selector.node_selector_terms if allocation and allocation.node_selector else ()
        where = " or ".join(written(term.match_fields + term.match_expressions) for term in terms)
        found = f"only nodes with {where} can use its devices" if where else "its devices failed to attach"
        rule = f"claim {self._entries[key]} ({key}) is already allocated"
        objects = f"{CLAIM}/{key}", *(f"Pod/{pod}" for pod in pods[:MOST_OBJECTS])
        return Cause("claimAllocated", rule, found + f"; {listed(pods)} uses it" * bool(pods), objects, {"claim": key})

    def _unsatisfied(self, fits: Fits, row: int) -> list[Cause]:
        """Return a cause for each option of each request that fails alone, or else for what fails together."""
        site = fits.sites.of_row[row]
        requests, causes = fits.requests_on(site.node), []
        for options in requests.options:
            alone = [self._failure(Requests(requests.claims, [[each]], requests.constraints), site) for each in options]
            causes += [cause for cause in alone if cause] if all(alone) else []
        return causes or list(filter(None, [self._failure(requests, site)]))

    def _failure(self, requests: Requests, site: NodeDevices) -> Cause | None:
        """Search for these requests, and return why that fails, or None if it does not."""
        search = Search(requests, site, self._tracker, self._cluster.release)
        with suppress(AllocationError):
            if search.run() is not None:
                return None
        options = [option for each in requests.options for option in each]
        if len(options) == 1 and (cause := self._too_few(options[0], site)):
            return cause
        for (option, obstacle, detail), _ in search.obstacles.most_common(1):
            return self._obstacle(option, obstacle, detail, requests, site)
        devices = [device for option in options for device in _matching(option, site)]
        rule = f"the requests {listed([option.name for option in options])} need devices of their own"
        held, objects = self._held(devices)
        return Cause("devicesInUse", rule, f"the node has enough for each, but not for all{held}", objects, {})

    def _too_few(self, option: Option, site: NodeDevices) -> Cause | None:
        """Return a cause if too few of the node's devices are of the class, match the selectors, or are free."""
        wanted, matching = 1 if option.wants_all else option.count, _matching(option, site)
        mismatches = Counter(option.mismatch(device) for device in _reachable(site))
        own = {at: n for at, n in mismatches.items() if isinstance(at, int) and at >= option.class_selectors}
        of_class = len(matching) + sum(own.values())
        if of_class < wanted:
            unusable = [
                f"; the pool {pool.name} is {f'invalid: {pool.fault}' if pool.fault else 'incomplete'}"
                for pool in site.pools
                if not pool.devices and (pool.fault or pool.incomplete)
            ]
            found = f"the node has {_devices(of_class)} of that class{''.join(unusable)}"
            return self._cause("noDevice", option, found, available=self._free(matching))
        if len(matching) < wanted:
            worst = max(own, key=own.__getitem__)
            found = f"the selector `{option.selectors[worst]}` excludes {own[worst]} of the node's {_devices(of_class)}"
            return self._cause("deviceSelector", option, found, selector=option.selectors[worst])
        if not option.admin and (free := self._free(matching)) < (len(matching) if option.wants_all else wanted):
            held, objects = self._held(matching, 0 if option.wants_all else wanted - free)
            found = f"{free} of {_devices(len(matching), 'matching ')} free{held}"
            return self._cause("devicesInUse", option, found, objects, available=free)
        return None

    def _obstacle(self, option: Option, obstacle: str, detail: Any, requests: Requests, site: NodeDevices) -> Cause:
        matching = _matching(option, site)
        if obstacle == "taint":
            return self._cause("deviceTaint", option, f"a matching device has the taint {detail}", taint=detail.key)
        if obstacle == "constraint":
            constraint = requests.constraints[detail]
            same, attribute = constraint.match_attribute, constraint.match_attribute or constraint.distinct_attribute
            found = f"too few free devices have {'the same' if same else 'a distinct'} {attribute}"
            return self._cause("deviceConstraint", option, found, attribute=attribute)
        if obstacle == "counter":
            pool, counter = detail
            held, objects = self._held(each for each in pool.counted if counter in each.counters)
            total = canonical(pool.counters[counter], counter[1])
            found = f"too little is left of the {total} of the counter {'/'.join(counter)}{held}"
            return self._cause("deviceCounter", option, found, objects, counter="/".join(counter))
        asked = option.query.capacity.requests if option.query.capacity else {}
        amounts = ", ".join(f"{size} of {name}" for name, size in asked.items()) or "its default share"
        held, objects = self._held(matching)
        return self._cause("deviceCapacity", option, f"too few matching devices can grant {amounts}{held}", objects)

    def _cause(self, kind: str, option: Option, found: str, objects: tuple[str, ...] = (), **facts: object) -> Cause:
        key, device_class = self._placement.claim_names[option.claim], option.query.device_class_name
        claim = f"claim {self._entries[key]}" if key in self._entries else "extended resources"
        amount = "all devices" if option.wants_all else _devices(option.count)
        facts |= {"claim": key, "request": option.name, "deviceClass": device_class}
        return Cause(
            kind, f"{claim}, request {option.name}: {amount} of the class {device_class}", found, objects, facts
        )

    def _free(self, devices: list[PublishedDevice]) -> int:
        return sum(device.id not in self._tracker.taken for device in devices)

    def _held(self, devices: Iterable[PublishedDevice], enough: int = 0) -> tuple[str, tuple[str, ...]]:
        """Say who holds these devices, and return references to the pods. `enough` limits those to so many devices."""
        holders = {device.id.name: claims for device in devices if (claims := self._tracker.holders(device.id))}
        words = [
            f"{listed(self._pods_of(claims)) or f'the claim {claims[0]}'} holds {name}"
            for name, claims in holders.items()
        ]
        pods = self._pods_of(key for claims in list(holders.values())[: enough or None] for key in claims)
        return f"; {listed(words)}" * bool(words), tuple(f"Pod/{pod}" for pod in pods[:MOST_OBJECTS])

    def _pods_of(self, claims: Iterable[str]) -> list[str]:
        """Return the keys of the pods that these claims are reserved or assumed for."""
        pods: list[str] = []
        for key in claims:
            if assumed := self._tracker.assumed.get(key):
                pods += sorted(assumed.pods)
            else:
                pods += [
                    f"{key.partition('/')[0]}/{each.name}" for each in self._tracker.claims[key].status.reserved_for
                ]
        return [pod for pod in dict.fromkeys(pods) if pod in self._cluster.pods]


def _reachable(site: NodeDevices) -> list[PublishedDevice]:
    node = site.node
    return [device for pool in site.pools for device in pool.devices if device.reach.reaches(node.name, node.labels)]


def _matching(option: Option, site: NodeDevices) -> list[PublishedDevice]:
    """Return the node's devices that no selector excludes."""
    return [device for device in _reachable(site) if not isinstance(option.mismatch(device), int)]


def _devices(count: int, kind: str = "") -> str:
    return f"{count or 'no'} {kind}device{'s' * (count > 1)}"
