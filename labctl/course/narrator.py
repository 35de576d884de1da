"""How a run tells its story while it happens."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from labctl.common.progress import Progress

if TYPE_CHECKING:
    from labctl.course.catalog import Exercise
    from labctl.course.learning.questions import Answer, Question
    from labctl.course.records.record import Figure
    from labctl.surgery.editing.change import Plan
    from labctl.surgery.session import Session


class Task(Struct, frozen=True):
    """A step for the learner to do by hand."""

    text: str
    hints: list[str]  # a nudge in words, and then more and more, up to the full command
    amiss: Callable[[], str | None]  # looks at the live cluster


class Narrator(Progress):
    """Says nothing. The terminal's version is in `labctl.report.course.run`."""

    session: "Session | None" = None  # while one is open

    def renew_lock(self) -> None:
        """For as long as a prompt waits, nothing else does."""
        if self.session:
            self.session.renew()

    def exercise(self, exercise: "Exercise", where: str) -> None:
        """An exercise begins."""

    def phase(self, name: str) -> None:
        """Do, observe, expect or teardown begins."""

    def step(self, text: str, by_hand: Callable[[], str]) -> None:
        """A change is about to be made. `by_hand` gives the shell commands that would make it."""

    def task(self, task: Task) -> bool:
        """True once the learner has done it, or False if they leave it to labctl."""
        return False

    def outcome(self, text: str) -> None:
        """What came of a step. A learner is not told, since they are about to be asked."""
        self.note(text)

    def ask(self, question: "Question") -> None:
        """Only `learn` puts it to the learner."""

    def answers(self) -> list["Answer"]:
        """To the questions of the present exercise."""
        return []

    def changing(self, plans: Mapping[str, "Plan"]) -> None:
        """These hosts' files are about to be rewritten."""

    def figure(self, figure: "Figure") -> None:
        """Something to look at."""
