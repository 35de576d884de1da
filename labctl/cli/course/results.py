"""How `run` and `verify` end: the verdicts, JUnit and the exit code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import (
    Format,
)
from labctl.course.records.checks import Result
from labctl.report.console import console, print_json
from labctl.report.course.junit import as_junit
from labctl.report.course.results import show_summary

Junit = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the checks as JUnit XML.")]


def conclude(results: Sequence[Result], output: Format, junit: Path | None, extra: dict[str, object]) -> None:
    if output is Format.json:
        print_json({"exercises": results, **extra})
    else:
        show_summary(console(), results)
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(as_junit(results))
    if any(result.status == "fail" for result in results):
        raise typer.Exit(1)
