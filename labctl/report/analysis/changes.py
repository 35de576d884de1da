"""Where the engine and a real cluster ended after the same changes."""

from rich.console import Console

from labctl.conform.changes.cases import Counts
from labctl.conform.changes.judge import Verdict
from labctl.conform.changes.run import Disagreement, Result
from labctl.report.analysis.conform import Miss, show_counts, show_misses

MEANINGS = {
    Verdict.AGREED: ("agree", "every run of both sides ended alike"),
    Verdict.TIE: ("tie", "the engine's end depends on its seed, and one is the real end"),
    Verdict.RACE: ("race", "real runs ended differently, and one as the engine did"),
    Verdict.NOT_MODELLED: ("not modelled", "nothing was compared"),
    Verdict.DISAGREED: ("disagree", "no real run ended as the engine does, under any seed"),
}


def show(out: Console, result: Result) -> None:
    show_misses(out, [_miss(each) for each in result.disagreements])
    show_counts(out, ("Verdict", "Changes", "Meaning"), MEANINGS, result.verdicts)
    counts = result.verdicts
    out.print(
        f"\n{counts[Verdict.AGREED]:,} of {result.changes:,} changes end as on Kubernetes"
        f" {', '.join(result.kube_versions)}. By a tie or a race: {counts[Verdict.TIE] + counts[Verdict.RACE]:,}."
        f" Disagreements: {counts[Verdict.DISAGREED]:,}.",
        style="bold green" if result.passed else "bold red",
    )


def _miss(found: Disagreement) -> Miss:
    lines = [f"the engine refused it: {found.error}"] if found.error else []
    for name, difference in found.differences.items():
        lines += [name, f"  real   {_told(difference.real)}", f"  model  {_told(difference.model)}"]
    return Miss(f"Change {found.change} (real runs: {found.real_runs})", lines, found.command)


def _told(counts: Counts | None) -> str:
    if counts is None:
        return "not there"
    undrained = f", {counts.undrained} not evicted" if counts.undrained else ""
    return f"{counts.running} running, {counts.updated} updated, {counts.pending} pending{undrained}"
