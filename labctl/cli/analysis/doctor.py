"""`labctl doctor`"""

from functools import partial

import typer

from labctl.cli import multi_target
from labctl.cli.options import InventoryFile, KubeVersion, Output, OutputFormat
from labctl.common.progress import SILENT
from labctl.doctor import examine
from labctl.report.analysis.doctor import show
from labctl.report.classroom import clusters
from labctl.report.console import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.targets.inventory import find


def command(
    on: multi_target.Ons = None,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    """It reports each problem that would stop exercises from running, with the way to fix it."""
    known = find(inventory)
    first, *others = names = multi_target.named(known, on)
    if others:
        each = multi_target.side_by_side(names, partial(examine, known, kube_version=kube_version, progress=SILENT))
        multi_target.print_targets(each) if output is OutputFormat.json else clusters.show_doctor(console(), each)
        multi_target.end(each, [found.exit_code for found in each.values()])
    found = examine(known, first, kube_version, TerminalProgress())
    if output is OutputFormat.json:
        print_json(found)
    else:
        show(console(), found, known.clusters)
    raise typer.Exit(found.exit_code)
