"""`labctl local down`"""

from typing import Annotated

import typer

from labctl.cli.options import Output, OutputFormat
from labctl.kube.versions import releases
from labctl.report import local as report
from labctl.report.stdout import print_json
from labctl.targets.local.cluster import existing, take_down


def command(
    kube_version: Annotated[
        str | None, typer.Option("--kube-version", metavar="RELEASE", help="The release to remove. Default: all.")
    ] = None,
    output: Output = OutputFormat.text,
) -> None:
    """Run records and the downloaded Kubernetes binaries are kept."""
    removed = take_down([releases.named(kube_version)] if kube_version else existing())
    print_json({"removed": removed}) if output is OutputFormat.json else report.show_down(removed)
