"""The terminal output of `labctl compare`: two configs side by side, and whether ties explain the difference."""

from collections.abc import Mapping

from rich.console import Console

from labctl.analysis.compare.comparison import Comparison, Side, Spread
from labctl.analysis.compare.permutation_test import FEWEST_TRIALS
from labctl.report.analysis import usage
from labctl.report.analysis.explain import show_pending
from labctl.report.bars import ROWS, bars, histogram
from labctl.report.console import table
from labctl.report.wording import counted

FEW_NODES = 8  # up to this many nodes get their table without --verbose


def show(out: Console, result: Comparison, *, verbose: bool = False) -> None:
    sides = [result.now, *result.configs] if result.now else result.configs
    out.print(verdict(result), style="bold")
    for note in result.notes:
        out.print(f"{note}.")
    if result.more_than_ties is False and not (result.notes and result.identical):
        out.print("Other scores may outweigh what was changed: `labctl explain --config` shows them.", style="dim")
    for title, messages in pending(result).items():
        show_pending(out, messages, raw=verbose, title=title)
    out.print(f"\n{size(result)}")
    out.print("Counts are the first trial's. Ranges are over all trials.", style="dim")
    columns = [totals(side) for side in sides]
    rows = [(what, *(column[what] for column in columns)) for what in columns[0]]
    out.print("", table(["", *(side.name for side in sides)], rows))
    if verbose or len(result.before.nodes) <= FEW_NODES:
        _show_counts(out, "node", {side.name: side.nodes for side in sides})
    if verbose:
        if sides[0].zones:
            _show_counts(out, "zone", {side.name: side.zones for side in sides})
        usage.show_sides(out, {side.name: side.usage for side in sides})
    order = " This release breaks ties by node order, so each trial shuffled the nodes." * (not result.ties_by_lot)
    hint = " For more tables, add --verbose." * (not verbose)
    out.print(f"\nKubernetes {result.kube_version}.{order}{hint}", style="dim")


def pending(result: Comparison) -> dict[str, dict[str, str]]:
    """Return the messages of the first trial's Pending pods, under a heading that names the config."""
    first, second = result.configs
    if first.stuck == second.stuck:
        return {"Pending with either config": first.stuck}
    return {f"Pending with {side.name}": side.stuck for side in result.configs}


def size(result: Comparison) -> str:
    pods = f"{counted(result.pods, 'pod')} on {counted(len(result.before.nodes), 'node')}"
    return f"{pods}, {counted(result.trials, 'trial')} of each config."


def totals(side: Side) -> dict[str, str]:
    """Return a config's totals by label: the first trial's count, followed by the range over all trials."""
    spreads = {
        "placed": side.placed,
        "Pending": side.pending,
        "evicted": side.evicted,
        "nodes in use": side.nodes_in_use,
        "most on a node": side.most_on_one_node,
    }
    return {what: f"{spread.first:,} {_range(spread)}".strip() for what, spread in spreads.items()}


def _show_counts(out: Console, of: str, spreads: Mapping[str, Mapping[str, Spread]]) -> None:
    series = {side: {name: each.first for name, each in found.items()} for side, found in spreads.items()}
    notes = {side: {name: _range(each) for name, each in found.items()} for side, found in spreads.items()}
    out.print("", bars(series, of=of, notes=notes))
    if of == "node" and len(next(iter(series.values()))) > ROWS:
        out.print("", histogram(series))


def _range(spread: Spread) -> str:
    return f"({spread.min:,}-{spread.max:,})" if spread.min != spread.max else ""


def verdict(result: Comparison) -> str:
    if result.identical:
        return "No difference: in every trial, both configs put each pod on the same node."
    if result.more_than_ties is None:
        return f"Too few trials to tell a difference from ties. Use --trials {FEWEST_TRIALS} or more."
    if result.more_than_ties:
        return f"The configs differ by more than ties explain (p = {result.p_value:.1g})."
    return f"Ties can explain the difference (p = {result.p_value:.2g}). More trials may reveal a small real one."
