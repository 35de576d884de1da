"""Two configs side by side, and whether ties explain what differs."""

from collections import Counter
from collections.abc import Mapping

from rich.console import Console

from labctl.analysis.chance import FEWEST_TRIALS
from labctl.analysis.compare import Comparison, Spread
from labctl.analysis.simulate import by_zone
from labctl.cluster.drain import is_workload
from labctl.kube.cluster import Cluster
from labctl.report.bars import ROWS, bars, histogram
from labctl.report.console import table
from labctl.report.wording import counted

NOW = "now"
TOTALS = {
    "placed": "placed",
    "Pending": "pending",
    "evicted": "evicted",
    "nodes in use": "nodes_in_use",
    "most on a node": "most_on_one_node",
}


def show(out: Console, result: Comparison, given: Cluster, compared: Cluster) -> None:
    """The two clusters differ by the running pods that were placed again."""
    sides = result.configs
    now = Counter(pod.node for key, pod in given.pods.items() if pod.node and not compared.pods[key].node)
    size = f"{counted(result.pods, 'pod')} on {counted(len(given.nodes), 'node')}"
    out.print(f"{size}, {counted(result.trials, 'trial')} of each config.", style="bold")
    out.print("Counts are the first trial's. Ranges are over all trials.", style="dim")
    _show_counts(out, "node", {side.name: side.nodes for side in sides}, now)
    if sides[0].zones:
        _show_counts(out, "zone", {side.name: side.zones for side in sides}, by_zone(given, now) if now else {})
    columns = [(side.name, [_with_range(getattr(side, field)) for field in TOTALS.values()]) for side in sides]
    if now:
        in_use = {pod.node for pod in given.pods.values() if is_workload(pod)} & given.nodes.keys()
        figures = now.total(), result.pods - now.total(), 0, len(in_use), max(now.values())
        columns.insert(0, (NOW, [f"{figure:,}" for figure in figures]))
    headings, cells = zip(*columns, strict=True)
    out.print("", table(["", *headings], zip(TOTALS, *cells, strict=True)))
    out.print(f"\n{_verdict(result)}", style="bold")
    if result.more_than_ties is False:
        out.print("Other scores may outweigh what was changed: `labctl explain --config` shows them.", style="dim")


def _show_counts(out: Console, of: str, spreads: Mapping[str, Mapping[str, Spread]], now: Mapping[str, int]) -> None:
    series = {side: {name: each.first for name, each in found.items()} for side, found in spreads.items()}
    notes = {side: {name: _range(each) for name, each in found.items()} for side, found in spreads.items()}
    names = next(iter(series.values()))
    if now:
        series = {NOW: {name: now.get(name, 0) for name in names}} | series
    out.print("", bars(series, of=of, notes=notes))
    if of == "node" and len(names) > ROWS:
        out.print("", histogram(series))


def _range(spread: Spread) -> str:
    return f"({spread.min:,}-{spread.max:,})" if spread.min != spread.max else ""


def _with_range(spread: Spread) -> str:
    return f"{spread.first:,} {_range(spread)}".strip()


def _verdict(result: Comparison) -> str:
    if result.identical:
        return "No difference: in every trial, both configs put each pod on the same node."
    if result.more_than_ties is None:
        return f"Too few trials to tell a difference from ties. Use --trials {FEWEST_TRIALS} or more."
    if result.more_than_ties:
        return f"The difference is more than ties explain (p = {result.p_value:.1g})."
    return f"Ties can explain the difference (p = {result.p_value:.2g}). More trials can show a smaller one."
