"""Checks and verdicts in the terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from labctl.course.checks import Check, Result
from labctl.report.console import badge

ONE_LINE = 44  # Past this many characters, two values are easier to compare on two lines.


def show_result(out: Console, result: Result) -> None:
    grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for check in result.checks:
        grid.add_row(badge(check.status), Text("\n").join([Text(check.name), *_details(check)]))
    if result.checks:
        out.print(grid)
    out.print(Text.assemble("\n", badge(result.status), f"  {result.id} on {result.target}: {_tally(result)}"))
    if result.record:
        out.print(f"Record: {result.record}", style="dim", soft_wrap=True)


def show_summary(out: Console, results: Sequence[Result]) -> None:
    if len(results) > 1:
        out.print("\nSummary", style="bold")
        for result in results:
            out.print(Text.assemble("  ", badge(result.status), f"  {result.id} {result.title}: {_tally(result)}"))


def _tally(result: Result) -> str:
    counts = Counter(check.status for check in result.checks)
    skipped = f", {counts['skip']} skipped" if counts["skip"] else ""
    return result.reason or f"{counts['pass']} passed, {counts['fail']} failed{skipped}"


def _details(check: Check) -> list[Text]:
    if check.reason:
        return [Text(check.reason, style="dim")]
    if check.diff:
        return [Text(line, style={"+": "red", "-": "green"}.get(line[:1], "dim")) for line in check.diff.splitlines()]
    style = "dim" if check.status == "pass" else ""
    if len(check.expected + check.actual) < ONE_LINE:
        return [Text(f"expected {check.expected}; actual {check.actual}", style=style)]
    return [Text(f"expected {check.expected}", style=style), Text(f"actual   {check.actual}", style=style)]
