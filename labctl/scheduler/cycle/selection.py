"""Chooses the highest-scoring feasible node, breaking ties as the Kubernetes release does."""

from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np

from labctl.kube.objects.pods import Pod
from labctl.kube.versions.releases import Release
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.cycle.schedule_one import Cycle, highest
from labctl.scheduler.framework.interface import Ints
from labctl.scheduler.plugins import PLUGINS

BATCH_LIFE = 0.5  # seconds for which OpportunisticBatching reuses one cycle's ranking


class Selector:
    """Chooses the node for a pod from the scored nodes.

    Up to 1.34, a tie is broken at random. Later releases take the top of a heap, so the order of the nodes decides.
    This class uses the order of a single filter thread. With parallelism above 1, the real order varies.
    """

    def __init__(self, release: Release, random: Random) -> None:
        self._release, self._random = release, random
        self.batch: _Batch | None = None

    def hint(self, pipeline: Pipeline, pod: Pod, cycle: Cycle, now: float) -> Ints | None:
        """Return the node that OpportunisticBatching gives the pod, or None if a full search is needed.

        A pod that is identical to the previous pod, and does not fit on that pod's node, gets the next node in the
        previous ranking. Call this once at the start of every cycle while `batch` is set.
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
        """Return the row of the winning node. `rows` and `points` are the result of `Cycle.search(start)`."""
        at_random = self._release.ties_drawn_by_lot or cycle.unordered
        draw = self._random.random() if at_random else 0
        if len(rows) == 1:
            return int(rows.item(0))
        tied = highest(totals := cycle.totals(rows, points))
        if at_random:
            return int(rows.item(tied.item(int(draw * len(tied)))))
        first = int(((rows - start) % pipeline.everywhere.size).argmin()) if start else 0
        places = (tied - first) % len(rows) if first else tied
        row = int(rows.item(tied.item(_preorder(len(rows).bit_length())[places].argmin())))
        if self._release.batching and is_signable(pipeline):
            self.batch = _Batch(pipeline, now, row, _Heap(np.roll(totals, -first), np.roll(rows, -first)))
        return row


def is_signable(pipeline: Pipeline) -> bool:
    """Whether OpportunisticBatching can batch this pod. With the default topology spreading, no pod can be batched."""
    profile, spec = pipeline.profile, pipeline.pod.spec
    if "PodTopologySpread" in profile.classes:
        args = profile.args["PodTopologySpread"]
        if args["defaultingType"] == "System" or args.get("defaultConstraints") or spec.topology_spread_constraints:
            return False
    if "DynamicResources" in profile.classes and spec.resource_claims:
        return False
    if "InterPodAffinity" in profile.classes and pipeline.pod.terms:
        return False
    return profile.classes.keys() <= PLUGINS.keys()


@cache
def _preorder(levels: int) -> Ints:
    """Return, for each index of a binary heap's array, its position in a pre-order traversal.

    Building a heap moves an entry up only past a lower one, and prefers the left child. So among the entries that tie
    for the highest score, the first in pre-order ends up at the top.
    """
    numbers = np.arange(1, 2**levels)
    depths = np.frexp(numbers)[1]
    ranks: Ints = (numbers << (levels - depths)) * levels + depths
    return ranks


class _ScoredNode(NamedTuple):
    total: int
    row: int


class _Heap:
    """The scored nodes other than the winner, popped in the same order as Go's container/heap. It is built lazily."""

    def __init__(self, totals: Ints, rows: Ints) -> None:
        self._scored = totals, rows
        self._entries: list[_ScoredNode] | None = None

    def __bool__(self) -> bool:
        return self._entries != []

    def pop(self) -> int:
        if self._entries is None:
            self._entries = list(map(_ScoredNode, *(each.tolist() for each in self._scored)))
            for place in reversed(range(len(self._entries) // 2)):
                _sink(self._entries, place)
            self.pop()
        entries = self._entries
        entries[0], entries[-1] = entries[-1], entries[0]
        _, row = entries.pop()
        _sink(entries, 0)
        return row


def _sink(entries: list[_ScoredNode], place: int) -> None:
    while (child := 2 * place + 1) < len(entries):
        child += child + 1 < len(entries) and entries[child + 1].total > entries[child].total
        if entries[child].total <= entries[place].total:
            return
        entries[place], entries[child], place = entries[child], entries[place], child


class _Batch:
    """The ranking from one cycle, which OpportunisticBatching reuses for identical pods.

    `last` is the row last chosen.
    """

    def __init__(self, pipeline: Pipeline, begun: float, last: int, heap: _Heap) -> None:
        self._pod, self._table, self._begun = pipeline.pod, pipeline.everywhere.table, begun
        self.last, self.heap = last, heap

    def takes(self, pipeline: Pipeline, now: float) -> bool:
        pod = pipeline.pod
        same = pod.spec is self._pod.spec and (pod.namespace, pod.labels) == (self._pod.namespace, self._pod.labels)
        return same and pipeline.everywhere.table is self._table and now <= self._begun + BATCH_LIFE
