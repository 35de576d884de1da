"""`labctl new`"""

from typing import Annotated

import typer

from labctl.cli.options import InventoryFile, Output, OutputFormat, course_of
from labctl.course import template
from labctl.report.stdout import print_json


def command(
    exercise_id: Annotated[str, typer.Argument(metavar="ID", help="Letters, digits and dashes.")],
    inventory: InventoryFile = None,
    output: Output = OutputFormat.text,
) -> None:
    path = template.write(course_of(inventory)[1], exercise_id)
    if output is OutputFormat.text:
        typer.echo(f"Wrote {path}\nRun it with `labctl run {exercise_id}`.")
    else:
        print_json({"id": exercise_id, "path": str(path)})
