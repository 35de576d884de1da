"""`labctl snapshot`"""

from collections import Counter
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from labctl.analysis.inputs import snapshot_file
from labctl.analysis.inputs.snapshot import read_api, take
from labctl.cli.options import InventoryFile, KubeVersion, On, opened
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.encoding.documents import dump
from labctl.kube.objects.kinds import Object
from labctl.report import stdout
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.report.wording import counted


class SnapshotFormat(StrEnum):
    yaml = "yaml"
    json = "json"
    text = "text"


ContextName = Annotated[
    str | None,
    typer.Option(
        "--context", metavar="NAME", help="Read the cluster of this kubeconfig context, through its API alone."
    ),
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig", metavar="FILE", help="The kubeconfig to use. If it has several contexts, add --context."
    ),
]


def command(
    on: On = None,
    context: ContextName = None,
    kubeconfig: Kubeconfig = None,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Annotated[
        SnapshotFormat, typer.Option("--output", "-o", help="The output format. json is faster, and text means yaml.")
    ] = SnapshotFormat.yaml,
) -> None:
    """Save the output, as in `labctl snapshot > cluster.yaml`, as input for explain, simulate, compare and capacity.

    This only reads the cluster, and leaves out Secrets, env values and container commands.
    """
    progress = TerminalProgress()
    if context is None and kubeconfig is None:
        with opened(on, inventory, kube_version, progress, read_only=True) as target, progress.waiting("the objects"):
            taken = take(target)
            name, document = target.name, snapshot_file.saved(taken.objects, taken.config, target.version)
        for assumption in filter(None, [taken.release.caveat, *taken.config.assumptions]):
            progress.note(assumption)
    elif on or kube_version:
        raise InputError(
            "--context and --kubeconfig name the cluster, which has its own release: leave out --on and --kube-version."
        )
    else:
        name, document = _from_kubeconfig(context, kubeconfig, progress)
    if output is SnapshotFormat.json:
        print_json(document)
    else:
        with progress.waiting("the YAML to be written"):
            text = dump(document)
        stdout.for_document().write(text.encode())
    kinds, version = Counter(obj["kind"] for obj in document["items"]), document[snapshot_file.KEY]["kubeVersion"]
    progress.note(f"{name}, {version}: {counted(kinds['Node'], 'node')}, {counted(kinds['Pod'], 'pod')}")


def _from_kubeconfig(name: str | None, file: Path | None, progress: Progress) -> tuple[str, Object]:
    from labctl.targets.kubeconfig import named  # the kubernetes client is slow to load

    name, context = named.find(name, file)
    with closing(context.api()) as api:
        return name, read_api(api, progress)
