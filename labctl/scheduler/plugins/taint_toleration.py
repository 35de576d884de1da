"""Refuses nodes with a taint that the pod does not tolerate, and marks down those that only prefer it to stay away."""

from typing import NamedTuple

import numpy as np

from labctl.kube.objects.types import Taint, Toleration, barring_taint, tolerates
from labctl.scheduler.cache.table import Table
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


class Untolerated(NamedTuple):
    barring: dict[tuple[str, str], Mask]  # by the key and value of each node's first such taint
    barred: Mask
    discouraging: Ints | None  # how many PreferNoSchedule taints each node has, or None if no node has any


def untolerated(table: Table, tolerations: tuple[Toleration, ...]) -> Untolerated:
    def nodes_by_taints() -> dict[tuple[Taint, ...], Ints]:
        rows: dict[tuple[Taint, ...], list[int]] = {}
        for row, node in enumerate(table.nodes):
            if node.taints:
                rows.setdefault(node.taints, []).append(row)
        return {taints: np.array(found) for taints, found in rows.items()}

    def make() -> Untolerated:
        barring: dict[tuple[str, str], Mask] = {}
        barred, discouraging = np.zeros(table.size, np.bool_), np.zeros(table.size, np.int64)
        for taints, rows in table.cached("taints", nodes_by_taints).items():
            if taint := barring_taint(tolerations, taints):
                barring.setdefault((taint.key, taint.value), np.zeros_like(barred))[rows] = barred[rows] = True
            discouraging[rows] = sum(t.effect == "PreferNoSchedule" and not tolerates(tolerations, t) for t in taints)
        return Untolerated(barring, barred, discouraging if discouraging.any() else None)

    return table.cached(("untolerated", tolerations), make)


class TaintToleration(Plugin, Filter, PreScore, Score):
    code = Code.UNRESOLVABLE
    reason = "node(s) had untolerated taint(s)"
    named_reason = "node(s) had untolerated taint {{{key}: {value}}}"  # where the release names the taint
    unused_reason = "node(s) had taints that the pod didn't tolerate"  # upstream's constant, which no event shows
    events = Event.NODE_ADDED | Event.NODE_TAINT
    local = True

    def __init__(self, pod: Template, handle: Handle) -> None:
        barring, barred, self._discouraging = untolerated(handle.nodes, pod.spec.tolerations)
        self.relative = self._discouraging is not None
        if handle.release.names_the_taint:
            barred_for = {
                self.named_reason.format(key=key, value=value): mask for (key, value), mask in barring.items()
            }
        else:
            barred_for = {self.reason: barred} if barring else {}
        self._refusals = [(mask, Status(self.code, (reason,))) for reason, mask in barred_for.items()]

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        return [(nodes.of(mask), status) for mask, status in self._refusals]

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
            return nodes.table.cached("full marks", lambda: np.full(nodes.table.size, MAX_SCORE))[nodes.index]
        return MAX_SCORE - normalized(nodes.of(self._discouraging))
