"""`labctl teardown`"""

from typing import Annotated

import typer

from labctl.cli.options import (
    ExerciseId,
    Format,
    InventoryFile,
    KubeVersion,
    On,
    Output,
    Yes,
    confirm,
    course_of,
    opened,
)
from labctl.course.runner import steps
from labctl.course.runner.dryrun import DryRun
from labctl.course.settings import Settings
from labctl.errors import InputError
from labctl.report.console import console, print_json
from labctl.report.course.run import TerminalNarrator

Dry = Annotated[bool, typer.Option("--dry-run", help="Run on a simulated twin, and print each change.")]


def command(
    exercise_id: ExerciseId = "",
    on: On = None,
    restore: Annotated[bool, typer.Option("--restore", help="Also put the cluster back as labctl found it.")] = False,
    accept: Annotated[
        bool, typer.Option("--accept", help="With --restore, keep a manifest that someone else has changed.")
    ] = False,
    dry_run: Dry = False,
    yes: Yes = False,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    found, catalog = course_of(inventory)
    if accept and not restore:
        raise InputError("--accept goes with --restore")
    only = catalog.known(exercise_id) if exercise_id else None
    narrator = TerminalNarrator(console(stderr=output is Format.json))
    with opened(on, inventory, kube_version, narrator, read_only=dry_run) as target:
        if not (yes or dry_run or target.disposable) and steps.has_work(target, restore=restore):
            confirm(target, "tear down and restore" if restore else "tear down", yes)
        subject = DryRun(target, 0, narrator).target if dry_run else target
        done = steps.teardown(subject, Settings(found.folder), narrator, only=only, restore=restore, accept=accept)
    if output is Format.json:
        print_json({"target": target.name, "tornDown": done.exercise, "files": done.restored, "dryRun": dry_run})
    elif dry_run:
        narrator.dry_run_ended(target.name)
    else:
        narrator.torn_down(target.name, done, restore=restore)
