"""The terminal output of `labctl simulate`: the answer, the problems, and with --verbose the tables."""

from collections.abc import Sequence

from rich.console import Console

from labctl.analysis.simulate.findings import Severity
from labctl.analysis.simulate.simulation import Simulation
from labctl.report.analysis import remedies, usage
from labctl.report.analysis.explain import show_pending, show_reasons
from labctl.report.analysis.simulate import answer
from labctl.report.analysis.simulate.problems import Problem, described, problems_of, titles
from labctl.report.bars import ROWS, histogram
from labctl.report.console import indented, table
from labctl.report.wording import counted, shared_domain, some, spoken

PODS = 20  # up to this many pods are listed one by one
IN_FULL = 5  # without --verbose, this many problems get their cause and their fix
WITH_YAML = 2  # with more problems than this, a fix only names the object to edit
STYLES = {"pass": "bold green", "fail": "bold red", "unknown": "bold yellow"}


def show(out: Console, result: Simulation, *, checking: bool = False, verbose: bool = False) -> None:
    problems = problems_of(result, raw=verbose)
    style = "bold" if problems and result.verdict == "pass" else STYLES[result.verdict]
    out.print(indented(answer.answer(result), ""), style=style)
    # What was stuck before is only named, unless nothing else was asked.
    main = [each for each in problems if not (each.is_earlier and answer.subject_of(result.question))]
    shown = problems if verbose else main[:IN_FULL]
    for problem in shown:
        _show_problem(
            out,
            result,
            problem,
            None if verbose else 2 if len(shown) == 1 else 1,
            with_yaml=verbose or len(shown) <= WITH_YAML,
        )
    _show_rest(out, problems[len(shown) :])
    blamed = {each.subject for each in result.findings}
    unknown = {name: why for name, why in result.not_modelled.items() if name not in blamed}
    show_reasons(out, "not modelled", unknown, "bold yellow", result.reasons)
    if events := list(answer.events(result)):
        out.print("", *(indented(each, "") for each in events))
    if verbose:
        _show_tables(out, result)
    if checking:
        out.print(f"\n{answer.check(result)}", style=STYLES[result.verdict])
    hint = "" if verbose else " For tables and raw messages, add --verbose."
    out.print("\n" * (not checking) + f"Kubernetes {result.kube_version}.{hint}", style="dim")


def _show_problem(
    out: Console, result: Simulation, problem: Problem, most_cures: int | None, *, with_yaml: bool
) -> None:
    """Print one problem. If `most_cures` is None, nothing is left out."""
    whole = most_cures is None or problem.severity is Severity.DOWN
    names = titles(result, problem)
    style = "bold yellow" if problem.severity is Severity.UNKNOWN else "bold red"
    out.print("", indented(", ".join(names) if whole else some(names), f"{problem.label}: "), style=style)
    for line in (problem.cause, *problem.reasons):
        out.print(indented(line))
    for cures in problem.cures[: most_cures and 1]:
        remedies.show(out, cures, most_cures, with_yaml=with_yaml)
    if most_cures and len(problem.cures) > 1:
        out.print(indented("--verbose shows the cures for the others."), style="dim")


def _show_rest(out: Console, problems: Sequence[Problem]) -> None:
    """Name the objects of the problems that are not shown in full. Every one that is down is named."""
    for label, severity in {each.label: each.severity for each in problems}.items():
        names = [spoken(name) for each in problems if each.label == label for name in each.names]
        text = ", ".join(names) if severity is Severity.DOWN else some(names)
        out.print("", indented(text, f"{label}: "), style="bold red")


def _show_tables(out: Console, result: Simulation) -> None:
    domain = shared_domain(result.before.nodes.keys() | result.after.nodes.keys())
    if result.changed:
        out.print("", table(["changed workload"], [[described(result, name)] for name in result.changed]))
    evicted = [
        (victim, each.node.removesuffix(domain), each.by, "" if each.has_controller else "will not come back")
        for victim, each in sorted(result.evicted.items(), key=lambda item: item[1].has_controller)
    ]
    _show_pods(out, ["evicted pod", "from", "for", ""], evicted)
    show_pending(out, {key: each.message or "" for key, each in result.pods.items() if not each.node}, raw=True)
    placed = [(key, outcome.node.removesuffix(domain)) for key, outcome in result.pods.items() if outcome.node]
    _show_pods(out, ["pod", "node"], placed)
    if placed and len(result.after.nodes) > ROWS:
        counts = result.by_node()
        out.print("", histogram({"placed": {node: counts[node] for node in result.after.nodes}}))
    usage.show_change(out, result.before, result.after)


def _show_pods(out: Console, columns: list[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        out.print("", table(columns, rows[:PODS]))
    if len(rows) > PODS:
        out.print(f" and {counted(len(rows) - PODS, 'more pod')}. For all of them, add -o json.", style="dim")
