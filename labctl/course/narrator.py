"""How a run tells its story while it happens."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from labctl.progress import Progress

if TYPE_CHECKING:
    from labctl.course.catalog import Exercise
    from labctl.course.records.record import Figure
    from labctl.surgery.editing.change import Plan


class Narrator(Progress):
    """Says nothing. The terminal's version is in `labctl.report.run`."""

    def exercise(self, exercise: "Exercise", where: str) -> None:
        """An exercise begins."""

    def phase(self, name: str) -> None:
        """Do, observe, expect or teardown begins."""

    def step(self, text: str, by_hand: Callable[[], str]) -> None:
        """A change is about to be made. `by_hand` gives the shell commands that would make it."""

    def changing(self, plans: Mapping[str, "Plan"]) -> None:
        """These hosts' files are about to be rewritten."""

    def figure(self, figure: "Figure") -> None:
        """Something to look at."""
