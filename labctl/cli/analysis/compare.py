"""`labctl compare`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl.analysis.compare import compare, usual_trials
from labctl.analysis.inputs.scenario import Inputs, load
from labctl.analysis.simulate import count_pending, lifted, movable
from labctl.cli.analysis.options import Files, Plugins, Recursive, Reschedule, Topology, classes_in
from labctl.cli.options import Format, InventoryFile, KubeVersion, Output, Seed
from labctl.errors import InputError
from labctl.report.analysis.compare import show
from labctl.report.console import TerminalProgress, console, print_json

MOST_TRIALS = 1000


def command(
    files: Files,
    config: Annotated[
        list[Path] | None,
        typer.Option("--config", metavar="FILE", help="Twice; or once, to compare with a snapshot's or the default."),
    ] = None,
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
    output: Output = Format.text,
) -> None:
    """
    It says whether the difference is more than ties explain. If no pod is pending, the running ones are placed again.
    """
    if not (config := config or []) and not plugins:
        raise InputError("Missing option '--config'. Give a config to compare, or --plugins.")
    if len(config) > 2:
        raise InputError(f"compare takes two configs, and got {len(config)}.")
    progress = TerminalProgress()
    inputs = Inputs(files, recursive, topology, inventory, kube_version, classes_in(plugins))
    given, configs = load(inputs, [None, None, *config][-2:], progress)
    cluster = given
    if reschedule or not count_pending(given):
        cluster = lifted(given, movable(given, [settings for _, settings in configs], progress))
    elif count_pending(given) < len(given.pods):
        progress.note("Only pending pods are compared. To place the running ones again too, add --reschedule.")
    if not count_pending(cluster):
        raise InputError("There is no pod to place, so there is nothing to compare.")
    trials = trials or usual_trials(count_pending(cluster))
    with progress.counting("trials", 2 * trials) as advance:
        result = compare(cluster, configs, range(seed, seed + trials), advance)
    if output is Format.json:
        print_json(result)
    else:
        show(console(), result, given, cluster)
