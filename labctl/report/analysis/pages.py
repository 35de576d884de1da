"""Builds the contents of the `--html` page for `simulate` and for `compare`."""

from collections.abc import Mapping

from labctl.analysis.compare.comparison import Comparison
from labctl.analysis.simulate.findings import Severity
from labctl.analysis.simulate.simulation import Simulation
from labctl.report.analysis import compare
from labctl.report.analysis.page import ProblemRow, Top, page
from labctl.report.analysis.plain import plain
from labctl.report.analysis.simulate import answer
from labctl.report.analysis.simulate.problems import Problem, problems_of, titles
from labctl.report.wording import grouped, joined

UNREAD = "Missing from the snapshot"


def of_simulation(result: Simulation) -> bytes:
    rows = [_of_problem(result, each) for each in problems_of(result)]
    blamed = {each.subject for each in result.findings}
    rows += _rows("Not modelled", {name: why for name, why in result.not_modelled.items() if name not in blamed})
    rows += _rows(UNREAD, {kind: why for kind, why in result.unread.items() if kind not in blamed})
    ignoring = [answer.check(result)] * any(each.ignored for each in result.findings)
    lines = [*ignoring, *answer.events(result), f"Kubernetes {result.kube_version}."]
    top = Top("simulate", answer.question(result.question), answer.answer(result), result.verdict, lines)
    return page(top, rows, {"before": result.before, "after": result.after})


def _of_problem(result: Simulation, problem: Problem) -> ProblemRow:
    cures = [cure for each in problem.cures for cure in each]
    return ProblemRow(
        problem.label,
        titles(result, problem),
        [problem.cause, *problem.reasons],
        cures,
        problem.severity is Severity.DOWN,
    )


def of_comparison(result: Comparison) -> bytes:
    lines = [compare.size(result), *result.notes]
    lines += [
        f"{side.name}: {', '.join(f'{what} {figure}' for what, figure in compare.totals(side).items())}."
        for side in result.configs
    ]
    lines.append(f"Kubernetes {result.kube_version}. The charts show the first trial.")
    rows = [row for label, messages in compare.pending(result).items() for row in _rows(label, messages)]
    question = f"Do the configs {joined([side.name for side in result.configs])} place pods differently?"
    return page(
        Top("compare", question, compare.verdict(result), "", lines),
        rows + _rows(UNREAD, result.unread),
        {"before": result.before} | {side.name: side.usage for side in result.configs},
    )


def _rows(label: str, reasons: Mapping[str, str]) -> list[ProblemRow]:
    return [
        ProblemRow(label, names, [why]) for names, why in grouped({name: plain(why) for name, why in reasons.items()})
    ]
