"""`labctl teardown`"""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from labctl.cli import multi_target
from labctl.cli.options import (
    ExerciseId,
    InventoryFile,
    KubeVersion,
    Output,
    OutputFormat,
    Yes,
    confirm_exercise_change,
    course_of,
    opened,
)
from labctl.common.errors import InputError
from labctl.course.narrator import Narrator
from labctl.course.runner import steps
from labctl.course.runner.dryrun import DryRun
from labctl.course.settings import RunSettings
from labctl.report.classroom import clusters
from labctl.report.console import console
from labctl.report.course.run import TerminalNarrator
from labctl.report.stdout import print_json
from labctl.report.surgery.warnings import WarningsOnly
from labctl.targets.base import made_by_labctl

Dry = Annotated[bool, typer.Option("--dry-run", help="Run on a simulated copy of the target, and print each change.")]


def command(
    exercise_id: ExerciseId = "",
    on: multi_target.Ons = None,
    restore: Annotated[bool, typer.Option("--restore", help="Also put the cluster back as labctl found it.")] = False,
    accept: Annotated[
        bool, typer.Option("--accept", help="With --restore, keep a manifest that someone else has changed.")
    ] = False,
    dry_run: Dry = False,
    yes: Yes = False,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    found, catalog = course_of(inventory)
    if accept and not restore:
        raise InputError("--accept goes with --restore")
    only = catalog.known(exercise_id) if exercise_id else None
    job = _Job(inventory, kube_version, RunSettings(found.folder), only, restore, accept, dry_run)

    def as_json(name: str, done: steps.TornDown | clusters.TargetFailure) -> object:
        if isinstance(done, clusters.TargetFailure):
            return done
        return {"target": name, "tornDown": done.exercise, "files": done.restored, "dryRun": dry_run}

    first, *others = names = multi_target.named(found, on)
    if others:
        multi_target.confirm(found, names, job.action, yes or dry_run)
        each = multi_target.side_by_side(names, job.unattended)
        if output is OutputFormat.json:
            multi_target.print_targets({name: as_json(name, done) for name, done in each.items()})
        else:
            clusters.show_teardown(console(), each, restore=restore, dry_run=dry_run)
        multi_target.end(each)
    narrator = TerminalNarrator(console(stderr=output is OutputFormat.json))
    done = job.tear_down(first, narrator, yes)
    if output is OutputFormat.json:
        print_json(as_json(first, done))
    elif dry_run:
        narrator.dry_run_ended(first)
    else:
        narrator.torn_down(first, done, restore=restore)


class _Job(NamedTuple):
    """What to tear down on each target."""

    inventory: Path | None
    kube_version: str | None
    settings: RunSettings
    only: str | None
    restore: bool
    accept: bool
    dry_run: bool

    @property
    def action(self) -> str:
        return "tear down and restore" if self.restore else "tear down"

    def tear_down(self, name: str, narrator: Narrator, yes: bool) -> steps.TornDown:
        with opened(name, self.inventory, self.kube_version, narrator, read_only=self.dry_run, create=False) as target:
            if not (yes or self.dry_run or made_by_labctl(target)) and steps.has_work(target, restore=self.restore):
                confirm_exercise_change(target, self.action, yes)
            subject = DryRun(target, 0, narrator).target if self.dry_run else target
            return steps.teardown(
                subject, self.settings, narrator, only=self.only, restore=self.restore, accept=self.accept
            )

    def unattended(self, name: str) -> steps.TornDown:
        return self.tear_down(name, WarningsOnly(name), yes=True)
