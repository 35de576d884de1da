"""The interface through which a running exercise reports its steps, and asks the learner questions."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from labctl.common.progress import Progress

if TYPE_CHECKING:
    from labctl.course.catalog import Exercise
    from labctl.course.learning.questions import Answer, Question
    from labctl.course.records.record import Effort, Figure
    from labctl.surgery.editing.change import Plan
    from labctl.surgery.session import Session


class Task(Struct, frozen=True):
    """A step for the learner to do by hand, or a challenge."""

    text: str
    hints: list[str]  # sentences, from vague to precise
    solutions: list[str]  # the last hints: diffs or commands, which are shown exactly as they are
    problem: Callable[[], str | None]  # checks the learner's work, and returns what is still wrong, or None
    saved: Callable[[], bool] | None = None  # for work on files: whether one was saved since the last call
    status: "Callable[[], list[Figure]] | None" = None  # the state of the cluster, if the learner may ask for it
    briefing: list[str] = []  # only for a challenge: its rules, and how to start
    side_effect: Callable[[], str | None] | None = None  # what the finished task has broken until a later one is done


class Scene(Struct, frozen=True):
    """Some consecutive steps, and the question that follows them. If a figure follows them, there is no question."""

    steps: list[str]
    question: "Question | None"


class Narrator(Progress):
    """Receives the events of a run. This base class prints nothing; `labctl.report.course` has those that do."""

    session: "Session | None" = None  # the open session on the target, if any
    has_learner = False  # whether someone is there to do tasks

    def renew_lock(self) -> None:
        """Renew labctl's lock on the cluster. Call this while waiting at a prompt, or the lock will expire."""
        if self.session:
            self.session.renew()

    def exercise(self, exercise: "Exercise", where: str) -> None:
        """Report that an exercise begins. `where` describes the target."""

    def phase(self, name: str) -> None:
        """Report that a phase begins: do, observe, expect or teardown."""

    def step(self, text: str, by_hand: Callable[[], str]) -> None:
        """Report a change that is about to be made. `by_hand` returns the shell commands that would make it."""

    def task(self, task: Task) -> bool:
        """Give the learner a task. Return True once they have done it, or False if they leave it to labctl."""
        return False

    def outcome(self, text: str) -> None:
        """Report the result of a step. `labctl learn` hides it, because the learner is about to be asked."""
        self.note(text)

    def ask(self, question: "Question") -> None:
        """Ask the learner a question. Only `labctl learn` does anything with it."""

    def answers(self) -> list["Answer"]:
        """Return the learner's answers so far in the current exercise."""
        return []

    def efforts(self) -> list["Effort"]:
        """Return the learner's tries and hints for each task so far in the current exercise."""
        return []

    def foresee(self, scenes: Sequence[Scene]) -> None:
        """Report the scenes that a rehearsal of the next exercise had."""

    def changing(self, plans: Mapping[str, "Plan"]) -> None:
        """Report that files are about to be rewritten. `plans` has the edits for each host."""

    def figure(self, figure: "Figure") -> None:
        """Show a table, chart or note."""
