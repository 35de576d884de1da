"""One pod's scheduling cycle: PreFilter, the search for feasible nodes, scoring, and PostFilter if there are none."""

from collections.abc import Collection
from random import Random
from typing import NamedTuple

import numpy as np

from labctl.kube.objects.pods import Pod
from labctl.kube.versions.releases import Release
from labctl.scheduler.cache.view import PassFailView
from labctl.scheduler.cycle.cached_results import refusing, summed, window
from labctl.scheduler.cycle.enabled_plugins import Names
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.effects import PatchObject
from labctl.scheduler.framework.interface import (
    SKIP,
    Code,
    Failure,
    FilterError,
    Ints,
    Mask,
    PostFilterResult,
    Refusal,
    Status,
    View,
    unresolvable,
)
from labctl.scheduler.framework.refusals import filter_error, none_available, reasons, refused, reported, within

NO_NODES = "no nodes available to schedule pods"

Nominees = Ints | None
"""For each node row, the template numbers of the pods nominated to it that have at least the current pod's priority."""

_NO_ROWS = np.empty(0, np.int64)


class FitError(NamedTuple):
    """The result of a cycle that found no feasible node."""

    message: str
    plugins: frozenset[str]  # the plugins that rejected the pod, whose events will requeue it
    result: PostFilterResult


class _PreFilterRejection(NamedTuple):
    plugin: str
    status: Status


def highest(totals: Ints) -> Ints:
    """Return the indices of the totals that tie for the highest."""
    places: Ints = (totals == totals[totals.argmax(), ...]).nonzero()[0]
    return places


