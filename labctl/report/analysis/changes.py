"""The terminal output of `conform --changes`: how the simulator and a real cluster ended after the same changes."""

from rich.console import Console

from labctl.conform.changes.cases import Counts
from labctl.conform.changes.judge import Agreement
from labctl.conform.changes.run import ChangeDisagreement, ChangesReport
from labctl.report.analysis.conform import Miss, show_counts, show_misses

MEANINGS = {
    Agreement.AGREED: ("agree", "all real and simulated runs ended the same"),
    Agreement.TIE: ("tie", "the simulator matches the real result with some seeds"),
    Agreement.RACE: ("race", "real runs differ, and one matches the simulator"),
    Agreement.NOT_MODELLED: ("not modelled", "nothing was compared"),
    Agreement.DISAGREED: ("disagree", "no real run matches the simulator, with any seed"),
}


def show(out: Console, result: ChangesReport) -> None:
    show_misses(out, [_miss(each) for each in result.disagreements])
    show_counts(out, ("Verdict", "Changes", "Meaning"), MEANINGS, result.verdicts)
    counts = result.verdicts
    out.print(
        f"\n{counts[Agreement.AGREED]:,} of {result.changes:,} changes end as on Kubernetes"
        f" {', '.join(result.kube_versions)}. By a tie or a race: {counts[Agreement.TIE] + counts[Agreement.RACE]:,}."
        f" Disagreements: {counts[Agreement.DISAGREED]:,}.",
        style="bold green" if result.passed else "bold red",
    )


def _miss(found: ChangeDisagreement) -> Miss:
    lines = [f"the simulator refused it: {found.error}"] if found.error else []
    for name, difference in found.differences.items():
        lines += [name, f"  real   {_described(difference.real)}", f"  model  {_described(difference.model)}"]
    return Miss(f"Change {found.change} (real runs: {found.real_runs})", lines, found.command)


def _described(counts: Counts | None) -> str:
    if counts is None:
        return "not there"
    undrained = f", {counts.undrained} not evicted" if counts.undrained else ""
    return f"{counts.running} running, {counts.updated} updated, {counts.pending} pending{undrained}"
