"""`labctl report`"""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.options import InventoryFile, KubeVersion, On, Output, OutputFormat, course_of
from labctl.common.errors import InputError
from labctl.course.learning import handins, work
from labctl.report.course import notebook
from labctl.report.stdout import print_json
from labctl.report.wording import counted, printable


def command(
    on: On = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The notebook file. Its charts go in a folder beside it.")
    ] = Path("notebook.md"),
    hand_in: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            help="Instead of the notebook, write one file for your instructor to pass to `labctl grade`.",
        ),
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Your name, for --hand-in.")] = None,
    inventory: InventoryFile = None,
    kube_version: KubeVersion = None,
    output: Output = OutputFormat.text,
) -> None:
    """The notebook is a Markdown file.

    Notes that you add to it are kept when it is written again, and are included in the file that --hand-in writes.
    """
    if (hand_in is None) != (name is None):
        raise InputError('--hand-in and --name go together: labctl report --hand-in ada.json --name "Ada Lovelace"')
    if hand_in:
        handins.OUTPUT.check(hand_in, [out, inventory])
    else:
        notebook.NOTEBOOK.check(out, [inventory])
    found, catalog = course_of(inventory)
    done = work.collect(catalog, found.target_name(on), kube_version)
    document: dict[str, object]
    if hand_in and name is not None:
        own = notebook.notes_in(out)
        made = work.hand_in(handins.checked_name(name), done, own or {})
        handins.write(hand_in, made)
        document = {"handIn": str(hand_in), "name": made.name}
        learned = sum(sheet.learned for sheet in made.worksheets)
        lack = "lacks the comments that mark labctl's notebook" if own is None else "has none"
        notes = f"notes from {out}" if own else f"no notes, since {out} {lack}"
        said = f"Wrote {hand_in} for {made.name}: {counted(len(done), 'exercise')}, {learned} learned, and {notes}."
    else:
        charts = notebook.write(out, done)
        document = {"notebook": str(out), "charts": list(map(str, charts))}
        said = f"Wrote {out} (exercises: {len(done)}, charts: {len(charts)}). What you write in it is kept."
    if left_out := work.left_out(catalog, done):
        said += f"\nLeft out: {' '.join(left_out)}, run only on another target or release. See --on and --kube-version."
    if output is OutputFormat.text:
        print(printable(said))
    else:
        print_json(document | {"exercises": [each.result for each in done], "leftOut": left_out})
