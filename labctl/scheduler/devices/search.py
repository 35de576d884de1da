"""The search for devices on one node. Like kube-scheduler's, it takes the first devices that satisfy all requests."""

from collections import Counter
from collections.abc import Iterator
from math import factorial
from typing import NamedTuple

from labctl.common.errors import NotModelled
from labctl.kube.devices.types import MOST_DEVICES_PER_CLAIM, Attribute
from labctl.kube.objects.quantity import milli
from labctl.kube.versions.releases import Release
from labctl.scheduler.devices.claim_tracker import ClaimTracker
from labctl.scheduler.devices.inventory import NodeDevices, Pool, PublishedDevice
from labctl.scheduler.devices.requests import AllocationError, Option, Requests

MOST_STEPS = 50_000  # the most devices that one search may try
MOST_REAL_STEPS = 2_000_000  # beyond this estimate of kube-scheduler's own steps, its filterTimeout may end the search
MOST_DEVICES = 200  # the most devices that one pod may get, which limits the depth of the recursion


class Pick(NamedTuple):
    """A device that the search has chosen for a request."""

    option: Option
    device: PublishedDevice
    pool: Pool
    share: dict[str, int] | None = None  # the capacity consumed, if the device allows multiple allocations
    uses_counters: bool = False


_Candidate = tuple[PublishedDevice | None, Pool, AllocationError | None]
"""A device that an option selects, or an error that the search meets if it gets this far."""


