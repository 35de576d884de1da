"""`labctl grade`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import InventoryFile, course_of
from labctl.common.errors import InputError
from labctl.course.grading import class_list
from labctl.course.grading.marks import grade
from labctl.report import stdout
from labctl.report.classroom import grades as view
from labctl.report.console import console
from labctl.report.stdout import print_json


class GradesFormat(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Hand-in files, or folders of them.")],
    exercises: Annotated[
        list[str] | None,
        typer.Option("--exercises", metavar="ID,...", help="The exercises that were set. No others are marked."),
    ] = None,
    names: Annotated[
        Path | None,
        typer.Option("--class-list", metavar="FILE", help="The learners' names, as CSV or one on each line."),
    ] = None,
    missed: Annotated[bool, typer.Option("--missed", help="With -o csv, list missed questions, not learners.")] = False,
    inventory: InventoryFile = None,
    output: Annotated[GradesFormat, typer.Option("--output", "-o")] = GradesFormat.text,
) -> None:
    """Exits 1 if a file is damaged or edited, or a run record cannot be checked. The rest is still graded."""
    if missed and output is not GradesFormat.csv:
        raise InputError("--missed needs -o csv. The other formats always include the missed questions.")
    ids = " ".join(exercises or ()).replace(",", " ").split()
    listed = class_list.read(names) if names else None
    grades = grade(course_of(inventory)[1], paths, ids, listed, leave_out=[names] if names else [])
    if output is GradesFormat.json:
        print_json(grades)
    elif output is GradesFormat.csv:
        stdout.for_document().write(view.missed_csv(grades) if missed else view.learners_csv(grades))
    elif grades.learners:
        view.show(console(), grades)
    view.show_problems(console(stderr=output is not GradesFormat.text), grades)
    if not grades.learners:
        raise InputError(
            "None of these files is a hand-in. A learner makes one with `labctl report --hand-in FILE --name NAME`."
        )
    raise typer.Exit(not grades.complete)
