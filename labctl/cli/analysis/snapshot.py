"""`labctl snapshot`"""

from collections import Counter
from enum import StrEnum
from typing import Annotated

import typer

from labctl.analysis.inputs import header
from labctl.analysis.inputs.snapshot import take
from labctl.cli.options import InventoryFile, KubeVersion, On, opened
from labctl.kube.encoding.documents import dump
from labctl.report.console import TerminalProgress, print_json
from labctl.report.wording import counted


class Saved(StrEnum):
    yaml = "yaml"
    json = "json"
    text = "text"


def command(
    on: On = None,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Annotated[Saved, typer.Option("--output", "-o", help="text is yaml. json is faster.")] = Saved.yaml,
) -> None:
    """
    Save them, as in `labctl snapshot > cluster.yaml`, for explain, simulate and compare. This only reads the cluster.
    It takes no Secret, env value or command.
    """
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
