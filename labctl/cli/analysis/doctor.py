"""`labctl doctor`"""

import typer

from labctl.analysis.doctor import examine
from labctl.cli import several
from labctl.cli.options import Format, InventoryFile, KubeVersion, Output
from labctl.common.progress import SILENT
from labctl.report.analysis.doctor import show
from labctl.report.classroom import clusters
from labctl.report.console import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.targets.inventory import find


def command(
    on: several.Ons = None,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    known = find(inventory)
    first, *others = names = several.named(known, on)
    if others:
        each = several.side_by_side(names, lambda name: examine(known, name, kube_version, SILENT))
        several.print_targets(each) if output is Format.json else clusters.show_doctor(console(), each)
        several.end(each, [found.exit_code for found in each.values()])
    found = examine(known, first, kube_version, TerminalProgress())
    if output is Format.json:
        print_json(found)
    else:
        show(console(), found, known.clusters)
    raise typer.Exit(found.exit_code)
