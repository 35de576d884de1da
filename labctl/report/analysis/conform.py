"""What a conformance run compared, and where the model and the real scheduler disagreed."""

import shlex

from rich.console import Console

from labctl.analysis.conform.judge import Outcome
from labctl.analysis.conform.run import Result
from labctl.report.console import table

SHOWN = 10
COMPARED = {
    Outcome.SCORED: ("scored several nodes", "feasible nodes, every plugin's score"),
    Outcome.ONLY_NODE: ("found one node", "that node"),
    Outcome.SAMPLED: ("stopped at a sample", "feasibleNodes, and that each is feasible"),
    Outcome.BATCHED: ("took a batch's runner-up", "that it is feasible, and the next best"),
    Outcome.REFUSED: ("refused the pod", "the message"),
    Outcome.PREEMPTING: ("preempted", "the message, nominated node and victims"),
    Outcome.HELD: ("never tried the pod", "that it is held, and a gate's message"),
    Outcome.NOT_MODELLED: ("(not modelled)", "nothing; these are not counted"),
}


def show(out: Console, result: Result) -> None:
    for each in result.disagreements[:SHOWN]:
        out.print(f"Case {each.case}, pod {each.pod}: {each.what}", style="bold red")
        out.print(f"  real   {each.real}\n  model  {each.model}")
        out.print(f"  labctl explain {shlex.quote(each.file)}\n", soft_wrap=True)
    if (more := len(result.disagreements) - SHOWN) > 0:
        out.print(f"... and {more:,} more, saved beside those.\n")
    rows = [
        (what, f"{count:,}", compared)
        for outcome, (what, compared) in COMPARED.items()
        if (count := result.outcomes[outcome])
    ]
    out.print(table(("The real scheduler", "Pods", "Compared"), rows))
    agreed = result.decisions - len(result.disagreements)
    out.print(
        f"\n{agreed:,} of {result.decisions:,} decisions agree with Kubernetes {', '.join(result.kube_versions)}.",
        style="bold red" if result.disagreements else "bold green",
    )
    out.print(f"Cases: {result.cases:,}. Decisions in sequences: {result.in_sequences:,}.")
