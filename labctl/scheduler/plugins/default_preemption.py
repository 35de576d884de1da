"""DefaultPreemption finds the node on which evicting lower-priority pods lets the pod fit at the least cost."""

from random import Random
from typing import NamedTuple

import numpy as np

from labctl.scheduler.cache.pdb_index import BUDGET, PdbIndex
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import NodeTable
from labctl.scheduler.cache.victim_order import NO_POD, VictimOrder
from labctl.scheduler.cache.view import WhatIf
from labctl.scheduler.framework.interface import (
    Code,
    Failure,
    Handle,
    Ints,
    Mask,
    Plugin,
    PostFilter,
    PostFilterResult,
    Template,
)
from labctl.scheduler.framework.refusals import filter_error, none_available, reasons, refused, reported

# The start of each plugin's error when preemption removes a pod although the plugin's PreFilter never ran.
NO_STATE = {"VolumeRestrictions": "cannot read", "PodTopologySpread": "reading", "InterPodAffinity": "error reading"}
# An internal argument, which no config file can set: only pods with these schedulerNames may be evicted.
ONLY_PODS_OF = "onlyPodsOf"


class Candidates(NamedTuple):
    """Nodes on which preemption would work. The masks have a row per node, with its pods least important first."""

    rows: Ints
    victims: Mask
    breaking: Mask  # the victims whose eviction violates a PodDisruptionBudget

    def only(self, lines: Ints) -> "Candidates":
        return Candidates(self.rows[lines], self.victims[lines], self.breaking[lines])


def _earlier_equals(values: Ints) -> Ints:
    """Return, for each element, the number of earlier elements that equal it."""
    order = values.argsort(kind="stable")
    ordered, counts = values[order], np.empty_like(values)
    counts[order] = np.arange(len(values)) - ordered.searchsorted(ordered)
    return counts


def _failed(errors: set[str]) -> PostFilterResult:
    """Return the result of a preemption that met these errors, which kube-scheduler lists in no fixed order."""
    listed = ", ".join(sorted(errors))
    return PostFilterResult(f"preemption: {listed if len(errors) == 1 else f'[{listed}]'}", final=True)


def without_lower_priority(table: NodeTable, rows: Ints, priority: int) -> WhatIf:
    """Return a view of these nodes with all pods below this priority removed."""
    ranking = table.lasting(VictimOrder)
    ranking.update(rows)
    lower = ranking.priorities.take(rows, axis=0) < priority
    width = np.count_nonzero(lower.any(axis=0))
    numbers, lower = ranking.numbers.take(rows, axis=0)[:, :width], lower[:, :width]
    return WhatIf(table, rows, numbers * lower, -lower.astype(np.int64))


