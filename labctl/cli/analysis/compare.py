"""`labctl compare`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl import library
from labctl.analysis.compare.comparison import MOST_TRIALS
from labctl.analysis.inputs.files import paths_read
from labctl.cli.analysis.options import Files, Html, Namespace, Plugins, Recursive, Reschedule, Topology, reading
from labctl.cli.options import InventoryFile, KubeVersion, Output, OutputFormat, Seed
from labctl.common.errors import InputError
from labctl.report.analysis.compare import show
from labctl.report.console import console
from labctl.report.outputs import PAGE
from labctl.report.stdout import print_json


def command(
    files: Files,
    config: Annotated[
        list[Path] | None,
        typer.Option("--config", metavar="FILE", help="Twice; or once, to compare with a snapshot's or the default."),
    ] = None,
    html: Html = None,
    namespace: Namespace = "default",
    topology: Topology = None,
    trials: Annotated[
        int | None, typer.Option(min=1, max=MOST_TRIALS, help="Runs of each config. Default: 20, or 8 for many pods.")
    ] = None,
    seed: Seed = 0,
    reschedule: Reschedule = False,
    plugins: Plugins = None,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = OutputFormat.text,
) -> None:
    """
    It says whether the difference is more than ties explain. If no pod is pending, the running ones are placed again.
    """
    if not (config := config or []) and not plugins:
        raise InputError("Missing option '--config'. Give a config to compare, or --plugins.")
    if html:
        PAGE.check(html, [*paths_read(files, recursive=recursive), *config, plugins, inventory])
    options = reading(namespace, topology, plugins, recursive, kube_version, inventory)
    result = library.compare(*files, config=config, trials=trials, reschedule=reschedule, seed=seed, **options)
    if html:
        from labctl.report.analysis import pages

        PAGE.write(html, pages.of_comparison(result))
    if output is OutputFormat.json:
        print_json(result)
    else:
        show(console(), result)
