"""Commands: local up and down."""

from typing import Annotated

import typer

from labctl.cli.options import Format, KubeVersion, Output
from labctl.errors import TargetError

app = typer.Typer(no_args_is_help=True, help="Start or end a real control plane on this machine's loopback.")


@app.command()
def up(kube_version: KubeVersion = None, output: Output = Format.text) -> None:
    """Start the local cluster, or whatever of it has stopped.

    The first use of a release downloads its binaries from conda-forge.
    """
    from labctl.kube.versions import releases
    from labctl.report import local as report
    from labctl.report.console import TerminalProgress, print_json
    from labctl.targets.local.cluster import LocalCluster

    cluster = LocalCluster(releases.named(kube_version), TerminalProgress())
    with cluster.up():
        if problems := cluster.problems():
            cure = f"Its manifests are under {cluster.files.root}. `labctl local down` gives a fresh start."
            raise TargetError("\n".join([*problems, cure]))
        running = cluster.summary()
    print_json(running) if output is Format.json else report.show_up(running)


@app.command()
def down(
    kube_version: Annotated[
        str | None, typer.Option("--kube-version", metavar="RELEASE", help="Default: every release.")
    ] = None,
    output: Output = Format.text,
) -> None:
    """End the local cluster's processes and delete it.

    Run records and the downloaded binaries stay.
    """
    from labctl.kube.versions import releases
    from labctl.report import local as report
    from labctl.report.console import print_json
    from labctl.targets.local.cluster import take_down

    removed = take_down([releases.named(kube_version)] if kube_version else releases.RELEASES.values())
    print_json({"removed": removed}) if output is Format.json else report.show_down(removed)
