"""TaintToleration rejects nodes with an untolerated taint, and scores nodes lower for PreferNoSchedule taints."""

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

_MAX_SCORE: Ints = np.array(MAX_SCORE)


class _Taints:
    """The distinct taints of all nodes, numbered from 1.

    `columns[i]` has the number of each node's i-th taint, or 0.
    """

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
        # Taint numbers by (key, value), where "" matches any key and None any value.
        self._near: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for taint, number in numbers.items():
            for near in product((taint.key, ""), (taint.value, None)):
                self._near[near].append(number)

    def tolerated(self, tolerations: tuple[Toleration, ...]) -> Mask:
        """Return a mask, indexed by taint number, of the taints that these tolerations tolerate."""
        result = np.zeros_like(self.soft)
        result[0] = True
        for each in tolerations:
            for number in self._near.get((each.key, each.value if each.operator in ("", "Equal") else None), ()):
                result[number] |= tolerates([each], self.by_number[number])
        return result


def _taints_of(table: NodeTable) -> _Taints:
    return table.cached((_Taints, table.taints_version), lambda: _Taints(table))


class Untolerated(Struct, frozen=True):
    """The taints on each node that a pod does not tolerate."""

    barring: Ints  # the number of each node's first untolerated NoSchedule or NoExecute taint, or 0
    barred: Mask
    discouraging: Ints | None  # each node's count of untolerated PreferNoSchedule taints, or None if all are 0


def untolerated(table: NodeTable, tolerations: tuple[Toleration, ...]) -> Untolerated:
    def make() -> Untolerated:
        taints = _taints_of(table)
        others = ~taints.tolerated(tolerations)
        hard, soft = others & ~taints.soft, others & taints.soft
        barring = np.zeros(table.size, np.int64)
        for column in taints.columns[::-1]:
            barring = np.where(hard[column], column, barring)
        return Untolerated(barring, barring > 0, soft[taints.columns].sum(axis=0) if soft.any() else None)

    return table.cached(("untolerated", tolerations, table.taints_version), make)


class TaintToleration(Plugin, Filter, PreScore, Score):
    code = Code.UNRESOLVABLE
    reason = "node(s) had untolerated taint(s)"
    named_reason = "node(s) had untolerated taint {{{key}: {value}}}"  # in releases that name the taint
    unused_reason = "node(s) had taints that the pod didn't tolerate"  # a constant in kube-scheduler that no event uses
    events = Event.NODE_ADDED | Event.NODE_TAINT
    local = static = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        found = untolerated(handle.nodes, pod.spec.tolerations)
        self._barring, self._barred, self._discouraging = found.barring, found.barred, found.discouraging
        self.relative = self._discouraging is not None
        self._names_the_taint = handle.release.names_the_taint

    def filter(self, pod: Template, nodes: View) -> Iterator[tuple[Mask, Status]]:
        if not (self._names_the_taint and nodes.needs_reasons):
            yield nodes.of(self._barred), Status(self.code, (self.reason,))
            return
        barring, taints = nodes.of(self._barring), _taints_of(nodes.table).by_number
        for number in set(barring.tolist()) - {0}:
            reason = self.named_reason.format(key=taints[number].key, value=taints[number].value)
            yield barring == number, Status(self.code, (reason,))

    def causes(self, pod: Template, nodes: View) -> Causes:
        tainted: dict[tuple[str, str, str], tuple[Taint, list[int]]] = {}
        for row in nodes.rows.tolist():
            for taint in nodes.table.nodes[row].taints:
                tainted.setdefault((taint.key, taint.value, taint.effect), (taint, []))[1].append(row)
        for (key, value, effect), (taint, rows) in tainted.items():
            if barring_taint(pod.spec.tolerations, [taint]):
                near = [each for each in pod.spec.tolerations if each.key == key]
                found = "; ".join(f"the pod's toleration is for {key}={each.value}:{each.effect}" for each in near)
                facts = {"key": key, "value": value, "effect": effect}
                yield rows, Cause("taint", f"the pod does not tolerate the taint {taint}", found, facts=facts)

    def pre_score(self, pod: Template, nodes: View) -> None:
        """Do nothing. kube-scheduler selects the tolerations here, but `__init__` has already done so."""

    def score(self, pod: Template, nodes: View) -> Ints:
        if self._discouraging is None:
            return _MAX_SCORE
        return _MAX_SCORE - normalized(nodes.of(self._discouraging))
