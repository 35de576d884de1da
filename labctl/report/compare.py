"""Two configs side by side, and whether ties explain what differs."""

from collections import Counter
from collections.abc import Mapping

from rich.console import Console, RenderableType

from labctl.analysis.chance import FEWEST_TRIALS
from labctl.analysis.compare import Comparison, Spread
from labctl.analysis.simulate import by_zone
from labctl.kube.cluster import Cluster
from labctl.report.bars import bars
from labctl.report.console import table
from labctl.report.wording import counted

TOTALS = {
    "pods placed": "placed",
    "pods Pending": "pending",
    "pods evicted": "evicted",
    "nodes in use": "nodes_in_use",
    "most on one node": "most_on_one_node",
}


def show(out: Console, result: Comparison, cluster: Cluster, now: Counter[str]) -> None:
    """`now` counts, by node, the running pods that were placed again."""
    sides = result.configs
    size = f"{counted(result.pods, 'pod')} on {counted(len(cluster.nodes), 'node')}"
    out.print(f"{size}, {counted(result.trials, 'trial')} of each config.", style="bold")
    out.print("Counts are the first trial's. Ranges are over all trials.", style="dim")
    out.print("", _bars("node", {side.name: side.nodes for side in sides}, now))
    if sides[0].zones:
        out.print("", _bars("zone", {side.name: side.zones for side in sides}, by_zone(cluster, now) if now else {}))
    totals = {title: [getattr(side, field) for side in sides] for title, field in TOTALS.items()}
    rows = [[title, *(f"{each.first:,} {_range(each)}".strip() for each in row)] for title, row in totals.items()]
    out.print("", table(["", *(side.name for side in sides)], rows))
    out.print(f"\n{_verdict(result)}", style="bold")


def _bars(of: str, spreads: Mapping[str, Mapping[str, Spread]], now: Mapping[str, int]) -> RenderableType:
    series = {side: {name: each.first for name, each in found.items()} for side, found in spreads.items()}
    notes = {side: {name: _range(each) for name, each in found.items()} for side, found in spreads.items()}
    if now:
        series = {"running now": {name: now.get(name, 0) for name in next(iter(series.values()))}} | series
    return bars(series, of=of, notes=notes)


def _range(spread: Spread) -> str:
    return f"({spread.min:,}-{spread.max:,})" if spread.min != spread.max else ""


def _verdict(result: Comparison) -> str:
    if result.identical:
        return "No difference: in every trial, both configs put each pod on the same node."
    if result.more_than_ties is None:
        return f"Too few trials to tell a difference from ties. Use --trials {FEWEST_TRIALS} or more."
    if result.more_than_ties:
        return f"The difference is more than ties explain (p = {result.p_value:.1g})."
    return f"Ties can explain the difference (p = {result.p_value:.2g}). More trials can show a smaller one."
