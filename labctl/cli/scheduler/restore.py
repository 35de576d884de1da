"""`labctl scheduler restore`"""

from typing import Annotated

import typer

from labctl.cli.options import (
    InventoryFile,
    KubeVersion,
    On,
    Output,
    OutputFormat,
    Yes,
    confirm_exercise_change,
    opened,
)
from labctl.cli.scheduler.settle import settle
from labctl.report import console
from labctl.report.progress import TerminalProgress
from labctl.report.stdout import print_json
from labctl.report.surgery.plan import show_warnings
from labctl.report.surgery.status import show_restoration, show_restored
from labctl.surgery import status
from labctl.surgery.session import begin


def command(
    on: On = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Keep the edits that others have made to the files since the backup.")
    ] = False,
    yes: Yes = False,
    kube_version: KubeVersion = None,
    inventory: InventoryFile = None,
    output: Output = OutputFormat.text,
) -> None:
    out, progress = console.console(stderr=output is OutputFormat.json), TerminalProgress()
    with opened(on, inventory, kube_version, progress, create=False) as target:
        settle(target, progress, yes)
        if restoration := status.restoration(target, accept=accept):
            show_restoration(out, restoration)
            confirm_exercise_change(target, "put everything back as labctl found it", yes)
        show_warnings(out, status.unrecorded(target))
        with begin(target, progress) as session:
            files = session.restore(accept=accept) if restoration else []
    if output is OutputFormat.json:
        print_json({"target": target.name, "changed": bool(restoration), "files": files})
    elif restoration:
        show_restored(out, files)
    else:
        out.print(f"There is nothing to restore on {target.name}.")
