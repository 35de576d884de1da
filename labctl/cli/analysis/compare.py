"""`labctl compare`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl import library
from labctl.analysis.compare.comparison import MOST_TRIALS
from labctl.analysis.inputs.files import paths_read
from labctl.cli.analysis.options import (
    Files,
    Html,
    Namespace,
    Plugins,
    Recursive,
    Reschedule,
    Topology,
    Verbose,
    reading,
)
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
        typer.Option(
            "--config",
            metavar="FILE",
            help="A scheduler config. Give two, or give one to compare it with the snapshot's config or the default.",
        ),
    ] = None,
    html: Html = None,
    namespace: Namespace = "default",
    topology: Topology = None,
    trials: Annotated[
        int | None,
        typer.Option(
            min=1, max=MOST_TRIALS, help="How many times to run each config. Default: 20, or 8 for over 2,000 pods."
        ),
    ] = None,
    seed: Seed = 0,
    reschedule: Reschedule = False,
    plugins: Plugins = None,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    verbose: Verbose = False,
    output: Output = OutputFormat.text,
) -> None:
    """It schedules the pending pods many times under each config, and reports whether the results differ by more than
    random tie-breaking explains.

    If no pod is pending, the running pods are scheduled again.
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
        show(console(), result, verbose=verbose)
