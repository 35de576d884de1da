"""Commands: scheduler apply, backups and restore."""

from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli.change import ConfigFile, Sets, Unsets, change_of
from labctl.cli.options import Format, InventoryFile, KubeVersion, On, Output, Yes, confirm, opened

if TYPE_CHECKING:
    from labctl.progress import Progress
    from labctl.targets.base import Target


def apply(
    sets: Sets = None,
    unsets: Unsets = None,
    config: ConfigFile = None,
    on: On = None,
    yes: Yes = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Change the scheduler's config, prove that it took, and roll back if it did not."""
    from labctl.report import console
    from labctl.report.surgery.plan import show_plans
    from labctl.report.surgery.status import rollout_json, show_rollout
    from labctl.surgery.rollout import survey
    from labctl.surgery.session import begin

    change = change_of(sets, unsets, config)
    out, progress = console.console(stderr=output is Format.json), console.TerminalProgress()
    with opened(on, inventory, kube_version, progress) as target:
        _settle(target, progress, yes)
        plans = survey.plan_hosts(target, change)
        show_plans(out, plans)
        if any(plan.edits for plan in plans.values()):
            confirm(target, "restart the scheduler with this config", yes)
        with begin(target, progress) as session:
            rollout = session.scheduler(change, as_shown=plans)
    if output is Format.json:
        console.print_json(rollout_json(target.name, rollout))
    else:
        show_rollout(out, rollout)


def backups(
    on: On = None, kube_version: KubeVersion = None, inventory: InventoryFile = None, output: Output = Format.text
) -> None:
    """List the original files that each host keeps."""
    from labctl.report import console
    from labctl.report.surgery.status import show_backups
    from labctl.surgery import status

    with opened(on, inventory, kube_version, console.TerminalProgress(), read_only=True) as target:
        found = status.backups(target)
    if output is Format.json:
        console.print_json({"target": target.name, "backups": found})
    else:
        show_backups(console.console(), found)


def restore(
    on: On = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Keep what others changed since the backup, as the new baseline.")
    ] = False,
    yes: Yes = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Put the cluster back as labctl found it, and archive that baseline."""
    from labctl.report import console
    from labctl.report.surgery.status import show_restoration, show_restored
    from labctl.surgery import status
    from labctl.surgery.session import begin

    out, progress = console.console(stderr=output is Format.json), console.TerminalProgress()
    with opened(on, inventory, kube_version, progress) as target:
        _settle(target, progress, yes)
        if restoration := status.restoration(target, accept=accept):
            show_restoration(out, restoration)
            confirm(target, "put everything back as labctl found it", yes)
        with begin(target, progress) as session:
            files = session.restore(accept=accept) if restoration else []
    if output is Format.json:
        console.print_json({"target": target.name, "changed": bool(restoration), "files": files})
    elif restoration:
        show_restored(out, files)
    else:
        out.print(f"There is nothing to restore on {target.name}.")


def _settle(target: "Target", progress: "Progress", yes: bool) -> None:
    """A plan made on top of half a change would not be the one that runs."""
    from labctl.surgery import status
    from labctl.surgery.session import begin

    if status.outstanding(target):
        confirm(target, "finish or undo an outstanding change", yes)
        with begin(target, progress):
            pass
