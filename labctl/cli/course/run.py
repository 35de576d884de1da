"""`labctl run`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.course.results import Junit, conclude, show
from labctl.cli.options import (
    ExerciseIds,
    Format,
    InventoryFile,
    KubeVersion,
    On,
    Output,
    Seed,
    Yes,
    confirm,
    course_of,
    opened,
)
from labctl.course.catalog import Broken, Catalog, Exercise
from labctl.course.runner import batch
from labctl.course.runner.dryrun import DryRun
from labctl.course.settings import Settings
from labctl.course.source import reader
from labctl.errors import InputError
from labctl.report.console import console
from labctl.report.course.run import TerminalNarrator

Dry = Annotated[bool, typer.Option("--dry-run", help="Run on a simulated twin, and print each change.")]


def command(
    ids: ExerciseIds = None,
    all_: Annotated[bool, typer.Option("--all", help="Run every exercise.")] = False,
    mine: Annotated[bool, typer.Option("--mine", help="Run every exercise of your own.")] = False,
    on: On = None,
    dry_run: Dry = False,
    keep: Annotated[bool, typer.Option("--keep", help="Over SSH, leave cordons, taints and big pods too.")] = False,
    teardown: Annotated[bool, typer.Option("--teardown", help="Tear each exercise down after it.")] = False,
    step: Annotated[bool, typer.Option("--step", help="Pause before each step, and show it by hand.")] = False,
    source: Annotated[Path | None, typer.Option(metavar="DIR", help="Kubernetes' source, for reading steps.")] = None,
    topology: Annotated[str | None, typer.Option(metavar="NAME", help="Other nodes, on sim and local.")] = None,
    record_expected: Annotated[
        bool, typer.Option("--record-expected", help="Save what a real scheduler gives as the expected outputs.")
    ] = False,
    seed: Seed = 0,
    junit: Junit = None,
    yes: Yes = False,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    found, catalog = course_of(inventory)
    if record_expected and (dry_run or found.target_name(on) == "sim"):
        raise InputError("Expected outputs come from a real scheduler. Use --on local, without --dry-run.")
    exercises = _chosen(catalog, ids, all_, mine)
    settings = Settings(found.folder, topology, source and reader.root_of(source), seed, keep)
    narrator = TerminalNarrator(console(stderr=output is Format.json), stepping=step)
    conclusions = []
    with opened(on, inventory, kube_version, narrator, read_only=dry_run, seed=seed) as target:
        dry = DryRun(target, seed, narrator) if dry_run else None
        confirm(target, f"run {' '.join(exercise.id for exercise in exercises)}", yes or dry_run)
        options = batch.Options(whole_course=not ids, save=not dry, tear_down=teardown, as_expected=record_expected)
        for conclusion in batch.take(exercises, dry.target if dry else target, settings, narrator, options):
            show(narrator.out, conclusion)
            conclusions.append(conclusion)
    if dry:
        narrator.dry_run_ended(target.name)
    conclude(conclusions, output, junit, {"changes": dry.changes} if dry else {})


def _chosen(catalog: Catalog, ids: list[str] | None, all_: bool, mine: bool) -> Sequence[Exercise | Broken]:
    """A named exercise that does not load stops the command before anything is changed."""
    if bool(ids) == (all_ or mine):
        raise InputError("Name exercises or pass --all or --mine, as in `labctl run 001`. `labctl list` shows them.")
    if mine and not catalog.own_ids:
        raise InputError(f"{catalog.folder / 'exercises'} has no exercise of your own. `labctl new ID` starts one.")
    return list(map(catalog.get, ids)) if ids else catalog.get_each(catalog.own_ids if mine else catalog.ids)
