"""Refuses nodes with a taint that the pod does not tolerate, and marks down those that only prefer it to stay away."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from msgspec import Struct

from labctl.kube.objects.types import Taint, Toleration, barring_taint, tolerates
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.framework.causes import Cause, Causes
from labctl.scheduler.framework.interface import (
    MAX_SCORE,
    Code,
    Event,
    Filter,
    Handle,
    Ints,
    Mask,
    Plugin,
    PreScore,
    Score,
    Status,
    Template,
    View,
    normalized,
)

_FULL_MARKS: Ints = np.array(MAX_SCORE)


class _Taints:
    """The distinct taints, numbered from 1. The first column has each node's first one, or 0, and so on."""

    def __init__(self, table: NodeTable) -> None:
        numbers: dict[Taint, int] = {}
        width = max((len(node.taints) for node in table.nodes), default=0)
        self.columns = np.zeros((width, table.size), np.int64)
        for row, node in enumerate(table.nodes):
            for place, each in enumerate(node.taints):
                taint = Taint(each.key, each.effect, each.value)
                self.columns[place, row] = numbers.setdefault(taint, len(numbers) + 1)
        self.by_number = {number: taint for taint, number in numbers.items()}
        self.soft = np.array([False, *(taint.effect == "PreferNoSchedule" for taint in numbers)])
        self._near: dict[tuple[str, str | None], list[int]] = defaultdict(list)  # by key, with a value or with any
        for taint, number in numbers.items():
            for near in product((taint.key, ""), (taint.value, None)):
                self._near[near].append(number)

    def tolerated(self, tolerations: tuple[Toleration, ...]) -> Mask:
        """By number."""
        result = np.zeros_like(self.soft)
        result[0] = True
        for each in tolerations:
            for number in self._near.get((each.key, each.value if each.operator in ("", "Equal") else None), ()):
                result[number] |= tolerates([each], self.by_number[number])
        return result


class Untolerated(Struct, frozen=True):
    barring: Ints  # the number of each node's first such taint, or 0
    barred: Mask
    discouraging: Ints | None  # how many PreferNoSchedule taints each node has, or None if no node has any


def untolerated(table: NodeTable, tolerations: tuple[Toleration, ...]) -> Untolerated:
    def make() -> Untolerated:
        taints = table.lasting(_Taints)
        others = ~taints.tolerated(tolerations)
        hard, soft = others & ~taints.soft, others & taints.soft
        barring = np.zeros(table.size, np.int64)
        for column in taints.columns[::-1]:
            barring = np.where(hard[column], column, barring)
        return Untolerated(barring, barring > 0, soft[taints.columns].sum(axis=0) if soft.any() else None)

    return table.cached(("untolerated", tolerations), make)


class TaintToleration(Plugin, Filter, PreScore, Score):
    code = Code.UNRESOLVABLE
    reason = "node(s) had untolerated taint(s)"
    named_reason = "node(s) had untolerated taint {{{key}: {value}}}"  # where the release names the taint
    unused_reason = "node(s) had taints that the pod didn't tolerate"  # upstream's constant, which no event shows
    events = Event.NODE_ADDED | Event.NODE_TAINT
    local = static = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        found = untolerated(handle.nodes, pod.spec.tolerations)
        self._barring, self._barred, self._discouraging = found.barring, found.barred, found.discouraging
        self.relative = self._discouraging is not None
        self._names_the_taint = handle.release.names_the_taint

    def filter(self, pod: Template, nodes: View) -> Iterator[tuple[Mask, Status]]:
        if not (self._names_the_taint and nodes.worded):
            yield nodes.of(self._barred), Status(self.code, (self.reason,))
            return
        barring, taints = nodes.of(self._barring), nodes.table.lasting(_Taints).by_number
        for number in set(barring.tolist()) - {0}:
            reason = self.named_reason.format(key=taints[number].key, value=taints[number].value)
            yield barring == number, Status(self.code, (reason,))

    def causes(self, pod: Template, nodes: View) -> Causes:
        bearers: dict[tuple[str, str, str], tuple[Taint, list[int]]] = {}
        for row in nodes.rows.tolist():
            for taint in nodes.table.nodes[row].taints:
                bearers.setdefault((taint.key, taint.value, taint.effect), (taint, []))[1].append(row)
        for (key, value, effect), (taint, rows) in bearers.items():
            if barring_taint(pod.spec.tolerations, [taint]):
                near = [each for each in pod.spec.tolerations if each.key == key]
                found = "; ".join(f"its toleration is for {key}={each.value}:{each.effect}" for each in near)
                facts = {"key": key, "value": value, "effect": effect}
                yield rows, Cause("taint", f"the pod does not tolerate the taint {taint}", found, facts=facts)

    def pre_score(self, pod: Template, nodes: View) -> None:
        """Upstream picks out the tolerations here, which `__init__` has done."""

    def score(self, pod: Template, nodes: View) -> Ints:
        if self._discouraging is None:
            return _FULL_MARKS
        return _FULL_MARKS - normalized(nodes.of(self._discouraging))
