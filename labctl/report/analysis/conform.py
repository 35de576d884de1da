"""The terminal output of `labctl conform`: what was compared, and where the simulator was wrong."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from rich.console import Console

from labctl.conform.judge import RealOutcome
from labctl.conform.run import DecisionsReport
from labctl.report.console import table

K = TypeVar("K", bound=str)

SHOWN = 10
COMPARED = {
    RealOutcome.SCORED: ("scored several nodes", "feasible nodes, every plugin's score"),
    RealOutcome.ONLY_NODE: ("found one node", "that node"),
    RealOutcome.SAMPLED: ("stopped at a sample", "feasibleNodes, and that each is feasible"),
    RealOutcome.BATCHED: ("took a batch's runner-up", "that it is feasible, and the next best"),
    RealOutcome.REFUSED: ("refused the pod", "the message"),
    RealOutcome.PREEMPTING: ("preempted", "the message, nominated node and victims"),
    RealOutcome.HELD: ("never tried the pod", "that it is held, and a gate's message"),
    RealOutcome.NOT_MODELLED: ("(not modelled)", "nothing; these are not counted"),
}


class Miss(NamedTuple):
    """One disagreement, ready to print."""

    title: str
    lines: list[str]
    command: str  # the command that reproduces the simulator's answer


def show(out: Console, result: DecisionsReport) -> None:
    misses = [
        Miss(
            f"Case {each.case}, pod {each.pod}: {each.what}",
            [f"real   {each.real}", f"model  {each.model}"],
            f"labctl explain {shlex.quote(each.file)}",
        )
        for each in result.disagreements
    ]
    show_misses(out, misses)
    show_counts(out, ("The real scheduler", "Pods", "Compared"), COMPARED, result.outcomes)
    agreed = result.decisions - len(misses)
    out.print(
        f"\n{agreed:,} of {result.decisions:,} decisions agree with Kubernetes {', '.join(result.kube_versions)}.",
        style="bold red" if misses else "bold green",
    )
    out.print(f"Cases: {result.cases:,}. Decisions in sequences: {result.in_sequences:,}.")


def show_misses(out: Console, misses: Sequence[Miss]) -> None:
    for title, lines, command in misses[:SHOWN]:
        out.print(title, style="bold red")
        for line in lines:
            out.print(f"  {line}")
        out.print(f"  {command}\n", soft_wrap=True)
    if (more := len(misses) - SHOWN) > 0:
        out.print(f"... and {more:,} more, saved in the same folder.\n")


def show_counts(
    out: Console, headers: Sequence[str], words: Mapping[K, tuple[str, str]], counts: Mapping[str, int]
) -> None:
    """Print a table with a row for each outcome that occurred: its name, its count and its meaning."""
    rows = [(name, f"{counts[each]:,}", meaning) for each, (name, meaning) in words.items() if counts[each]]
    out.print(table(headers, rows))
