"""Running totals over the placed pods, such as the CPU requested on each node or the matching pods in each zone."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Ints, Label, Mask, NodeTable, PodChange

PART_IN_ENTRIES = 10  # adding a whole part to a Sum costs as much as applying this many log entries
_UNKNOWN = np.iinfo(np.int64).min


class _Weights(dict[Template, int]):
    """A cache of `weigh(template)`, filled on first lookup."""

    __slots__ = ("weigh",)
    weigh: Callable[[Template], int]

    def __missing__(self, pod: Template) -> int:
        weight = self[pod] = int(self.weigh(pod))
        return weight


class Tally:
    """A running total for each node or topology domain, to which each placed pod adds `weigh(its template)`.

    Totals are per node, or per value of the node label `by`, and start at `initial` or 0. Pods on nodes outside the
    mask `among` are not counted. Each read applies only the entries of `log` that are new since the last read.
    """

    _weights_by_number = np.zeros(1, np.int64)

    def __init__(
        self,
        table: NodeTable,
        log: list[PodChange],
        weigh: Callable[[Template], int],
        by: Label | None = None,
        among: Mask | None = None,
        initial: Ints | None = None,
    ) -> None:
        self.log = log
        self.among = by.present if by and among is None else among
        if by and len(by.numbers) == table.size:
            by = None  # each node is its own domain, so the totals are per node
        self.codes = None if by is None else by.codes
        self._table, self.weigh = table, weigh
        self._totals = np.zeros(len(by.numbers) + 1 if by else table.size, np.int64)
        self.nbytes = self._totals.nbytes
        if initial is not None:
            self._totals += initial
        self._read = 0
        self._weights = _Weights()
        self._weights.weigh = weigh
        # A memoryview reads and writes single elements several times faster than a NumPy array does.
        self._cells = self._totals.data
        self._places = range(table.size) if by is None else by.codes.data
        self._counted = None if self.among is None else self.among.data

    def totals(self) -> Ints:
        """Return the up-to-date totals. The array is not a copy, so do not modify or keep it."""
        if self._read < len(self.log):
            self._add_log(self._read, self._cells, 1)
            self._read = len(self.log)
        return self._totals

    def _add_log(self, start: int, cells: memoryview, factor: int) -> None:
        """Add the entries of the log from `start` on, multiplied by `factor`, to these totals."""
        weights, places, counted = self._weights, self._places, self._counted
        for row, template, sign in self.log[start:]:
            if counted is None or counted[row]:
                cells[places[row]] += factor * sign * weights[template]

    def pods(self) -> dict[int, list[Pod]]:
        """Return the pods that have a non-zero weight, grouped by their index in `totals`."""
        weights, counted = self._weights, self._counted
        found: dict[int, list[Pod]] = {}
        for row in sorted({row for row, template, _ in self.log if weights[template]}):
            if counted is None or counted[row]:
                pods = (pod for pod in self._table.pods[row].values() if weights[pod.template])
                found.setdefault(self._places[row], []).extend(pods)
        return found

    def weights(self, numbers: Ints) -> Ints:
        """Return the weight of each of these template numbers. The number 0 means no pod, and has weight 0."""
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
    """The sum of several tallies over the same domains, each multiplied by a factor.

    A read applies the new entries of the parts' logs. If there are many, it adds up the parts' totals instead.
    """

    def __init__(self, table: NodeTable, parts: Sequence[tuple[Tally, int]], by: Label) -> None:
        super().__init__(table, table.changes, lambda pod: sum(times * each.weigh(pod) for each, times in parts), by)
        self._parts, self._logs = parts, [each.log for each, _ in parts]
        self._lengths = [0] * len(parts)  # how much of each log has been read

    def totals(self) -> Ints:
        lengths = list(map(len, self._logs))
        if sum(lengths) - sum(self._lengths) > PART_IN_ENTRIES * len(lengths):
            self._totals[:] = reduce(np.add, (each.totals() * times for each, times in self._parts))
        else:
            for (each, times), read, length in zip(self._parts, self._lengths, lengths, strict=True):
                if read < length:
                    each._add_log(read, self._cells, times)
        self._lengths = lengths
        return self._totals

    def weights(self, numbers: Ints) -> Ints:
        return reduce(np.add, (each.weights(numbers) * times for each, times in self._parts))


def requested(table: NodeTable, resource: str) -> Tally:
    """Return the tally of how much of a resource the pods on each node request."""

    def weigh(pod: Template) -> int:
        return 1 if resource == "pods" else pod.demand.requests.get(resource, 0)

    return table.cached(("requested", resource), lambda: Tally(table, table.log_of_requests(resource), weigh))
