"""`labctl simulate`"""

from itertools import combinations
from pathlib import Path
from typing import Annotated

import typer

from labctl import library
from labctl.analysis.inputs.files import paths_read
from labctl.analysis.inputs.snapshot_file import SAVED_CLUSTER
from labctl.cli.analysis.options import (
    ConfigFile,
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
from labctl.common.errors import InputError, NotModelled
from labctl.common.writing import is_stream, same_file
from labctl.report.outputs import JUNIT, PAGE
from labctl.report.stdout import print_json

Drain = Annotated[
    list[str] | None,
    typer.Option(
        "--drain", metavar="NODES", help="Drain a node, or all nodes with LABEL=VALUE, as kubectl drain would."
    ),
]
Rolling = Annotated[
    bool,
    typer.Option(
        "--rolling", help="Drain the nodes one at a time, and uncordon each before the next, as in an upgrade."
    ),
]
Lose = Annotated[
    list[str] | None,
    typer.Option(
        "--lose",
        metavar="NODES",
        help="Delete a node, or all nodes with LABEL=VALUE, and their pods at once.",
    ),
]
Unreachable = Annotated[
    list[str] | None,
    typer.Option(
        "--unreachable",
        metavar="NODES",
        help="Have a node, or all nodes with LABEL=VALUE, stop answering but stay in the cluster, as in an outage.",
    ),
]
HelmRelease = Annotated[
    str | None,
    typer.Option(
        "--helm-release",
        metavar="NAME",
        help="The applied files are this Helm release's whole new content, so its other objects are removed.",
    ),
]
Check = Annotated[
    bool,
    typer.Option("--check", help="Exit 1 if a workload or pod ends up worse off or stuck, or if labctl cannot tell."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore",
        metavar="KIND/NAME",
        help="Do not fail --check for this object's problems. Also KIND/NAMESPACE/NAME. A name may contain *.",
    ),
]
Save = Annotated[
    Path | None,
    typer.Option(metavar="FILE", dir_okay=False, help="Write the resulting cluster as a snapshot, to go on from it."),
]
Junit = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write the result of --check as JUnit XML.")
]


def command(
    files: Files,
    helm_release: HelmRelease = None,
    drain: Drain = None,
    rolling: Rolling = False,
    lose: Lose = None,
    unreachable: Unreachable = None,
    check: Check = False,
    ignore: Ignore = None,
    save: Save = None,
    junit: Junit = None,
    html: Html = None,
    namespace: Namespace = "default",
    topology: Topology = None,
    config: ConfigFile = None,
    seed: Seed = 0,
    reschedule: Reschedule = False,
    plugins: Plugins = None,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    verbose: Verbose = False,
    output: Output = OutputFormat.text,
) -> None:
    """It simulates the controllers and the scheduler until the cluster settles. It then shows which workloads finish or
    get stuck, which pods are evicted or stay Pending, and where pods go. No cluster is contacted.

    Objects with a uid, as in a snapshot or a kubectl dump, are the cluster as it is now. The other objects are applied
    to it in order, as kubectl apply would.
    """
    outputs = {"--junit": junit, "--html": html, "--save": save}
    for (option, path), (other, other_path) in combinations(outputs.items(), 2):
        if path and other_path and same_file(path, other_path) and not is_stream(path):
            raise InputError(f"{option} and {other} both name {other_path}. Give each its own file.")
    for kind, path in ((JUNIT, junit), (PAGE, html), (SAVED_CLUSTER, save)):
        if path:
            kind.check(path, [*paths_read(files, recursive=recursive), config, plugins, inventory])
    options = reading(namespace, topology, plugins, recursive, kube_version, inventory)
    options["helm_release"] = helm_release
    result = library.simulate(
        *files,
        drain=drain or (),
        rolling=rolling,
        lose=lose or (),
        unreachable=unreachable or (),
        ignore=ignore or (),
        reschedule=reschedule,
        save=save,
        seed=seed,
        config=config,
        **options,
    )
    if junit:
        from labctl.report.analysis.simulate.junit import as_junit

        JUNIT.write(junit, as_junit(result))
    if result.not_modelled and not (check or result.pods or result.evicted):
        subject, cause = next(iter(result.not_modelled.items()))
        raise NotModelled(f"{'pod ' * (subject not in result.workloads)}{subject}: {cause}")
    if html:
        from labctl.report.analysis import pages

        PAGE.write(html, pages.of_simulation(result))
    if output is OutputFormat.json:
        print_json(result)
    else:
        from labctl.report.analysis.simulate.terminal import show
        from labctl.report.console import console

        show(console(), result, checking=check, verbose=verbose)
    if check and result.verdict != "pass":
        raise typer.Exit(1)
