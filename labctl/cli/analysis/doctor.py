"""`labctl doctor`"""

import typer

from labctl.analysis.doctor import examine
from labctl.cli.options import Format, InventoryFile, KubeVersion, On, Output
from labctl.report.analysis.doctor import show
from labctl.report.console import TerminalProgress, console, print_json
from labctl.targets.inventory import find


def command(
    on: On = None, inventory: InventoryFile = None, kube_version: KubeVersion = None, output: Output = Format.text
) -> None:
    known = find(inventory)
    found = examine(known, on, kube_version, TerminalProgress())
    if output is Format.json:
        print_json(found)
    else:
        show(console(), found, known.clusters)
    raise typer.Exit(found.exit_code)
