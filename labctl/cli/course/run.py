"""`labctl run`"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from labctl.cli import multi_target
from labctl.cli.course.results import Junit, Verbose, conclude, show
from labctl.cli.options import (
    Binaries,
    ExerciseIds,
    InventoryFile,
    KubeVersion,
    Output,
    OutputFormat,
    Seed,
    Yes,
    confirm_exercise_change,
    course_of,
    opened,
)
from labctl.common.errors import InputError
from labctl.course.catalog import Broken, Catalog, Exercise
from labctl.course.narrator import Narrator
from labctl.course.records import expected
from labctl.course.runner import batch
from labctl.course.runner.conclusion import Conclusion, stopped
from labctl.course.runner.dryrun import DryRun
from labctl.course.settings import RunSettings
from labctl.course.source import reader
from labctl.report.classroom import clusters
from labctl.report.console import console
from labctl.report.course.run import TerminalNarrator
from labctl.report.outputs import JUNIT
from labctl.report.surgery.warnings import WarningsOnly

Dry = Annotated[bool, typer.Option("--dry-run", help="Run on a simulated copy of the target, and print each change.")]


def command(
    ids: ExerciseIds = None,
    all_: Annotated[bool, typer.Option("--all", help="Run every exercise.")] = False,
    mine: Annotated[bool, typer.Option("--mine", help="Run every exercise that you have written.")] = False,
    on: multi_target.Ons = None,
    dry_run: Dry = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="On your own cluster, keep cordons, taints and large pods too.")
    ] = False,
    teardown: Annotated[bool, typer.Option("--teardown", help="Tear each exercise down after it has run.")] = False,
    step: Annotated[
        bool, typer.Option("--step", help="Pause before each step, and show the commands that do it by hand.")
    ] = False,
    source: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A Kubernetes source tree, for steps that show its code.")
    ] = None,
    topology: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this set of fake nodes, on sim and local.")
    ] = None,
    record_expected: Annotated[
        bool, typer.Option("--record-expected", help="Save a real scheduler's results as the expected outputs.")
    ] = False,
    seed: Seed = 0,
    verbose: Verbose = False,
    junit: Junit = None,
    yes: Yes = False,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    binaries: Binaries = None,
    output: Output = OutputFormat.text,
) -> None:
    found, catalog = course_of(inventory)
    first, *others = names = multi_target.named(found, on)
    _check_options(names, record_expected=record_expected, dry_run=dry_run, step=step, binaries=binaries)
    exercises = _chosen(catalog, ids, all_, mine)
    if junit:
        JUNIT.check(junit, [inventory])
    for exercise in exercises:
        if record_expected and isinstance(exercise, Exercise):
            expected.check_writable(exercise)
    # --all and --mine leave out the exercises that disrupt the user's cluster.
    disrupting = [each for each in exercises if ids and isinstance(each, Exercise) and each.disrupts]
    action = f"run {' '.join(exercise.id for exercise in exercises)}"
    action += "".join(f" ({exercise.id} {exercise.disrupts})" for exercise in disrupting)
    settings = RunSettings(found.folder, topology, source and reader.root_of(source), seed, keep=keep)
    options = batch.BatchOptions(
        whole_course=not ids, save=not dry_run, tear_down=teardown, as_expected=record_expected
    )
    job = _Job(inventory, kube_version, binaries, settings, options, action, dry_run)
    terminal = TerminalNarrator(console(stderr=output is OutputFormat.json), stepping=step)
    if others:
        multi_target.confirm(found, names, action, yes or dry_run)
        each = multi_target.side_by_side(names, partial(job.unattended, [exercise.id for exercise in exercises]))
        runs = {name: _or_stopped(name, ran, exercises) for name, ran in each.items()}
        clusters.show_runs(terminal.out, {name: ran.conclusions for name, ran in runs.items()})
    else:
        runs = {first: job.run(exercises, first, terminal, yes, lambda ended: show(terminal.out, ended, verbose))}
    if dry_run:
        terminal.dry_run_ended("each target" if others else first)
    changes = {name: ran.changes for name, ran in runs.items()} if others else runs[first].changes
    conclusions = [conclusion for ran in runs.values() for conclusion in ran.conclusions]
    conclude(conclusions, output, junit, {"changes": changes} if dry_run else {}, summary=not others)


def _check_options(
    names: list[str], *, record_expected: bool, dry_run: bool, step: bool, binaries: Path | None
) -> None:
    if record_expected and (dry_run or names[0] == "sim"):
        raise InputError("Expected outputs come from a real scheduler. Use --on local, without --dry-run.")
    if names[1:] and (step or record_expected):
        raise InputError("--step and --record-expected take one target")
    if binaries and "local" not in names:
        raise InputError("--binaries is for the target local. Add --on local.")


class _Ran(NamedTuple):
    conclusions: list[Conclusion]
    changes: list[str]  # for a dry run: the changes that a real run would make


class _Job(NamedTuple):
    """How to run exercises on each target."""

    inventory: Path | None
    kube_version: str | None
    binaries: Path | None
    settings: RunSettings
    options: batch.BatchOptions
    action: str
    dry_run: bool

    def run(
        self,
        exercises: Sequence[Exercise | Broken],
        name: str,
        narrator: Narrator,
        yes: bool,
        ended: Callable[[Conclusion], None] = lambda conclusion: None,
    ) -> _Ran:
        conclusions, seed, own = [], self.settings.seed, self.binaries if name == "local" else None
        with opened(
            name, self.inventory, self.kube_version, narrator, read_only=self.dry_run, seed=seed, binaries=own
        ) as target:
            dry = DryRun(target, seed, narrator) if self.dry_run else None
            confirm_exercise_change(target, self.action, yes or self.dry_run)
            for each in batch.take(exercises, dry.target if dry else target, self.settings, narrator, self.options):
                conclusions.append(each)
                ended(each)
        return _Ran(conclusions, dry.changes if dry else [])

    def unattended(self, ids: list[str], name: str) -> _Ran:
        """Run as one of several processes. Each loads the exercises itself, since their code cannot be sent to it."""
        return self.run(Catalog(self.settings.folder).get_each(ids), name, WarningsOnly(name), yes=True)


def _or_stopped(name: str, ran: _Ran | clusters.TargetFailure, exercises: Sequence[Exercise | Broken]) -> _Ran:
    if isinstance(ran, _Ran):
        return ran
    return _Ran([stopped(exercise, name, ran.error, ran.exit_code) for exercise in exercises], [])


def _chosen(catalog: Catalog, ids: list[str] | None, all_: bool, mine: bool) -> Sequence[Exercise | Broken]:
    """Return the exercises to run. A named exercise that does not load stops the command before anything is changed."""
    if bool(ids) == (all_ or mine):
        raise InputError("Name exercises or pass --all or --mine, as in `labctl run 001`. `labctl list` shows them.")
    if mine and not catalog.own_ids:
        raise InputError(f"{catalog.folder / 'exercises'} has no exercise of your own. `labctl new ID` starts one.")
    return list(map(catalog.get, ids)) if ids else catalog.get_each(catalog.own_ids if mine else catalog.ids)
