"""Prints the checks and the overall result of exercises."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.styled import Styled
from rich.text import Text

from labctl.course.records.checks import Check, ExerciseResult
from labctl.report.console import badge, indented
from labctl.report.wording import counted


def show_result(out: Console, result: ExerciseResult, *, verbose: bool = False) -> None:
    """Print an exercise's checks, result and finding. Unless `verbose`, passing checks are summed up in one line."""
    passed = sum(check.status == "pass" for check in result.checks)
    if passed and not verbose:
        summed = f"{counted(passed, 'check')} came out as expected (--verbose lists them)"
        out.print(indented(summed, Text.assemble("  ", badge("pass"), "  ")))
    out.print(listed([check for check in result.checks if verbose or check.status != "pass"]))
    if result.record and (verbose or result.status == "fail"):
        out.print(f"Record: {result.record}", style="dim", soft_wrap=True)
    out.print(Text.assemble("\n", badge(result.status), f"  {result.id} on {result.target}: {_tally(result)}"))
    if result.finding:
        out.print(finding(result.finding))


def listed(checks: Sequence[Check]) -> RenderableType:
    lines: list[RenderableType] = []
    for check in checks:
        lines.append(indented(check.name, Text.assemble("  ", badge(check.status), "  ")))
        for label, text, style in _details(check):
            lines.append(Styled(indented(text, Text(f"{'':8}{label}", style="dim")), style))
    return Group(*lines)


def finding(text: str) -> RenderableType:
    return indented(text, Text("Finding: ", style="bold cyan"))


def show_summary(out: Console, results: Sequence[ExerciseResult]) -> None:
    if len(results) > 1:
        out.print("\nSummary", style="bold")
        for result in results:
            line = f"{result.id} {result.title}: {_tally(result)}"
            out.print(indented(line, Text.assemble("  ", badge(result.status), "  ")))


def _tally(result: ExerciseResult) -> str:
    counts = Counter(check.status for check in result.checks)
    skipped = f", {counts['skip']} skipped" if counts["skip"] else ""
    return result.reason or f"{counts['pass']} passed, {counts['fail']} failed{skipped}"


def _details(check: Check) -> list[tuple[str, str, str]]:
    """Return the lines to print under a check, each as a label, a text and a style."""
    if check.reason:
        return [("", check.reason, "dim")]
    if check.diff:
        return [("", line, {"+": "red", "-": "green"}.get(line[:1], "dim")) for line in check.diff.splitlines()]
    if check.status == "pass" and check.expected == check.actual:
        return [("expected and actual: ", check.actual, "dim")]
    style = "dim" if check.status == "pass" else ""
    return [("expected: ", check.expected, style), ("actual:   ", check.actual, style)]
