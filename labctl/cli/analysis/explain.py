"""`labctl explain`"""

from typing import Annotated

import typer

from labctl.analysis.explain.explainer import Explainer
from labctl.analysis.inputs.scenario import Inputs, load
from labctl.cli.analysis.options import ConfigFile, Files, Plugins, Recursive, Topology, classes_in
from labctl.cli.options import Format, InventoryFile, KubeVersion, Output
from labctl.report.analysis import explain as view
from labctl.report.console import TerminalProgress, console


def command(
    files: Files,
    pod: Annotated[
        list[str] | None,
        typer.Option("--pod", metavar="NAME", help="Only this pod, or this controller's. It may be a running one."),
    ] = None,
    topology: Topology = None,
    config: ConfigFile = None,
    seed: Annotated[int, typer.Option("--seed", min=0, help="Changes nothing: every tied node is shown.")] = 0,
    plugins: Plugins = None,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Each pending pod is judged alone, against every node. Nothing is bound or evicted."""
    progress = TerminalProgress()
    inputs = Inputs(files, recursive, topology, inventory, kube_version, classes_in(plugins))
    cluster, [(_, settings)] = load(inputs, [config], progress)
    explainer = Explainer(cluster, settings, pod or [])
    if output is Format.json:
        view.print_all(explainer, progress)
    elif explainer.groups or explainer.not_modelled:
        view.show_all(console(), explainer)
    else:
        console().print("No pod is pending. To judge a running pod, add --pod NAME.")
