"""The terminal output of `labctl capacity --spare`."""

import re

from rich.console import Console

from labctl.analysis.capacity.spare import SpareNodes
from labctl.report.analysis.explain import show_reasons
from labctl.report.analysis.plain import plain
from labctl.report.console import indented
from labctl.report.wording import counted, grouped, some

NAMED = 20  # how many spare nodes are named
IN_FULL = 8  # how many groups of other nodes are described


def show_spare(out: Console, result: SpareNodes, *, verbose: bool = False) -> None:
    total = counted(len(result.spare) + len(result.kept), "node")
    if result.problems:
        out.print("No node is spare: the check does not pass even with all the nodes.", style="bold red")
        show_reasons(
            out,
            "failed or could not be judged",
            {name: plain(why) for name, why in result.problems.items()},
            "bold red",
        )
    else:
        if result.spare:
            out.print(
                f"{len(result.spare):,} of {total} can be drained, with every workload whole:", style="bold green"
            )
            out.print(indented(some(result.spare, len(result.spare) if verbose else NAMED)))
            out.print("That keeps no capacity in reserve for a rollout or a failed node.", style="yellow")
        else:
            out.print(f"No node is spare, out of {total}.", style="bold")
        _show_kept(out, result.kept, verbose=verbose)
    if result.pending_before:
        out.print(f"Not counted: {counted(result.pending_before, 'pod')} Pending even with all nodes.", style="yellow")
    out.print(f"\nKubernetes {result.kube_version}.", style="dim")


def _show_kept(out: Console, kept: dict[str, str], *, verbose: bool) -> None:
    """Print the nodes that must stay. Reasons that differ only in names and counts are shown once."""
    groups = grouped(
        {node: node if verbose else re.sub(r"\S+/\S+|\d+", "", why.partition(": ")[0]) for node, why in kept.items()}
    )
    shown = groups if verbose else groups[:IN_FULL]
    if kept:
        out.print(f"\n{counted(len(kept), 'node')} must stay", style="bold")
    for (first, *others), _ in shown:
        out.print(indented(f"{first}: {kept[first] if verbose else plain(kept[first])}", " - "))
        if others:
            out.print(indented(f"Similar: {some(others)}"))
    if len(shown) < len(kept):
        out.print(" For each node's reason, add --verbose.", style="dim")
