"""The terminal display of `labctl run`, which prints each step as it happens."""

import sys
from collections.abc import Callable, Mapping

from rich.console import Console
from rich.text import Text

from labctl.course.catalog import Exercise
from labctl.course.narrator import Narrator
from labctl.course.records.record import Figure
from labctl.course.runner.steps import TornDown
from labctl.report.console import indented
from labctl.report.course import figures
from labctl.report.course.prompt import read_line
from labctl.report.progress import TerminalProgress
from labctl.report.surgery.plan import show_edits
from labctl.surgery.editing.change import Plan


class TerminalNarrator(TerminalProgress, Narrator):
    """Prints a run. With `stepping`, it also shows each step's commands, and waits for Enter."""

    def __init__(self, out: Console, *, stepping: bool = False) -> None:
        super().__init__(out)
        self._stepping = stepping
        self._begun = False

    def exercise(self, exercise: Exercise, where: str) -> None:
        self._gap()
        self.out.print(Text.assemble((f"{exercise.id}  {exercise.title}", "bold cyan"), (f"  on {where}", "dim")))
        self.out.print(Text.assemble(("Claim: ", "bold"), exercise.claim))

    def phase(self, name: str) -> None:
        self._gap()
        self.out.print(name, style="bold underline")

    def step(self, text: str, by_hand: Callable[[], str]) -> None:
        self.out.print(indented(text, "  > "))
        if self._stepping:
            self.out.print(by_hand(), style="yellow", soft_wrap=True)
            if sys.stdin.isatty():
                self.out.print(indented(text, "  > "))  # again, since a manifest can fill the screen
                read_line(self.out, "    Press Enter, and labctl does this step. ", self.renew_lock)

    def changing(self, plans: Mapping[str, Plan]) -> None:
        shown: list[list[str]] = []
        for host, plan in plans.items():
            diffs = [edit.diff() for edit in plan.edits] if len(plans) > 1 else []  # only to compare hosts
            if diffs in shown:
                self.note(f"The same edits are made on {host}.")
            else:
                show_edits(self.out, plan.edits)
            shown.append(diffs)

    def figure(self, figure: Figure) -> None:
        self.out.print(figures.drawn(figure))

    def torn_down(self, target: str, done: TornDown, *, restore: bool) -> None:
        if done.exercise:
            self.out.print(f"Tore down {done.exercise} on {target}.")
        elif not restore:
            self.out.print(f"No exercise is active on {target}.")
        if restore:
            from labctl.report.surgery.status import show_restored

            show_restored(self.out, done.restored)

    def dry_run_ended(self, target: str) -> None:
        self.out.print(f"That was a dry run, on a simulated copy of {target}. Nothing was changed or stored.")

    def _gap(self) -> None:
        if self._begun:
            self.out.print()
        self._begun = True