class Cycle:
    """One attempt to find a node for one pod. Creating it runs the PreFilter plugins."""

    __slots__ = ("_error", "_halt", "_named", "_nominees", "_pipeline", "_pod", "_release", "_scope", "_table")

    def __init__(self, pipeline: Pipeline, pod: Pod, nominees: Nominees, release: Release) -> None:
        self._pipeline, self._pod, self._nominees, self._release = pipeline, pod, nominees, release
        self._table = pipeline.everywhere.table
        self._named: dict[str, Collection[str]] = {}  # the node names to which each PreFilter plugin limits the search
        self._scope: set[str] | None = None  # the intersection of those sets of names
        self._halt: _PreFilterRejection | None = None
        self._error: str | None = None if self._table.size > len(self._table.lost) else NO_NODES
        if pipeline.stages.users:
            pipeline.set_pod(pod)
        if pipeline.stages.pre_filters:
            self._pre_filter()

    def _pre_filter(self) -> None:
        pipeline = self._pipeline
        for name in pipeline.stages.pre_filters:
            status = pipeline.plugins[name].pre_filter(pipeline.pod, pipeline.everywhere)
            if status is None or status is SKIP:
                continue
            if isinstance(status, Status):
                self._halt = _PreFilterRejection(name, status)
                return
            self._named[name] = status
            self._scope = set(status) if self._scope is None else self._scope.intersection(status)
            if not self._scope:
                names = " ".join(sorted(self._named))
                whom = f"plugin {names}" if len(self._named) == 1 else f"plugin(s) [{names}] simultaneously"
                code = Code.UNRESOLVABLE if self._release.excluded_nodes_are_hopeless else Code.UNSCHEDULABLE
                self._halt = _PreFilterRejection(name, Status(code, (f"node(s) didn't satisfy {whom}",)))
                return
        if self._scope and not self._release.tolerates_missing_named_node and not self._error:
            for missing in sorted(name for name in self._scope if name not in self._table.rows)[:1]:
                self._error = f'nodeinfo not found for node name "{missing}"'

    def refusals(self, nodes: View) -> list[Refusal]:
        """Run the filters on these nodes.

        A node must pass both with its nominated pods and without them, since they may never be bound to it.
        """
        plain = self._filter(nodes)
        if self._nominees is None:
            return plain
        first = self._filter(nodes.with_pods(self._nominees))
        passed = ~refused(first, nodes.size)
        return first + within(plain, passed)

    def _filter(self, nodes: View) -> list[Refusal]:
        pod, plugins, names = self._pipeline.pod, self._pipeline.plugins, self._pipeline.stages.filters
        return [Refusal(name, *found) for name in names for found in plugins[name].filter(pod, nodes)]

    def _fitting(self, rows: Ints) -> Ints:
        return rows[~refused(self.refusals(View(self._table, rows)), len(rows))] if len(rows) else rows

    def _rows(self, names: Collection[str]) -> Ints:
        return np.array(sorted(self._table.rows[name] for name in names if name in self._table.rows), np.int64)

    def search(self, start: int, *, everywhere: bool = False) -> tuple[Ints, int, Ints | None]:
        """Return the feasible rows found, the number of nodes evaluated, and the rows' cached scores if available.

        The search begins at row `start`. With `everywhere`, it ignores percentageOfNodesToScore.
        """
        found = self._search(start, everywhere)
        for name in self._pipeline.stages.pre_filters:
            if self._pipeline.plugins[name].has_errors:
                self._raise_first_error(start, *found[:2])
        return found

    def _raise_first_error(self, start: int, rows: Ints, evaluated: int) -> None:
        """Raise FilterError if a filter returns an error for one of the nodes that the search evaluated."""
        size, nominated = self._table.size, self._table.rows.get(self._pod.nominated)
        order = ((np.arange(size) + start) % size)[: size if self._scope is not None else evaluated].tolist()
        if nominated is not None:
            order = [] if rows.tolist() == [nominated] else [nominated, *order]
        errors = [each for each in within(self.filtered(), self._table.remaining()) if each.status.code is Code.ERROR]
        for row in order if errors else ():
            for each in errors:
                if each.nodes[row]:
                    raise FilterError(filter_error(each))

    def _search(self, start: int, everywhere: bool) -> tuple[Ints, int, Ints | None]:
        if self._halt or self._error:
            return _NO_ROWS, 0, None
        if self._pod.nominated and len(nominated := self._fitting(self._rows([self._pod.nominated]))):
            return nominated, 1, None
        pipeline, size = self._pipeline, self._table.size
        if self._scope is not None:
            scope = self._rows(self._scope)
            wanted = size if everywhere else pipeline.nodes_to_find(len(scope))
            rows, length = window(self._fitting(scope), start, wanted, size)
            return rows, int(np.count_nonzero((scope - start) % size < length)), None

        cached, wanted = pipeline.cached, size if everywhere else pipeline.wanted
        if not cached.is_worth_using(wanted):
            feasible = (~self._refusing(pipeline.stages.filters)).nonzero()[0]
            return *window(feasible, start, wanted, size), None
        fresh = pipeline.stages.fresh_filters
        barred = self._refusing(fresh) if fresh or self._nominees is not None else None
        cached.follow()
        while True:
            feasible = cached.feasible if barred is None else np.greater(cached.passes, barred).nonzero()[0]
            rows, length = window(feasible, start, wanted, size)
            if not cached.changed_within(start, length):
                return rows, length, cached.points[rows]
            cached.catch_up()

    def _refusing(self, filters: Names) -> Mask:
        """Return the mask of all nodes that these filters reject. Nodes with nominated pods must pass every filter."""
        barred = refusing(self._pipeline.plugins, filters, self._pipeline.pod, PassFailView(self._table))
        if self._nominees is not None:
            nominated, barred = np.flatnonzero(self._nominees.any(axis=1)), barred.copy()
            barred[nominated] = True
            barred[self._fitting(nominated)] = False
        return barred

    def fits(self, row: int) -> bool:
        return not (self._halt or self._error) and len(self._fitting(np.array([row]))) == 1

    @property
    def unordered(self) -> bool:
        """Whether PreFilter named the nodes to search, which kube-scheduler then visits in a Go map's random order."""
        return self._scope is not None

    def totals(self, rows: Ints, local_points: Ints | None) -> Ints:
        """Return total scores for ranking these rows. A score that is equal on all nodes may be left out of them."""
        plugins, stages, pod = self._pipeline.plugins, self._pipeline.stages, self._pipeline.pod
        if local_points is None:
            total = summed(plugins, stages.scores, pod, View(self._table, rows))
            return total if total.ndim else np.zeros(len(rows), np.int64)
        if stages.fresh_scores:
            return summed(plugins, stages.fresh_scores, pod, View(self._table, rows), local_points)
        return local_points

    def scores(self, rows: Ints) -> dict[str, Ints]:
        """Return each Score plugin's weighted scores for these rows."""
        pipeline, nodes = self._pipeline, View(self._table, rows)
        return {
            name: pipeline.plugins[name].score(pipeline.pod, nodes) * np.full(len(rows), pipeline.profile.weights[name])
            for name, _ in pipeline.stages.scores
        }

    def exclusions(self) -> list[Refusal]:
        """Return refusals for the nodes that PreFilter ruled out, each attributed to the first plugin that did so."""
        size, found = self._table.size, []
        for plugin, names in self._named.items():
            outside = np.ones(size, np.bool_)
            # The nominated node is filtered first, even if PreFilter did not name it.
            outside[self._rows(names if self._halt else [*names, self._pod.nominated])] = False
            found.append(Refusal(plugin, outside, unresolvable(f"node(s) didn't satisfy plugin(s) [{plugin}]")))
        if self._halt:
            found.append(Refusal(self._halt.plugin, np.ones(size, np.bool_), self._halt.status))
        return reported(found, size, first_only=True) if found else []

    def filtered(self) -> list[Refusal]:
        """Return the Filter plugins' refusals, for the nodes that PreFilter did not rule out."""
        if self._halt or self._error:
            return []
        size, found = self._table.size, self.refusals(self._pipeline.everywhere)
        if self._scope is not None:
            found = within(found, ~refused(self.exclusions(), size))
        return reported(found, size, first_only=self._release.first_refusal_ends_filtering)

    def fit_error(self, random: Random | None) -> FitError:
        """Run PostFilter and build the FailedScheduling message. Call this after `search` has found no node."""
        if self._error:
            return FitError(self._error, frozenset(), PostFilterResult(node=""))
        size, filtered, excluded = self._table.size, self.filtered(), self.exclusions()
        hopeless = refused((each for each in filtered if each.status.code is Code.UNRESOLVABLE), size)
        if self._table.lost:
            there = self._table.remaining()
            filtered, excluded, hopeless = within(filtered, there), within(excluded, there), hopeless | ~there
        refused_outright = self._halt and self._scope != set()  # as opposed to PreFilter naming no nodes
        if refused_outright or self._release.excluded_nodes_are_hopeless:
            hopeless |= refused(excluded, size)
        order = self._pipeline.profile.pre_filter_order
        unreached = order[order.index(self._halt.plugin) + 1 :] if self._halt else []
        result = self._post_filter(Failure(self._pod, hopeless, self.refusals, unreached, random, filtered))
        message = f"{self._why_not(filtered, excluded)} {result.message}".rstrip()
        return FitError(message, frozenset(each.plugin for each in filtered + excluded).union(self._named), result)

    def _why_not(self, filtered: list[Refusal], excluded: list[Refusal]) -> str:
        size, counts = self._table.size - len(self._table.lost), reasons(filtered)
        if self._halt and self._release.pre_filter_message_stands_alone:
            return f"{none_available(size, {})} {', '.join(self._halt.status.reasons)}."
        if self._halt:
            return none_available(size, dict.fromkeys(self._halt.status.reasons, size))
        if self._release.names_excluded_nodes:
            # Kube-scheduler builds this reason after it has tried the nominated node, so it also lists the plugins that
            # rejected that node.
            nominated = self._rows([self._pod.nominated])
            blamed = sorted({*self._named, *(each.plugin for each in filtered if each.nodes[nominated].any())})
            counts[f"node(s) didn't satisfy plugin(s) [{' '.join(blamed)}]"] = reasons(excluded).total()
        return none_available(size, counts)

    def _post_filter(self, failure: Failure) -> PostFilterResult:
        results: list[PostFilterResult] = []
        patches: tuple[PatchObject, ...] = ()
        for name in self._pipeline.stages.post_filters:
            result: PostFilterResult = self._pipeline.plugins[name].post_filter(failure)
            patches += result.patches
            if result.node or result.final:
                return result._replace(patches=patches)
            results.append(result)
        withdrawn = any(result.node == "" for result in results)
        message = ", ".join(result.message for result in results if result.message)
        return PostFilterResult(message, "" if withdrawn else None, patches=patches)
