"""`labctl scheduler plan`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl.analysis.inputs.files import read_bytes, source_of
from labctl.cli.options import InventoryFile, KubeVersion, On, Output, OutputFormat, opened
from labctl.cli.scheduler.change import ConfigFile, Sets, Unsets, change_of
from labctl.cli.scheduler.notes import on_plans
from labctl.common.errors import InputError
from labctl.report import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.report.surgery.plan import plan_json, show_notes, show_plan, show_preview, show_written
from labctl.surgery.editing import offline
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.rollout import survey


def command(
    sets: Sets = None,
    unsets: Unsets = None,
    config: ConfigFile = None,
    manifest: Annotated[
        Path | None, typer.Option("--manifest", metavar="FILE", help="Work offline, from a copy of the manifest.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="With --manifest: write the new manifest and config here."),
    ] = None,
    on: On = None,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = OutputFormat.text,
) -> None:
    """With --manifest, the Kubernetes release defaults to that of the manifest's image.

    If the manifest names a config file, pass a copy of that file with --config.
    """
    if manifest and on:
        raise InputError("Give --manifest to work offline, or --on to read a target, but not both.")
    if out and not manifest:
        raise InputError("--out needs --manifest. To make the change on a target, use `labctl scheduler apply`.")
    change = change_of(sets, unsets, config)
    if manifest:
        return _plan_offline(manifest, config, change, out, kube_version, output)

    with opened(on, inventory, kube_version, TerminalProgress(), read_only=True) as target:
        plans = survey.plan_hosts(target, change)
        notes = on_plans(plans.values(), target)
    warnings = survey.differences(plans)
    if output is OutputFormat.json:
        hosts = {name: plan_json(plan) for name, plan in plans.items()}
        return print_json({"target": target.name, "hosts": hosts, "warnings": warnings, "notes": notes})
    return show_preview(console.console(), plans, warnings, notes)


def _plan_offline(
    manifest: Path,
    config: Path | None,
    change: SettingsChange,
    out: Path | None,
    kube_version: str | None,
    output: OutputFormat,
) -> None:
    plan, files = offline.plan_files(
        source_of(manifest), read_bytes(manifest), change, kube_version, to_write=bool(out)
    )
    written = offline.write(out, files, inputs=[manifest, *filter(None, [config])]) if out else []
    notes = on_plans([plan], None)
    if output is OutputFormat.json:
        print_json(plan_json(plan) | {"written": [str(path) for path in written], "notes": notes})
        return
    show_plan(console.console(), plan)
    show_notes(console.console(), notes)
    if written:
        show_written(console.console(), written[0], written[1], plan)
