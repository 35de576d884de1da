"""`labctl explain`"""

from typing import Annotated

import typer

from labctl import library
from labctl.cli.analysis.options import ConfigFile, Files, Namespace, Plugins, Recursive, Topology, Verbose, reading
from labctl.cli.options import InventoryFile, KubeVersion, Output, OutputFormat


def command(
    files: Files,
    pod: Annotated[
        list[str] | None,
        typer.Option(
            "--pod", metavar="NAME", help="Explain only this pod, or this workload's pods, even if they are running."
        ),
    ] = None,
    namespace: Namespace = "default",
    topology: Topology = None,
    config: ConfigFile = None,
    seed: Annotated[
        int, typer.Option("--seed", min=0, help="Has no effect, because explain shows all tied nodes.")
    ] = 0,
    plugins: Plugins = None,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    verbose: Verbose = False,
    output: Output = OutputFormat.text,
) -> None:
    """It evaluates each pending pod on its own against every node, and shows the scores, the reasons for rejections,
    and changes that would let the pod schedule.

    No cluster is contacted.
    """
    options = reading(namespace, topology, plugins, recursive, kube_version, inventory)
    explainer = library.explainer(*files, pod=pod or (), config=config, **options)
    if output is OutputFormat.json:
        from labctl.report.analysis.explain_json import print_all

        print_all(explainer, options["progress"])
    else:
        from labctl.report.analysis.explain import show_all
        from labctl.report.console import console

        show_all(console(), explainer, verbose=verbose)
