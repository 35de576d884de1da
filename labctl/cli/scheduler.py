"""Commands: the scheduler's config: check, plan, apply, backups and restore."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli import surgery
from labctl.cli.change import ConfigFile, Sets, Unsets, change_of
from labctl.cli.options import Format, InventoryFile, KubeVersion, On, Output, opened
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.surgery.editing.change import Change

app = typer.Typer(no_args_is_help=True, help="Check, plan, apply and restore changes to the scheduler's config.")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A KubeSchedulerConfiguration, or - for stdin.")],
    feature_gates: Annotated[
        list[str] | None, typer.Option("--feature-gates", metavar="GATE=BOOL,...", help="As the scheduler has them.")
    ] = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    """Say whether the scheduler would accept a config file."""
    from labctl.analysis.inputs.files import read_bytes, source_of
    from labctl.kube.config import standalone
    from labctl.kube.versions import releases
    from labctl.report import console
    from labctl.report.surgery.plan import show_verdict

    verdict = standalone.check(read_bytes(file), source_of(file), releases.named(kube_version), feature_gates or [])
    if output is Format.json:
        console.print_json(verdict)
    elif verdict.accepted:
        show_verdict(console.console(), verdict)
    if not verdict.accepted:
        raise InputError(f"kube-scheduler {verdict.release} would refuse {verdict.error}")


@app.command()
def plan(
    sets: Sets = None,
    unsets: Unsets = None,
    config: ConfigFile = None,
    manifest: Annotated[
        Path | None, typer.Option("--manifest", metavar="FILE", help="Work offline, from a copy of the manifest.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="With --manifest: write the two files here.")
    ] = None,
    on: On = None,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Show the edits that a change needs, and make none.

    With --manifest, the release is by default that of its image. If it names a config file, pass a copy of that file
    with --config.
    """
    from labctl.report import console
    from labctl.report.surgery.plan import plan_json, show_preview

    if manifest and on:
        raise InputError("Give --manifest to work offline, or --on to read a target, but not both.")
    if out and not manifest:
        raise InputError("--out needs --manifest. To make the change on a target, use `labctl scheduler apply`.")
    change = change_of(sets, unsets, config)
    if manifest:
        return _plan_offline(manifest, config, change, out, kube_version, output)

    from labctl.surgery.rollout import survey

    with opened(on, inventory, kube_version, console.TerminalProgress(), read_only=True) as target:
        plans = survey.plan_hosts(target, change)
    warnings = survey.differences(plans)
    if output is Format.json:
        hosts = {name: plan_json(plan) for name, plan in plans.items()}
        return console.print_json({"target": target.name, "hosts": hosts, "warnings": warnings})
    return show_preview(console.console(), plans, warnings)


def _plan_offline(
    manifest: Path, config: Path | None, change: "Change", out: Path | None, kube_version: str | None, output: Format
) -> None:
    from labctl.analysis.inputs.files import read_bytes, source_of
    from labctl.report import console
    from labctl.report.surgery.plan import plan_json, show_plan, show_written
    from labctl.surgery.editing import offline

    plan, files = offline.plan_files(source_of(manifest), read_bytes(manifest), change, kube_version)
    written = offline.write(out, files, inputs=[manifest, *filter(None, [config])]) if out else []
    if output is Format.json:
        console.print_json(plan_json(plan) | {"written": [str(path) for path in written]})
        return
    show_plan(console.console(), plan)
    if written:
        show_written(console.console(), written[0], written[1], plan)


for command in (surgery.apply, surgery.backups, surgery.restore):
    app.command()(command)
