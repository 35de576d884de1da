"""`labctl simulate`"""

from labctl.analysis import simulate as model
from labctl.analysis.inputs.scenario import Inputs, load
from labctl.cli.analysis.options import ConfigFile, Files, Plugins, Recursive, Reschedule, Topology, classes_in
from labctl.cli.options import Format, InventoryFile, KubeVersion, Output, Seed
from labctl.report.analysis.simulate import show
from labctl.report.console import TerminalProgress, console, print_json


def command(
    files: Files,
    topology: Topology = None,
    config: ConfigFile = None,
    seed: Seed = 0,
    reschedule: Reschedule = False,
    plugins: Plugins = None,
    recursive: Recursive = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = Format.text,
) -> None:
    """Pods go in queue order, with preemption. A pod with spec.nodeName is already placed."""
    progress = TerminalProgress()
    inputs = Inputs(files, recursive, topology, inventory, kube_version, classes_in(plugins))
    cluster, [(_, settings)] = load(inputs, [config], progress)
    if reschedule:
        cluster = model.emptied(cluster, [settings], progress)
    with progress.counting("placing pods", model.count_pending(cluster)) as advance:
        result = model.simulate(cluster, settings, seed, advance)
    if output is Format.json:
        print_json(result._asdict())
    elif result.pods:
        show(console(), result, cluster)
    else:
        console().print("No pod is pending. To place the running pods again, add --reschedule.")
