"""The result of the search on every node for one set of requests. All pods whose claims have equal specs share it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube.devices.types import MOST_SUBREQUESTS, DeviceId
from labctl.kube.objects.nodes import Node
from labctl.kube.versions.releases import Release
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.devices.claim_tracker import ClaimTracker
from labctl.scheduler.devices.inventory import Inventory, PoolId, PublishedDevice
from labctl.scheduler.devices.requests import AllocationError, Requests
from labctl.scheduler.devices.search import Search

NO_FIT = -1


class Sites:
    """The devices of each row of a node table, and the rows that can use each pool."""

    def __init__(self, table: NodeTable, inventory: Inventory) -> None:
        self.of_row = [inventory.of(node) for node in table.nodes]
        self.rows: dict[PoolId, list[int]] = defaultdict(list)
        self.has_invalid_pool = np.array([any(pool.fault for pool in site.pools) for site in self.of_row], np.bool_)
        for row, site in enumerate(self.of_row):
            for pool in site.pools:
                self.rows[pool.id].append(row)


class Fits:
    """`points` has NO_FIT for a node that cannot satisfy the requests, and otherwise its score for `firstAvailable`.

    `requests_on` may differ by node, because an extended resource needs a claim only on a node that lacks it.
    """

    def __init__(
        self, requests_on: Callable[[Node], Requests], sites: Sites, tracker: ClaimTracker, release: Release
    ) -> None:
        self.requests_on, self.sites, self._tracker, self._release = requests_on, sites, tracker, release
        self.points = np.zeros(len(sites.of_row), np.int64)
        self.errors: dict[int, AllocationError] = {}  # by row
        self._stale = set(range(len(sites.of_row)))
        self._not_modelled: dict[int, str] = {}
        # Nodes whose devices look the same to the requests get the same result, so most need no search of their own.
        self._views: dict[tuple[Requests, int], int | None] = {}  # by a device's model, a number for its `view_of`
        self._view_numbers: dict[Hashable, int] = {}
        self._selected: dict[int, list[tuple[int, DeviceId]]] = {}  # by row, the devices that some request selects
        self._known: dict[Hashable, int] = {}
        self._version = tracker.version

    def refresh(self) -> None:
        """Search again on the nodes where devices were allocated or freed."""
        for pool in self._tracker.pools_changed_since(self._version):
            self._stale.update(self.sites.rows.get(pool, ()))
        self._version = self._tracker.version
        for row, cause in self._not_modelled.items():
            if row not in self._stale:
                raise NotModelled(cause)
        self._not_modelled.clear()
        while self._stale:
            row = self._stale.pop()
            self.errors.pop(row, None)
            try:
                self.points[row] = self._points(row)
            except AllocationError as error:
                self.points[row], self.errors[row] = NO_FIT, error.with_traceback(None)
            except NotModelled as error:
                self._not_modelled[row] = error.cause
                raise

    def search(self, row: int) -> Search:
        site = self.sites.of_row[row]
        return Search(self.requests_on(site.node), site, self._tracker, self._release)

    def _points(self, row: int) -> int:
        site = self.sites.of_row[row]
        requests, taken = self.requests_on(site.node), self._tracker.taken
        if (selected := self._selected.get(row)) is None:
            views = ((self._view(requests, device), device.id) for device in site.devices)
            selected = self._selected[row] = [(view, device) for view, device in views if view is not None]
        if requests.sees_taken_devices:
            state = requests, *[~view if device in taken else view for view, device in selected]
        else:
            state = requests, *[view for view, device in selected if device not in taken]
        if (points := self._known.get(state)) is None or not site.is_simple:
            picks = (search := self.search(row)).run()
            options = {pick.option for pick in picks or ()}
            points = NO_FIT if picks is None else preference(each.rank for each in options if "/" in each.name)
            if site.is_simple and not search.may_fail:
                self._known[state] = points
        return points

    def _view(self, requests: Requests, device: PublishedDevice) -> int | None:
        if (key := (requests, device.model)) not in self._views:
            view, numbers = requests.view_of(device), self._view_numbers
            self._views[key] = None if view is None else numbers.setdefault(view, len(numbers))
        return self._views[key]


def preference(ranks: Iterable[int]) -> int:
    """Return the points for satisfying the subrequests at these positions of their `firstAvailable` lists."""
    return sum(MOST_SUBREQUESTS - rank for rank in ranks)
