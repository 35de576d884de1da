"""Which of the feasible nodes gets the pod: the best, and among those that tie, as the release has it."""

from functools import cache
from random import Random

import numpy as np

from labctl.kube.objects.pods import Pod
from labctl.kube.versions.releases import Release
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.cycle.schedule_one import Cycle, highest
from labctl.scheduler.framework.interface import Ints
from labctl.scheduler.plugins import PLUGINS

BATCH_LIFE = 0.5  # seconds


class Selector:
    """Up to 1.34 a tie is drawn by lot. Later the winner is the top of a heap, so the order of the nodes decides.

    The order is that of one filter thread. With several, the real scheduler's is disturbed by their race.
    """

    def __init__(self, release: Release, random: Random) -> None:
        self._release, self._random = release, random
        self.batch: _Batch | None = None

    def hint(self, pipeline: Pipeline, pod: Pod, cycle: Cycle, now: float) -> Ints | None:
        """OpportunisticBatching: the runner-up alone, for a pod that is like the last but does not fit beside it.

        To be asked once at the start of every cycle, if there is a `batch`.
        """
        batch, self.batch = self.batch, None
        if not (batch and batch.heap and batch.takes(pipeline, now)) or pod.nominated or cycle.fits(batch.last):
            return None
        batch.last = batch.heap.pop()
        if not cycle.fits(batch.last):
            return None
        self.batch = batch
        return np.array([batch.last])

    def select(self, pipeline: Pipeline, cycle: Cycle, rows: Ints, points: Ints | None, start: int, now: float) -> int:
        """`rows` and `points` are what a search from `start` found."""
        by_lot = self._release.ties_drawn_by_lot or cycle.unordered
        lot = self._random.random() if by_lot else 0
        if len(rows) == 1:
            return int(rows.item(0))
        tied = highest(totals := cycle.totals(rows, points))
        if by_lot:
            return int(rows.item(tied.item(int(lot * len(tied)))))
        first = int(((rows - start) % pipeline.everywhere.size).argmin()) if start else 0
        places = (tied - first) % len(rows) if first else tied
        row = int(rows.item(tied.item(_preorder(len(rows).bit_length())[places].argmin())))
        if self._release.batching and is_signable(pipeline):
            self.batch = _Batch(pipeline, now, row, _Heap(np.roll(totals, -first), np.roll(rows, -first)))
        return row


def is_signable(pipeline: Pipeline) -> bool:
    """Whether pods like this can be batched. Under default spreading, which is the default, none can."""
    profile, spec = pipeline.profile, pipeline.pod.spec
    if "PodTopologySpread" in profile.classes:
        args = profile.args["PodTopologySpread"]
        if args["defaultingType"] == "System" or args.get("defaultConstraints") or spec.topology_spread_constraints:
            return False
    if "InterPodAffinity" in profile.classes and pipeline.pod.terms:
        return False
    return profile.classes.keys() <= PLUGINS.keys()


@cache
def _preorder(levels: int) -> Ints:
    """For each place in a binary heap's array, its rank in a walk that takes a parent, its left side, then its right.

    Making a heap moves an entry up only past a lower one, and prefers the left child. So of the entries that tie for
    the top, the first in that walk ends there.
    """
    numbers = np.arange(1, 2**levels)
    depths = np.frexp(numbers)[1]
    ranks: Ints = (numbers << (levels - depths)) * levels + depths
    return ranks


class _Heap:
    """Go's container/heap over the scored nodes, less the one that was chosen. It is made on first use."""

    def __init__(self, totals: Ints, rows: Ints) -> None:
        self._scored = totals, rows
        self._entries: list[tuple[int, int]] | None = None

    def __bool__(self) -> bool:
        return self._entries != []

    def pop(self) -> int:
        if self._entries is None:
            self._entries = list(zip(*(each.tolist() for each in self._scored), strict=True))
            for place in reversed(range(len(self._entries) // 2)):
                _sink(self._entries, place)
            self.pop()
        entries = self._entries
        entries[0], entries[-1] = entries[-1], entries[0]
        _, row = entries.pop()
        _sink(entries, 0)
        return row


def _sink(entries: list[tuple[int, int]], place: int) -> None:
    while (child := 2 * place + 1) < len(entries):
        child += child + 1 < len(entries) and entries[child + 1][0] > entries[child][0]
        if entries[child][0] <= entries[place][0]:
            return
        entries[place], entries[child], place = entries[child], entries[place], child


class _Batch:
    def __init__(self, pipeline: Pipeline, begun: float, last: int, heap: _Heap) -> None:
        self._pod, self._table, self._begun = pipeline.pod, pipeline.everywhere.table, begun
        self.last, self.heap = last, heap

    def takes(self, pipeline: Pipeline, now: float) -> bool:
        pod = pipeline.pod
        alike = pod.spec is self._pod.spec and (pod.namespace, pod.labels) == (self._pod.namespace, self._pod.labels)
        return alike and pipeline.everywhere.table is self._table and now <= self._begun + BATCH_LIFE
