"""`labctl status`"""

from functools import partial
from pathlib import Path

from labctl.cli import multi_target
from labctl.cli.options import (
    InventoryFile,
    KubeVersion,
    Output,
    OutputFormat,
    opened,
)
from labctl.common.progress import SILENT, Progress
from labctl.report.classroom import clusters
from labctl.report.console import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.report.surgery.status import show_status
from labctl.surgery.status import ClusterStatus, read
from labctl.targets.inventory import find


def command(
    on: multi_target.Ons = None,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    status_of = partial(_status, inventory, kube_version)
    first, *others = names = multi_target.named(find(inventory), on)
    if others:
        each = multi_target.side_by_side(names, status_of)
        multi_target.print_targets(each) if output is OutputFormat.json else clusters.show_status(console(), each)
        multi_target.end(each)
    state = status_of(first, TerminalProgress())
    if output is OutputFormat.json:
        print_json(state)
    else:
        show_status(console(), state)


def _status(inventory: Path | None, kube_version: str | None, name: str, progress: Progress = SILENT) -> ClusterStatus:
    with opened(name, inventory, kube_version, progress, read_only=True, report=False) as target:
        return read(target)
