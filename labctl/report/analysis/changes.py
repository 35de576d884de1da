"""Where the engine and a real cluster ended after the same changes."""

from rich.console import Console

from labctl.analysis.conform.changes.cases import Counts
from labctl.analysis.conform.changes.judge import Verdict
from labctl.analysis.conform.changes.run import Result
from labctl.report.console import table

SHOWN = 10
MEANINGS = {
    Verdict.AGREED: ("agree", "every run of both sides ended alike"),
    Verdict.TIE: ("tie", "the engine's end depends on its seed, and one is the real end"),
    Verdict.RACE: ("race", "real runs ended differently, and one as the engine did"),
    Verdict.NOT_MODELLED: ("not modelled", "nothing was compared"),
    Verdict.DISAGREED: ("disagree", "no real run ended as the engine does, under any seed"),
}


def show(out: Console, result: Result) -> None:
    for each in result.disagreements[:SHOWN]:
        out.print(f"Change {each.change} (real runs: {each.real_runs})", style="bold red")
        if each.error:
            out.print(f"  the engine refused it: {each.error}")
        for name, difference in each.differences.items():
            out.print(f"  {name}\n    real   {_told(difference.real)}\n    model  {_told(difference.model)}")
        out.print(f"  {each.command}\n", soft_wrap=True)
    if (more := len(result.disagreements) - SHOWN) > 0:
        out.print(f"... and {more:,} more, saved beside those.\n")
    rows = [
        (word, f"{count:,}", meaning)
        for verdict, (word, meaning) in MEANINGS.items()
        if (count := result.verdicts[verdict])
    ]
    out.print(table(("Verdict", "Changes", "Meaning"), rows))
    counts = result.verdicts
    out.print(
        f"\n{counts[Verdict.AGREED]:,} of {result.changes:,} changes end as on Kubernetes"
        f" {', '.join(result.kube_versions)}. By a tie or a race: {counts[Verdict.TIE] + counts[Verdict.RACE]:,}."
        f" Disagreements: {counts[Verdict.DISAGREED]:,}.",
        style="bold green" if result.passed else "bold red",
    )


def _told(counts: Counts | None) -> str:
    if counts is None:
        return "not there"
    undrained = f", {counts.undrained} not evicted" if counts.undrained else ""
    return f"{counts.running} running, {counts.updated} updated, {counts.pending} pending{undrained}"