class DefaultPreemption(Plugin, PostFilter):
    never_reason = "not eligible due to preemptionPolicy=Never."
    waiting_reason = "not eligible due to a terminating pod on the nominated node."
    hopeless_reason = "Preemption is not helpful for scheduling"
    no_victims_reason = "No preemption victims found for incoming pod"

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._priority, self._handle, self._table = pod.priority, handle, handle.nodes
        self._only: frozenset[str] | None = handle.args.get(ONLY_PODS_OF)

    def post_filter(self, failure: Failure) -> PostFilterResult:
        if failure.pod.template.spec.preemption_policy == "Never":
            return PostFilterResult(f"preemption: {self.never_reason}")
        if self._still_waiting(failure):
            return PostFilterResult(f"preemption: {self.waiting_reason}")
        size = self._table.size - len(self._table.lost)
        potential = (~failure.hopeless).nonzero()[0]
        if failure.random and len(potential):
            offset = failure.random.randrange(len(potential))
            potential = np.concatenate((potential[offset:], potential[:offset]))
        rows = self._with_victims(potential)
        counts = {self.hopeless_reason: size - len(potential), self.no_victims_reason: len(potential) - len(rows)}
        if len(rows) and (stateless := next((name for name in failure.unreached if name in NO_STATE), None)):
            cause = f'{NO_STATE[stateless]} "PreFilter{stateless}" from cycleState: not found'
            return PostFilterResult(
                f'preemption: running RemovePod on PreFilter plugin "{stateless}": {cause}', final=True
            )
        if len(rows):
            refusals = failure.refusals(self._emptied(rows))
            viable = rows[~refused(refusals, len(rows))]
            if len(viable):
                enough = self._enough(len(potential)) if failure.random else len(viable)
                return self._choose(self._candidates(failure, viable, enough), failure.random)
            refusals = reported(refusals, len(rows), first_only=self._handle.release.first_refusal_ends_filtering)
            if errors := {filter_error(each) for each in refusals if each.status.code is Code.ERROR}:
                return _failed(errors)
            counts |= reasons(refusals)
        return PostFilterResult(f"preemption: {none_available(size, counts)}", node="")

    def _can_evict(self, other: Template) -> bool:
        return other.priority < self._priority and (self._only is None or other.spec.scheduler_name in self._only)

    def _evictable(self) -> Tally:
        table = self._table
        return table.cached(("below", self._priority, self._only), lambda: Tally(table, table.changes, self._can_evict))

    def _with_victims(self, rows: Ints) -> Ints:
        """Return those of the rows whose nodes have at least one pod that could be evicted."""
        if self._table.lowest_priority >= self._priority:
            return rows[:0]
        if self._only is not None:
            return rows[self._evictable().totals()[rows] > 0]
        ranking = self._ranking()
        ranking.update(rows)
        return rows[ranking.lowest[rows] < self._priority]

    def _still_waiting(self, failure: Failure) -> bool:
        """Whether the pod's nominated node still has terminating victims, in which case it must not preempt again."""
        row = self._table.rows.get(failure.pod.nominated)
        if row is None or failure.hopeless[row]:
            return False
        strict = self._handle.release.waits_only_for_preempted
        others = self._table.pods[row].values()
        return any(self._can_evict(p.template) and (p.preempted if strict else p.template.terminating) for p in others)

    def _enough(self, nodes: int) -> int:
        """Return the number of candidate nodes at which the search stops."""
        args = self._handle.args
        return int(max(nodes * args["minCandidateNodesPercentage"] // 100, args["minCandidateNodesAbsolute"], 1))

    def _ranking(self) -> VictimOrder:
        return self._table.lasting(VictimOrder)

    def _emptied(self, rows: Ints) -> WhatIf:
        """Return a view of these nodes with all the pods removed that could be evicted."""
        nodes = without_lower_priority(self._table, rows, self._priority)
        if self._only is None:
            return nodes
        evictable = self._evictable().weights(nodes.numbers) > 0
        return WhatIf(self._table, rows, nodes.numbers * evictable, nodes.signs * evictable)

    def _candidates(self, failure: Failure, viable: Ints, enough: int) -> Candidates:
        """Find the victims on `enough` nodes, and search further only if all of those violate a PodDisruptionBudget."""
        found = self._victims(failure, viable[:enough])
        if len(viable) <= enough or not found.breaking.any(axis=1).all():
            return found
        further = self._victims(failure, viable[enough:])
        harmless = np.flatnonzero(~further.breaking.any(axis=1))
        # Kube-scheduler keeps no further candidates that violate a budget, and the first that violates none wins.
        return further.only(harmless[:1]) if len(harmless) else found

    def _choose(self, candidates: Candidates, random: Random | None) -> PostFilterResult:
        names, needed = self._table.names, candidates.victims.any(axis=1)
        if not needed.any():
            return _failed({f'expected at least one victim pod on node "{names[row]}"' for row in candidates.rows})
        candidates = candidates.only(np.flatnonzero(needed))
        rows, victims, _ = self._cheapest(candidates)
        tied = [names[row] for row in rows.tolist()]
        pick = random.randrange(len(tied)) if random else tied.index(min(tied))
        every = () if random else zip(candidates.rows.tolist(), candidates.victims, strict=True)
        evicted = self._keys(rows[pick], victims[pick])
        found = f"found a potential placement for pod on node {tied[pick]}, preempting {len(evicted)} victims"
        return PostFilterResult(
            f"preemption: {found}" if self._handle.release.preemption_names_its_node else "",
            node=tied[pick],
            victims=evicted,
            tied=tuple(tied),
            candidates={names[row]: self._keys(row, its) for row, its in every},
        )

    def _keys(self, row: int, victims: Mask) -> tuple[str, ...]:
        pods = self._ranking().pods[row]
        return tuple(pods[place].key for place in victims.nonzero()[0][::-1].tolist())

    def _victims(self, failure: Failure, rows: Ints) -> Candidates:
        """Choose the victims on each node: remove all lower-priority pods, then put back each one that still fits.

        Pods whose eviction would violate a PodDisruptionBudget are put back first. Within each group, the more
        important pods are put back first.
        """
        nodes = self._emptied(rows)
        evicted = nodes.signs < 0
        protected = self._protected(nodes, evicted)
        for turn in (protected, evicted & ~protected):
            for place in np.flatnonzero(turn.any(axis=0))[::-1].tolist():
                tried = turn[:, place]
                nodes.signs[:, place] += tried
                nodes.signs[:, place] -= tried & refused(failure.refusals(nodes), nodes.size)
        victims = nodes.signs < 0
        return Candidates(rows, victims, victims & protected)

    def _protected(self, nodes: WhatIf, evicted: Mask) -> Mask:
        """Return the pods whose eviction would violate a budget, if the more important pods on the node went first."""
        cluster, table = self._handle.cluster, self._table
        protected = np.zeros_like(evicted)
        if not cluster.objects[BUDGET]:
            return protected
        pdbs = table.cached((PdbIndex, cluster.version(BUDGET)), lambda: PdbIndex(table, cluster))
        # There is one entry for each pod and budget that selects it, ordered by node and then by falling importance.
        over = pdbs.of((nodes.numbers * evicted)[:, ::-1])
        lines, places, _ = found = over.nonzero()
        budgets, places = over[found], evicted.shape[1] - 1 - places
        drawing = np.ones(len(budgets), np.bool_)
        for entry in pdbs.counts_some_already[budgets].nonzero()[0].tolist():
            pod = self._ranking().pods[nodes.rows[lines[entry]]][places[entry]]
            drawing[entry] = pod.key.partition("/")[2] not in pdbs.already_counted[budgets[entry]]
        lines, places, budgets = lines[drawing], places[drawing], budgets[drawing]
        overdrawn = _earlier_equals(lines * len(pdbs.already_counted) + budgets) >= pdbs.allowed(budgets)
        protected[lines[overdrawn], places[overdrawn]] = True
        return protected

    def _cheapest(self, candidates: Candidates) -> Candidates:
        """Return the candidates that tie for best under kube-scheduler's criteria, applied in order.

        They are: the fewest budget violations, the lowest top victim priority, the lowest sum of priorities, the fewest
        victims, and the latest start time.
        """
        rows, victims, breaking = candidates
        ranking, width = self._ranking(), victims.shape[1]
        priorities, started = ranking.priorities[rows, :width], ranking.started[rows, :width]
        highest = np.where(victims, priorities, -NO_POD).max(axis=1)
        first = highest
        if not self._handle.release.victims_sorted_by_priority:
            first = np.where(breaking.any(axis=1), np.where(breaking, priorities, -NO_POD).max(axis=1), highest)
        oldest_of_highest = np.where(victims & (priorities == highest[:, None]), started, np.inf).min(axis=1)
        costs = (
            breaking.sum(axis=1),
            first,
            ((priorities + NO_POD) * victims).sum(axis=1),
            victims.sum(axis=1),
            -oldest_of_highest,
        )
        tied = np.arange(len(rows))
        for cost in costs:
            among = cost[tied]
            tied = tied[among == among[among.argmin()]]
        return candidates.only(tied)
