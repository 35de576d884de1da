"""Prints cures: what to change, in which object, and what it costs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from labctl.report.console import indented
from labctl.report.wording import counted, some, spoken

if TYPE_CHECKING:
    from labctl.analysis.cures.remedy import Remedy

ACTIONS = {"patch": "Edit", "recreate": "Recreate", "create": "Create", "delete": "Delete"}


def cut_off(names: Sequence[str]) -> str:
    """Return a sentence on the workloads and pods for which the search for cures stopped at one of its limits."""
    return (
        f"The search for cures was cut off at its limit, so it may have missed one for {some([*map(spoken, names)])}."
    )


def show(
    out: Console,
    remedies: Sequence["Remedy"],
    most: int | None,
    outcomes: Sequence[str] = (),
    *,
    with_yaml: bool = True,
) -> None:
    """Print the first `most` of the cures for one problem. `outcomes` may say what each one leads to."""
    for place, remedy in enumerate(remedies[:most]):
        text = ", and ".join(remedy.changes) + (f": {outcomes[place]}" if outcomes else "")
        out.print(indented(text, "     Or: " if place else "    Fix: "), style="green")
        for edit in remedy.edits:
            yaml = edit.yaml * with_yaml
            out.print(indented(f"{ACTIONS[edit.action]} {spoken(edit.object)}{':' * bool(yaml)}", " " * 9))
            for line in yaml.splitlines():  # not wrapped, so that it can be pasted
                out.print(" " * 11 + line, style="cyan", soft_wrap=True)
        for caveat in remedy.caveats:
            out.print(indented(f"Warning: {caveat}", " " * 9), style="yellow")
    if most and len(remedies) > most:
        out.print(indented(f"--verbose shows {counted(len(remedies) - most, 'more cure')}."), style="dim")