class Search:
    """One search, which `run` carries out. `obstacles` then counts what ruled out the devices that were tried."""

    def __init__(self, requests: Requests, site: NodeDevices, tracker: ClaimTracker, release: Release) -> None:
        self._requests, self._site, self._tracker, self._release = requests, site, tracker, release
        self._picks: list[Pick] = []
        self._candidates: dict[Option, list[_Candidate]] = {}
        # For each constraint, the attribute of the device that each request got last. That is all that kube-scheduler
        # remembers for distinctAttribute.
        self._last_values: dict[int, dict[str, Attribute | None]] = {}
        self._pools_with_counters: dict[str, Pool] = {}  # by name, those whose counters the search has read
        self._steps = self._real_steps = 0
        self.obstacles: Counter[tuple[Option, str, object]] = Counter()

    def run(self) -> list[Pick] | None:
        """Return the chosen devices, or None if the requests cannot all be satisfied. It may raise AllocationError."""
        needed = [0] * len(self._requests.claims)
        for options in self._requests.options:
            for option in options:
                self._candidates[option] = self._all(option, options) if option.wants_all else self._selected(option)
            needed[options[0].claim] += min(map(self._count, options))
        for claim, count in enumerate(needed):
            if count > MOST_DEVICES_PER_CLAIM:
                limit = f"exceeds the claim limit of {MOST_DEVICES_PER_CLAIM}"
                raise AllocationError(f": number of requested devices {count} {limit}", claim)
        if not self._release.searches_pools_in_order:
            self._check_order_of_pools()
        return self._picks if self._satisfy(0, 1) else None

    @property
    def may_fail(self) -> bool:
        """Whether `run` came across a device or a pool that gives an error if the search gets that far."""
        return any(error for each in self._candidates.values() for _, _, error in each)

    def _check_order_of_pools(self) -> None:
        """Raise NotModelled if the random order of the pools can decide between an allocation and an error."""
        for option, candidates in self._candidates.items():
            if failing := {pool for device, pool, error in candidates if error and self._is_free(option, device)}:
                usable = [pool for device, pool, error in candidates if not error and self._is_free(option, device)]
                if len(usable) >= option.count and len(failing.union(usable)) > 1:
                    raise NotModelled(
                        f"on {self._site.node.name}, the pool {min(pool.name for pool in failing)} gives an error "
                        "only if it is searched before another, and their order is random before Kubernetes 1.36"
                    )

    def _count(self, option: Option) -> int:
        return len(self._candidates[option]) if option.wants_all else option.count

    def _selected(self, option: Option) -> list[_Candidate]:
        return [each for pool in self._site.pools for each in self._selected_in(pool, option)]

    def _selected_in(self, pool: Pool, option: Option) -> Iterator[_Candidate]:
        if pool.fault and not self._release.skips_unusable_pools:
            yield None, pool, AllocationError(f"pool {pool.id[1]} is invalid: {pool.fault}")
        node = self._site.node
        for device in pool.devices:
            if isinstance(mismatch := option.mismatch(device), AllocationError):
                yield device, pool, mismatch
            elif mismatch is None and device.reach.reaches(node.name, node.labels):
                yield device, pool, None

    def _all(self, option: Option, options: list[Option]) -> list[_Candidate]:
        """Return the devices that `allocationMode: All` stands for."""
        confused = self._release.all_confuses_subrequests and option.rank == 1 and options[0].wants_all
        found: list[_Candidate] = []
        for pool in self._site.pools:
            if pool.incomplete or pool.fault:
                state = "being updated" if pool.incomplete else "invalid"
                problem = f"asks for all devices, but resource pool {pool.name} is currently {state}"
                raise AllocationError(f", request {_short(option)}: {problem}", option.claim)
            for device, _, error in self._selected_in(pool, options[0] if confused else option):
                if error:
                    raise error
                if device and self._share(option, device) is not None:
                    found.append((device, pool, None))
        return found

    def _satisfy(self, request: int, orders: int) -> bool:
        """Satisfy the requests from this index on.

        `orders` is the number of different orders in which kube-scheduler would reach the picks so far.
        """
        if request == len(self._requests.options):
            return True
        return any(self._fill(request, option, 0, 0, orders) for option in self._requests.options[request])

    def _fill(self, request: int, option: Option, held: int, start: int, orders: int) -> bool:
        """Complete an option that has `held` devices with candidates from the index `start`, then later requests."""
        lacking = self._count(option) - held
        if option.wants_all and not self._candidates[option]:
            return False
        if lacking <= 0:
            return self._satisfy(request + 1, orders)
        if lacking + sum([pick.option.claim == option.claim for pick in self._picks]) > MOST_DEVICES_PER_CLAIM:
            return False
        if option.wants_all:
            return self._take_next_of_all(request, option, held, orders)
        free = [
            each for each in enumerate(self._candidates[option][start:], start) if self._is_free(option, each[1][0])
        ]
        in_any_order = self._release.tries_devices_in_every_order
        is_simple = self._site.is_simple and not option.constraints
        if len(free) < lacking and is_simple and not any(error for _, (_, _, error) in free):
            # There are too few, which kube-scheduler finds out only by trying them all.
            self._spend(orders * (3 * factorial(len(free)) if in_any_order else 2 ** len(free)))
            return False
        for place, (device, pool, error) in free:
            if error:
                raise error
            if device and self._take(option, device, pool):
                deeper = orders * (held + 1) if in_any_order else orders
                if self._fill(request, option, held + 1, place + 1, deeper):
                    return True
                self._put_back()
                self._spend(deeper)
        return False

    def _take_next_of_all(self, request: int, option: Option, held: int, orders: int) -> bool:
        device, pool, _ = self._candidates[option][held]
        if not (device and self._is_free(option, device) and self._take(option, device, pool)):
            return False
        following = self._requests.options[request][0] if self._release.all_confuses_subrequests else option
        if self._fill(request, following, held + 1, 0, orders):
            return True
        self._put_back()
        return False

    def _spend(self, real_steps: int) -> None:
        self._steps += 1
        self._real_steps += real_steps
        if self._steps > MOST_STEPS or self._real_steps > MOST_REAL_STEPS or len(self._picks) > MOST_DEVICES:
            raise NotModelled(f"the search for devices on {self._site.node.name} is too long, and may time out")

    def _is_free(self, option: Option, device: PublishedDevice | None) -> bool:
        """Whether nothing holds the whole device. For admin access, only the same claim counts."""
        if device and not option.admin and device.id in self._tracker.taken:
            return False
        for pick in self._picks:
            if (
                pick.device is device
                and pick.share is None
                and not (option.admin and pick.option.claim != option.claim)
            ):
                return False
        return True

    def _take(self, option: Option, device: PublishedDevice, pool: Pool) -> bool:
        """Add a free device to the picks, unless its capacity, a counter, a taint or a constraint rules it out."""
        self._spend(0)
        is_shared = device.spec.allow_multiple_allocations
        uses_counters = bool(device.counters) and not (is_shared and self._has_shares(device))
        if (share := self._share(option, device)) is None:
            self.obstacles[option, "capacity", None] += 1
        elif uses_counters and (counter := self._exhausted_counter(device, pool)):
            self.obstacles[option, "counter", (pool, counter)] += 1
        elif device.spec.taints and (taint := option.barring_taint(device)):
            self.obstacles[option, "taint", taint] += 1
        elif (broken := self._add_to_constraints(option, device)) is None:
            self._picks.append(Pick(option, device, pool, share if is_shared else None, uses_counters))
            return True
        elif option.wants_all:
            problem = f"cannot add device {device.id} because a claim constraint would not be satisfied"
            raise AllocationError(f", request {_short(option)}: {problem}", option.claim)
        else:
            self.obstacles[option, "constraint", broken] += 1
        return False

    def _put_back(self) -> None:
        option = self._picks.pop().option
        self._remove_from_constraints(option, option.constraints)

    def _has_shares(self, device: PublishedDevice) -> bool:
        in_the_cluster = any(share.consumed_capacity for _, share in self._tracker.shares.get(device.id, ()))
        return in_the_cluster or any(pick.device is device for pick in self._picks)

    def _share(self, option: Option, device: PublishedDevice) -> dict[str, int] | None:
        """Return the capacity that the option would consume of the device, or None if that much is not left."""
        if not (option.query.capacity or device.spec.allow_multiple_allocations or device.id in self._tracker.shares):
            return {}
        share = option.consumption(device)
        for name, amount in (share or {}).items():
            picked = sum(pick.share[name] for pick in self._picks if pick.device is device and pick.share)
            if amount + picked + self._tracker.consumed(device.id, name) > milli(device.spec.capacity[name].value):
                return None
        return share

    def _exhausted_counter(self, device: PublishedDevice, pool: Pool) -> tuple[str, str] | None:
        """Return a counter of the pool that would be overdrawn with this device, if there is one."""
        if (other := self._pools_with_counters.setdefault(pool.id[1], pool)) is not pool:
            raise NotModelled(f"kube-scheduler mixes up the counters of the pools {other.name} and {pool.name}")
        left = dict(pool.counters)
        allocated = (each for each in pool.counted if each.id in self._tracker.taken or each.id in self._tracker.shares)
        picked = (pick.device for pick in self._picks if pick.pool is pool and pick.uses_counters)
        for each in (device, *allocated, *picked):
            for name, amount in each.counters.items():
                left[name] -= amount
        return next((name for name, amount in left.items() if amount < 0), None)

    def _add_to_constraints(self, option: Option, device: PublishedDevice) -> int | None:
        """Record the device under the option's constraints, or return the index of one that it would break."""
        for done, index in enumerate(option.constraints):
            constraint, last = self._requests.constraints[index], self._last_values.setdefault(index, {})
            value = device.attribute(name := constraint.match_attribute or constraint.distinct_attribute)
            if constraint.match_attribute:
                first = next((pick.device for pick in self._picks if index in pick.option.constraints), device)
                holds = value == first.attribute(name)
            else:
                holds = value not in last.values()
            if value is None or not holds:
                self._remove_from_constraints(option, option.constraints[:done])
                return index
            last[option.request] = value
        return None

    def _remove_from_constraints(self, option: Option, indexes: list[int]) -> None:
        for index in indexes:
            self._last_values[index].pop(option.request, None)


def _short(option: Option) -> str:
    """Return the name by which kube-scheduler's errors refer to an option. For a subrequest, that is its own name."""
    return option.name.rpartition("/")[2]
