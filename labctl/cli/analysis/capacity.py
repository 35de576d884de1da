"""`labctl capacity`"""

from typing import Annotated

import typer

from labctl import library
from labctl.analysis.capacity.spare import SpareNodes
from labctl.cli.analysis.options import ConfigFile, Files, Namespace, Plugins, Recursive, Topology, Verbose, reading
from labctl.cli.options import InventoryFile, KubeVersion, Output, OutputFormat, Seed
from labctl.common.errors import InputError
from labctl.report.analysis.capacity import show
from labctl.report.analysis.spare import show_spare
from labctl.report.console import console
from labctl.report.stdout import print_json


def command(
    files: Files,
    pod: Annotated[
        str | None, typer.Option(metavar="NAME", help="Count how many more replicas of this pod or workload fit.")
    ] = None,
    nodes_like: Annotated[
        str | None, typer.Option(metavar="NODE", help="Count how many copies of this node the pending pods need.")
    ] = None,
    survive: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL",
            help="For each value of this node label, test losing the nodes that have it. `node` and `zone` also work.",
        ),
    ] = None,
    spare: Annotated[
        bool, typer.Option("--spare", help="Find nodes that can all be drained, with every workload still whole.")
    ] = False,
    namespace: Namespace = "default",
    topology: Topology = None,
    config: ConfigFile = None,
    seed: Seed = 0,
    plugins: Plugins = None,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    verbose: Verbose = False,
    output: Output = OutputFormat.text,
) -> None:
    """Give one of --pod, --nodes-like, --survive and --spare.

    The files are applied first, as in `labctl simulate`. The answer takes account of quotas, DaemonSet pods and volume
    claims. No cluster is contacted.
    """
    if [pod, nodes_like, survive, spare or None].count(None) != 3:
        raise InputError("Give exactly one of --pod NAME, --nodes-like NODE, --survive LABEL and --spare.")
    options = reading(namespace, topology, plugins, recursive, kube_version, inventory)
    result = library.capacity(
        *files, pod=pod, nodes_like=nodes_like, survive=survive, spare=spare, seed=seed, config=config, **options
    )
    if output is OutputFormat.json:
        print_json(result)
    elif isinstance(result, SpareNodes):
        show_spare(console(), result, verbose=verbose)
    else:
        show(console(), result, verbose=verbose)
