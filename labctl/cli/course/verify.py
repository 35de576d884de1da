"""`labctl verify`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.course.results import Junit, conclude
from labctl.cli.options import (
    ExerciseIds,
    Format,
    InventoryFile,
    KubeVersion,
    On,
    Output,
    course_of,
)
from labctl.course.runner import verification
from labctl.report.console import TerminalProgress, console
from labctl.report.course.results import show_result


def command(
    ids: ExerciseIds = None,
    on: On = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Judge this record.")] = None,
    junit: Junit = None,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    found, catalog = course_of(inventory)
    name = found.target_name(on)
    named = [catalog.get(exercise_id).id for exercise_id in ids or []]
    if record:
        entries = [verification.of_file(catalog, record, named)]
    else:
        if name == "sim":
            verification.run_missing(catalog, kube_version, named, TerminalProgress())
        entries = verification.of_target(catalog, name, kube_version, named)
    if output is Format.text:
        out = console()
        for number, entry in enumerate(entries):
            out.print("\n" * bool(number) + f"{entry.exercise.id}  {entry.exercise.title}", style="bold cyan")
            show_result(out, entry.result)
    conclude([entry.result for entry in entries], output, junit, {})
