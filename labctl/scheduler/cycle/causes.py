"""Collects the causes of rejection for `explain` from every filter, not only from the first that rejects a node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from labctl.common.errors import NotModelled
from labctl.kube.objects.pods import Pod
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.framework.causes import Cause, Causes, HasCauses, named, references
from labctl.scheduler.framework.interface import SKIP, Ints, Mask, Status, View, unresolvable


def causes(pipeline: Pipeline, pod: Pod, nominated: Iterable[Pod], numbers: Ints | None) -> dict[str, list[Cause]]:
    """Return, by node name, the rules that keep the pod off each node.

    Of the `nominated` pods, those with at least this pod's priority count as running on their nodes. `numbers` has
    their template numbers, as `Nominator.ahead_of` returns them.
    """
    table = pipeline.everywhere.table
    pipeline.set_pod(pod)
    found = _by_row(pipeline, pipeline.everywhere)
    kept: dict[int, list[Pod]] = defaultdict(list)
    for other in nominated:
        if other.key != pod.key and other.template.priority >= pod.template.priority and other.nominated in table.rows:
            kept[table.rows[other.nominated]].append(other)
    if numbers is not None:
        with_nominees = pipeline.everywhere.with_pods(numbers)
        for row, with_them in _by_row(pipeline, with_nominees).items():
            if row in kept and with_them != found[row]:
                rules = {cause.rule for cause in with_them}
                found[row] = [cause for cause in found[row] if cause.rule not in rules] + [
                    cause if cause in found[row] else _counting(cause, kept[row]) for cause in with_them
                ]
    return {table.names[row]: each for row, each in found.items()}


def _counting(cause: Cause, nominees: list[Pod]) -> Cause:
    found = f"{cause.found}, counting {named(nominees)}, nominated to the node"
    return replace(cause, found=found, objects=cause.objects + references(nominees))


def _by_row(pipeline: Pipeline, nodes: View) -> dict[int, list[Cause]]:
    """Return the causes by node row. `nodes` must contain all the table's nodes."""
    found: dict[int, list[Cause]] = defaultdict(list)
    for name in dict.fromkeys(pipeline.stages.filters + pipeline.stages.pre_filters):
        with suppress(NotModelled):  # the real cycle never reaches this filter, or it would have raised already
            for rows, cause in _of_plugin(pipeline, name, nodes):
                credited = replace(cause, plugin=name)
                for row in rows:
                    found[row].append(credited)
    return found


def _of_plugin(pipeline: Pipeline, name: str, nodes: View) -> Causes:
    """Yield one plugin's causes. If it has no `causes` method, as with users' plugins, yield its reasons instead."""
    refusals = [(mask, status) for mask, status in _refusals(pipeline, name, nodes) if mask.any()]
    if not refusals:
        return
    refused = nodes.nothing()
    for mask, _ in refusals:
        refused |= mask
    unexplained = refused.copy()
    if isinstance(plugin := pipeline.plugins[name], HasCauses):
        is_refused, is_unexplained = refused.data, unexplained.data
        for rows, cause in plugin.causes(pipeline.pod, nodes if nodes.hypothetical else _only(nodes, refused)):
            rows = [row for row in rows if is_refused[row]]
            for row in rows:
                is_unexplained[row] = False
            yield rows, cause
    for mask, status in refusals:
        if status.reasons:
            yield (mask & unexplained).nonzero()[0].tolist(), Cause("other", ", ".join(status.reasons))


def _only(nodes: View, chosen: Mask) -> View:
    return View(nodes.table, chosen.nonzero()[0])


def _refusals(pipeline: Pipeline, name: str, nodes: View) -> Iterator[tuple[Mask, Status]]:
    plugin, stages = pipeline.plugins[name], pipeline.stages
    verdict = plugin.pre_filter(pipeline.pod, pipeline.everywhere) if name in stages.pre_filters else None
    if isinstance(verdict, Status) and verdict is not SKIP:
        yield ~nodes.nothing(), verdict
        return
    if name in stages.filters:
        yield from plugin.filter(pipeline.pod, nodes)
    if verdict is not None and not isinstance(verdict, Status):
        outside = ~nodes.nothing()
        outside[[nodes.table.rows[node] for node in verdict if node in nodes.table.rows]] = False
        yield outside, unresolvable(f"node(s) didn't satisfy plugin(s) [{name}]")
