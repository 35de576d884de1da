"""Commands: simulate, explain, compare and snapshot."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import Format, InventoryFile, KubeVersion, On, Output, Seed, opened
from labctl.errors import InputError

app = typer.Typer()

MOST_TRIALS = 1000

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Kubernetes objects in YAML or JSON, a folder of them, or -.")
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read subfolders too.")]
Topology = Annotated[
    str | None, typer.Option("--topology", metavar="NAME", help="Add made-up nodes, such as pair or fleet:500.")
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A scheduler config. Default: a snapshot's own, or the release's."),
]
Reschedule = Annotated[bool, typer.Option("--reschedule", help="Place the running pods again too, from scratch.")]


class Saved(StrEnum):
    yaml = "yaml"
    json = "json"
    text = "text"


@app.command()
def explain(
    files: Files,
    pod: Annotated[
        list[str] | None,
        typer.Option("--pod", metavar="NAME", help="Only this pod, or this controller's. It may be a running one."),
    ] = None,
    topology: Topology = None,
    config: ConfigFile = None,
    seed: Annotated[int, typer.Option("--seed", min=0, help="Changes nothing: every tied node is shown.")] = 0,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Say why a pod goes to one node, or stays Pending.

    Each pending pod is judged alone, against every node. Nothing is bound or evicted.
    """
    from labctl.analysis.explain import Explainer
    from labctl.analysis.inputs.scenario import Inputs, load
    from labctl.report.analysis import explain as view
    from labctl.report.console import TerminalProgress, console

    progress = TerminalProgress()
    cluster, [(_, settings)] = load(Inputs(files, recursive, topology, inventory, kube_version), [config], progress)
    explainer = Explainer(cluster, settings, pod or [])
    if output is Format.json:
        view.print_all(explainer, progress)
    elif explainer.keys:
        view.show_all(console(), explainer)
    else:
        console().print("No pod is pending. To judge a running pod, add --pod NAME.")


@app.command()
def simulate(
    files: Files,
    topology: Topology = None,
    config: ConfigFile = None,
    seed: Seed = 0,
    reschedule: Reschedule = False,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Place pending pods as the scheduler would.

    Pods go in queue order, with preemption. A pod with spec.nodeName is already placed.
    """
    from labctl.analysis import simulate as model
    from labctl.analysis.inputs.scenario import Inputs, load
    from labctl.report.console import TerminalProgress, console, print_json

    progress = TerminalProgress()
    cluster, [(_, settings)] = load(Inputs(files, recursive, topology, inventory, kube_version), [config], progress)
    if reschedule:
        cluster = model.emptied(cluster, [settings], progress)
    with progress.counting("placing pods", model.count_pending(cluster)) as advance:
        result = model.simulate(cluster, settings, seed, advance)
    if output is Format.json:
        print_json(result._asdict())
    elif result.pods:
        from labctl.report.analysis.simulate import show

        show(console(), result, cluster)
    else:
        console().print("No pod is pending. To place the running pods again, add --reschedule.")


@app.command()
def compare(
    files: Files,
    config: Annotated[
        list[Path],
        typer.Option("--config", metavar="FILE", help="Twice; or once, to compare with a snapshot's or the default."),
    ],
    topology: Topology = None,
    trials: Annotated[
        int | None, typer.Option(min=1, max=MOST_TRIALS, help="Runs of each config. Default: 20, or 8 for many pods.")
    ] = None,
    seed: Seed = 0,
    reschedule: Reschedule = False,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Show what two scheduler configs do with the same pods.

    It says whether the difference is more than ties explain. If no pod is pending, the running ones are placed again.
    """
    from labctl.analysis.compare import compare, usual_trials
    from labctl.analysis.inputs.scenario import Inputs, load
    from labctl.analysis.simulate import count_pending, emptied
    from labctl.report.analysis.compare import show
    from labctl.report.console import TerminalProgress, console, print_json

    if len(config) > 2:
        raise InputError(f"compare takes two configs, and got {len(config)}.")
    progress = TerminalProgress()
    given, configs = load(Inputs(files, recursive, topology, inventory, kube_version), [None, *config][-2:], progress)
    cluster = given
    if reschedule or not count_pending(given):
        cluster = emptied(given, [settings for _, settings in configs], progress)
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


@app.command()
def snapshot(
    on: On = None,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Annotated[Saved, typer.Option("--output", "-o", help="text is yaml. json is faster.")] = Saved.yaml,
) -> None:
    """Print a cluster's objects and scheduler config.

    Save them, as in `labctl snapshot > cluster.yaml`, for explain, simulate and compare. This only reads the cluster.
    It takes no Secret, env value or command.
    """
    from labctl.analysis.inputs import header
    from labctl.analysis.inputs.snapshot import take
    from labctl.kube.encoding.documents import dump
    from labctl.report.console import TerminalProgress, print_json
    from labctl.report.wording import counted

    progress = TerminalProgress()
    with opened(on, inventory, kube_version, progress, read_only=True) as target, progress.waiting("the objects"):
        taken = take(target)
        document = header.saved(taken.objects, taken.config, target.version)
    if output is Saved.json:
        print_json(document)
    else:
        with progress.waiting("the YAML to be written"):
            text = dump(document)
        typer.echo(text.encode(), nl=False)
    kinds = Counter(obj["kind"] for obj in taken.objects)
    progress.note(f"{target.name}, {target.version}: {counted(kinds['Node'], 'node')}, {counted(kinds['Pod'], 'pod')}")
