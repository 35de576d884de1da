"""`labctl kind up`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import InventoryFile, Output, OutputFormat
from labctl.report import kind as report
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.targets.inventory import KIND, KIND_PREFIX, find
from labctl.targets.kind import cluster


def command(
    topology: Annotated[
        str | None,
        typer.Option("--topology", metavar="NAME", help=f"The nodes to create. Default: {cluster.DEFAULT_TOPOLOGY}."),
    ] = None,
    image: Annotated[
        str | None,
        typer.Option("--image", metavar="IMAGE", help="The node image. Default: $LABCTL_KIND_IMAGE, or kindest/node."),
    ] = None,
    kube_version: Annotated[
        str | None, typer.Option("--kube-version", metavar="RELEASE", help="The Kubernetes release. Default: 1.34.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            "--config", metavar="FILE", help="A kind config with more settings. Default: $LABCTL_KIND_CONFIG, if set."
        ),
    ] = None,
    inventory: InventoryFile = None,
    output: Output = OutputFormat.text,
) -> None:
    """It needs docker, podman or nerdctl. If you have no kind, labctl downloads it from conda-forge.

    Your other kind clusters and ~/.kube/config are left alone.
    """
    known = find(inventory)
    request = cluster.KindRequest(known.folder, topology, kube_version, image, config)
    with closing(cluster.up(request, TerminalProgress())) as target:
        target.api.version()  # fails if the API server is not running
        running = cluster.summary(target)
    on = KIND_PREFIX + running.name if KIND in known.clusters else KIND
    print_json(running) if output is OutputFormat.json else report.show_up(running, on)
