"""`labctl scheduler backups`"""

from labctl.cli.options import InventoryFile, KubeVersion, On, Output, OutputFormat, opened
from labctl.report import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.report.surgery.status import show_backups
from labctl.surgery import status


def command(
    on: On = None, kube_version: KubeVersion = None, inventory: InventoryFile = None, output: Output = OutputFormat.text
) -> None:
    with opened(on, inventory, kube_version, TerminalProgress(), read_only=True) as target:
        found, unrecorded = status.backups(target), status.unrecorded(target)
    if output is OutputFormat.json:
        print_json({"target": target.name, "backups": found, "unrecorded": unrecorded})
    else:
        show_backups(console.console(), found, unrecorded)
