"""`labctl doctor`'s findings."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from labctl.surgery.doctor.findings import Diagnosis

_MARKS = {"pass": Text("ok", "green"), "warn": Text("warn", "yellow"), "fail": Text("FAIL", "bold red")}


def show(out: Console, found: Diagnosis) -> None:
    rows = Table.grid(Column(no_wrap=True), Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))
    for each in found.checks:
        name = f"{each.host}: {each.name}" if each.host else each.name
        rows.add_row(_MARKS[each.status], Text(name), Text(each.detail))
    out.print(rows)
    for each in found.checks:
        if each.cure:
            # Not wrapped here, so that a command in it can be copied whole.
            out.print(Text.assemble("\n", (f"{each.name}: ", "bold"), each.cure), soft_wrap=True)
    if not found.exit_code:
        out.print(f"\n{found.target} is ready. Try: labctl run 001 --on {found.target} --dry-run", soft_wrap=True)
    else:
        rest = "" if found.complete else " The other checks have to wait until that is cured."
        out.print(f"\n{found.target} is not ready.{rest} Nothing was changed.")
