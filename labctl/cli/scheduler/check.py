"""`labctl scheduler check`"""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from labctl.analysis.inputs import configs
from labctl.cli.options import KubeVersion, Output, OutputFormat
from labctl.common.errors import InputError
from labctl.kube.component import gateflags
from labctl.kube.config import standalone
from labctl.kube.versions import releases
from labctl.report import console
from labctl.report.stdout import print_json
from labctl.report.surgery.plan import show_notes, show_verdict
from labctl.scheduler.cycle.sampling import why_idle


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A KubeSchedulerConfiguration, or - for stdin.")],
    feature_gates: Annotated[
        list[str] | None,
        typer.Option("--feature-gates", metavar="GATE=BOOL,...", help="The scheduler's feature gates."),
    ] = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    release = gateflags.applied(releases.named(kube_version), feature_gates or [])
    verdict = standalone.check(*configs.read(file), release)
    notes = list(filter(None, [why_idle(None)])) if any(verdict.percentages) else []
    if output is OutputFormat.json:
        print_json(asdict(verdict) | {"notes": notes})
    elif verdict.accepted:
        show_verdict(console.console(), verdict)
        show_notes(console.console(), notes)
    if not verdict.accepted:
        raise InputError(f"kube-scheduler {verdict.release} would refuse {verdict.error}")
