"""`labctl report`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import Format, InventoryFile, KubeVersion, On, Output, course_of
from labctl.course.runner import verification
from labctl.report.console import print_json
from labctl.report.course import notebook


def command(
    on: On = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Its charts go in a folder beside it.")] = Path(
        "notebook.md"
    ),
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = Format.text,
) -> None:
    found, catalog = course_of(inventory)
    entries = verification.saved(catalog, found.target_name(on), kube_version)
    charts = notebook.write(out, entries)
    if output is Format.text:
        typer.echo(f"Wrote {out} (exercises: {len(entries)}, charts: {len(charts)})")
    else:
        print_json({"notebook": str(out), "charts": list(map(str, charts)), "exercises": [e.result for e in entries]})
