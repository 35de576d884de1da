"""`labctl status`"""

from labctl.cli.options import (
    Format,
    InventoryFile,
    KubeVersion,
    On,
    Output,
    opened,
)
from labctl.report.console import TerminalProgress, console, print_json
from labctl.report.surgery.status import show_status
from labctl.surgery.status import read


def command(
    on: On = None, inventory: InventoryFile = None, kube_version: KubeVersion = None, output: Output = Format.text
) -> None:
    with opened(on, inventory, kube_version, TerminalProgress(), read_only=True) as target:
        state = read(target)
    if output is Format.json:
        print_json(state)
    else:
        show_status(console(), state)
