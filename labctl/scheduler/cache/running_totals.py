"""Running totals over the placed pods: of a resource on each node, say, or of matching pods in each zone."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Change, Ints, Label, Mask, NodeTable

_UNKNOWN = np.iinfo(np.int64).min


class _Weights(dict[Template, int]):
    """Each is worked out when it is first looked up."""

    __slots__ = ("weigh",)
    weigh: Callable[[Template], int]

    def __missing__(self, pod: Template) -> int:
        weight = self[pod] = int(self.weigh(pod))
        return weight


class Tally:
    """Each pod adds `weigh(its template)`. Only the changes since the last look are read from `log`.

    Totals are by node, or by the values of the label `by`. They begin at `initial`, or at 0.
    Pods on nodes outside `among` are left out.
    """

    _weights_by_number = np.zeros(1, np.int64)

    def __init__(
        self,
        table: NodeTable,
        log: list[Change],
        weigh: Callable[[Template], int],
        by: Label | None = None,
        among: Mask | None = None,
        initial: Ints | None = None,
    ) -> None:
        self.log = log
        self.among = by.present if by and among is None else among
        if by and len(by.numbers) == table.size:
            by = None  # each node is a domain of its own, numbered as its row is
        self.codes = None if by is None else by.codes
        self._table, self.weigh = table, weigh
        self._totals = np.zeros(len(by.numbers) + 1 if by else table.size, np.int64)
        if initial is not None:
            self._totals += initial
        self._read = 0
        self._weights = _Weights()
        self._weights.weigh = weigh
        # A memoryview reads and writes single cells several times quicker than its array does.
        self._cells = self._totals.data
        self._places = range(table.size) if by is None else by.codes.data
        self._counted = None if self.among is None else self.among.data

    def totals(self) -> Ints:
        """Not a copy: read it, and do not keep it."""
        if self._read < len(self.log):
            weights, cells, places, counted = self._weights, self._cells, self._places, self._counted
            for row, template, sign in self.log[self._read :]:
                if counted is None or counted[row]:
                    cells[places[row]] += sign * weights[template]
            self._read = len(self.log)
        return self._totals

    def pods(self) -> dict[int, list[Pod]]:
        """Those that weigh anything, by their place in `totals`."""
        weights, counted = self._weights, self._counted
        found: dict[int, list[Pod]] = {}
        for row in sorted({row for row, template, _ in self.log if weights[template]}):
            if counted is None or counted[row]:
                pods = (pod for pod in self._table.pods[row].values() if weights[pod.template])
                found.setdefault(self._places[row], []).extend(pods)
        return found

    def weights(self, numbers: Ints) -> Ints:
        """Of the templates with these numbers, where 0 stands for no pod."""
        templates = self._table.templates
        if (short := len(templates) + 1 - len(self._weights_by_number)) > 0:
            self._weights_by_number = np.append(self._weights_by_number, np.full(short, _UNKNOWN))
        found = self._weights_by_number.take(numbers)
        if found.size and found.item(found.argmin()) == _UNKNOWN:
            for number in set(numbers[found == _UNKNOWN].tolist()):
                self._weights_by_number[number] = self.weigh(templates[number - 1])
            found = self._weights_by_number.take(numbers)
        return found


class Sum(Tally):
    """Of tallies over the same domains, each with a sign. Its totals cost no more than theirs, as they need no log."""

    def __init__(self, table: NodeTable, parts: Sequence[tuple[Tally, int]], by: Label) -> None:
        super().__init__(table, table.changes, lambda pod: sum(sign * each.weigh(pod) for each, sign in parts), by)
        self._parts = parts

    def totals(self) -> Ints:
        return reduce(np.add, (each.totals() * sign for each, sign in self._parts))

    def weights(self, numbers: Ints) -> Ints:
        return reduce(np.add, (each.weights(numbers) * sign for each, sign in self._parts))


def requested(table: NodeTable, resource: str) -> Tally:
    """What the pods on each node have asked for."""

    def weigh(pod: Template) -> int:
        return 1 if resource == "pods" else pod.demand.requests.get(resource, 0)

    return table.cached(("requested", resource), lambda: Tally(table, table.log_of_requests(resource), weigh))
