"""`labctl verify`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.course.results import Junit, Verbose, conclude, show
from labctl.cli.options import (
    ExerciseIds,
    InventoryFile,
    KubeVersion,
    On,
    Output,
    OutputFormat,
    course_of,
)
from labctl.course.runner import verification
from labctl.report.console import console
from labctl.report.outputs import JUNIT
from labctl.report.progress import TerminalProgress


def command(
    ids: ExerciseIds = None,
    on: On = None,
    record: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Check this run record instead of the latest. May be repeated."),
    ] = None,
    verbose: Verbose = False,
    junit: Junit = None,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    """It runs each exercise's checks on the record of its latest run, without contacting a cluster.

    On sim, an exercise that has no record is run on a temporary simulated cluster.
    """
    if junit:
        JUNIT.check(junit, [*(record or ()), inventory])
    found, catalog = course_of(inventory)
    name = found.target_name(on)
    named = [catalog.known(exercise_id) for exercise_id in ids or []]
    if record:
        conclusions = verification.of_files(catalog, record, named)
    else:
        conclusions = list(verification.of_target(catalog, name, kube_version, named, TerminalProgress()))
    out = console()
    for number, each in enumerate(conclusions):
        if output is OutputFormat.text and not each.error_code:
            out.print("\n" * bool(number) + f"{each.result.id}  {each.result.title}", style="bold cyan")
        if output is OutputFormat.text or each.error_code:
            show(out, each, verbose)
    conclude(conclusions, output, junit, {})
