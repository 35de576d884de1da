"""The output that `run` and `verify` share: each exercise's result, the summary, the JUnit report and the exit code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from labctl.cli.options import OutputFormat
from labctl.cli.streams import complain
from labctl.course.runner.conclusion import Conclusion
from labctl.report.console import console
from labctl.report.course.results import show_result, show_summary
from labctl.report.outputs import JUNIT
from labctl.report.stdout import print_json

Junit = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the checks as JUnit XML.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="List the checks that passed too.")]


def show(out: Console, conclusion: Conclusion, verbose: bool) -> None:
    if conclusion.error_code:
        complain(conclusion.result.reason)
    else:
        show_result(out, conclusion.result, verbose=verbose)


def conclude(
    conclusions: Sequence[Conclusion],
    output: OutputFormat,
    junit: Path | None,
    extra: dict[str, object],
    *,
    summary: bool = True,
) -> None:
    """Print the summary or the JSON, write the JUnit report, and exit with the highest of the exercises' exit codes."""
    results = [conclusion.result for conclusion in conclusions]
    if output is OutputFormat.json:
        print_json({"exercises": results, **extra})
    elif summary:
        show_summary(console(), results)
    if junit:
        from labctl.report.course.junit import as_junit

        JUNIT.write(junit, as_junit(conclusions))
    raise typer.Exit(max(conclusion.exit_code for conclusion in conclusions))
