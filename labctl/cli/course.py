"""Commands: run, verify, teardown and status."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli.options import (
    ExerciseId,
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
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.course.records.checks import Result

app = typer.Typer()

Dry = Annotated[bool, typer.Option("--dry-run", help="Run on a simulated twin, and print each change.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the checks as JUnit XML.")]


@app.command()
def run(
    ids: ExerciseIds = None,
    all_: Annotated[bool, typer.Option("--all", help="Run every exercise.")] = False,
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
    """Run exercises, and leave the lab standing."""
    from labctl.course.runner import batch
    from labctl.course.runner.dryrun import DryRun
    from labctl.course.settings import Settings
    from labctl.course.source import reader
    from labctl.report.console import console
    from labctl.report.course.results import show_result
    from labctl.report.course.run import TerminalNarrator

    found, catalog = course_of(inventory)
    if bool(ids) == all_:
        raise InputError("Name exercises or pass --all, as in `labctl run 001`. `labctl list` shows them.")
    if record_expected and (dry_run or found.target_name(on) == "sim"):
        raise InputError("Expected outputs come from a real scheduler. Use --on local, without --dry-run.")
    exercises = [catalog.get(exercise_id) for exercise_id in ids or catalog.ids]
    settings = Settings(found.folder, topology, source and reader.root_of(source), seed, keep)
    narrator = TerminalNarrator(console(stderr=output is Format.json), stepping=step)
    results = []
    with opened(on, inventory, kube_version, narrator, read_only=dry_run, seed=seed) as target:
        dry = DryRun(target, seed, narrator) if dry_run else None
        confirm(target, f"run {' '.join(exercise.id for exercise in exercises)}", yes or dry_run)
        options = {"whole_course": all_, "save": not dry, "tear_down": teardown, "as_expected": record_expected}
        for result in batch.take(exercises, dry.target if dry else target, settings, narrator, **options):
            show_result(narrator.out, result)
            results.append(result)
    if dry:
        narrator.dry_run_ended(target.name)
    _conclude(results, output, junit, {"changes": dry.changes} if dry else {})


@app.command()
def verify(
    ids: ExerciseIds = None,
    on: On = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Judge this record.")] = None,
    junit: Junit = None,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    """Judge the newest records again, offline. On sim, first run what has none."""
    from labctl.course.runner import verification
    from labctl.report.console import TerminalProgress, console
    from labctl.report.course.results import show_result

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
    _conclude([entry.result for entry in entries], output, junit, {})


@app.command()
def teardown(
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
    """Run the standing exercise's teardown."""
    from labctl.course.runner import steps
    from labctl.course.runner.dryrun import DryRun
    from labctl.course.settings import Settings
    from labctl.report.console import console, print_json
    from labctl.report.course.run import TerminalNarrator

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


@app.command()
def status(
    on: On = None, inventory: InventoryFile = None, kube_version: KubeVersion = None, output: Output = Format.text
) -> None:
    """Show what stands on a target, and any unfinished change."""
    from labctl.report.console import TerminalProgress, console, print_json
    from labctl.report.surgery.status import show_status
    from labctl.surgery.status import read

    with opened(on, inventory, kube_version, TerminalProgress(), read_only=True) as target:
        state = read(target)
    if output is Format.json:
        print_json(state)
    else:
        show_status(console(), state)


def _conclude(results: Sequence["Result"], output: Format, junit: Path | None, extra: dict[str, object]) -> None:
    from labctl.report.console import console, print_json
    from labctl.report.course.results import show_summary

    if output is Format.json:
        print_json({"exercises": results, **extra})
    else:
        show_summary(console(), results)
    if junit:
        from labctl.report.course.junit import as_junit

        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(as_junit(results))
    if any(result.status == "fail" for result in results):
        raise typer.Exit(1)
