"""Builds the Explanation of a pod by running a cycle over every node, without sampling and without changing state."""

from labctl.scheduler.cycle.schedule_one import Cycle, highest
from labctl.scheduler.framework.interface import Code, FilterError, Refusal
from labctl.scheduler.results import Explanation, Preemption, Rejection


def explain(cycle: Cycle, names: list[str]) -> Explanation:
    rejected = _rejections(cycle.exclusions() + cycle.filtered(), names)
    try:
        rows, _, local_points = cycle.search(0, everywhere=True)
    except FilterError as error:
        return Explanation(rejected=rejected, message=str(error))
    if not len(rows):
        message, _, result = cycle.fit_error(None)
        every = {node: sorted(victims) for node, victims in sorted(result.candidates.items())}
        preemption = (
            Preemption(result.node, sorted(result.victims), sorted(result.tied), every) if result.node else None
        )
        return Explanation(rejected=rejected, message=message, preemption=preemption)
    best = rows if len(rows) == 1 else rows[highest(cycle.totals(rows, local_points))]
    by_plugin = {plugin: scores.tolist() for plugin, scores in cycle.scores(rows).items()}
    places = sorted((names[row], place) for place, row in enumerate(rows.tolist()))
    return Explanation(
        feasible=[name for name, _ in places],
        best=sorted(names[row] for row in best.tolist()),
        scores={name: {plugin: scores[place] for plugin, scores in by_plugin.items()} for name, place in places},
        rejected=rejected,
    )


def _rejections(refusals: list[Refusal], names: list[str]) -> dict[str, Rejection]:
    by_node: dict[str, list[Refusal]] = {}
    for refusal in refusals:
        for row in refusal.nodes.nonzero()[0].tolist():
            by_node.setdefault(names[row], []).append(refusal)
    return {name: _merged(by_node[name]) for name in sorted(by_node)}


def _merged(refusals: list[Refusal]) -> Rejection:
    decisive = next((each for each in refusals if each.status.code is Code.UNRESOLVABLE), refusals[0])
    reasons = [reason for each in refusals for reason in each.status.reasons]
    return Rejection(decisive.plugin, decisive.status.code.value, reasons)
