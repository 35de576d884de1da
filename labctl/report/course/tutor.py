"""The terminal display of `labctl learn`: the lesson, the questions and the tasks, one screen at a time."""

import re
from collections.abc import Callable, Mapping

from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.styled import Styled
from rich.text import Text

from labctl.common.errors import InputError
from labctl.course.catalog import Exercise
from labctl.course.learning.questions import Answer, Question
from labctl.course.narrator import Narrator, Task
from labctl.course.records.record import Figure
from labctl.course.runner.learning import LearnerRun
from labctl.report.console import indented
from labctl.report.course import figures, results
from labctl.report.course.quiz import Quiz, marked
from labctl.report.progress import TerminalProgress
from labctl.surgery.editing.change import Plan

BY_HAND = (
    "labctl does the steps marked >, and you do the tasks. labctl backs up files first, and deletes what you create "
    "when the exercise is torn down. Do the tasks in another terminal, set up like this:"
)
KEYS = "    (Enter: check, h: hint, d: labctl does it, q: quit) > "


class Tutor(TerminalProgress, Narrator):
    """A narrator that hides each step's outcome until the learner has answered, and pauses after each screen."""

    def __init__(self, out: Console) -> None:
        super().__init__(out)
        self.other_terminal = ""  # with --by-hand, the commands that set up the learner's second terminal
        self._quiz = Quiz(out, self.renew_lock)
        self._phase = ""
        self._unread = 0  # lines printed since the learner last typed

    def exercise(self, exercise: Exercise, where: str) -> None:
        self._quiz = Quiz(self.out, self.renew_lock)
        title = Text.assemble((f"{exercise.id}  {exercise.title}", "bold cyan"), (f"  on {where}\n", "dim"))
        # Leave out the lesson's steps, because they give away the answers.
        self._page(Group(title, Markdown(re.split(r"(?m)^#+ +(?:Steps|Write down)", exercise.lesson)[0]), ""))
        if self.other_terminal:
            self._page(BY_HAND, extra=len(self._lines(self.other_terminal)))
            self._verbatim(f"{self.other_terminal}\n")

    def phase(self, name: str) -> None:
        self._phase = name
        if name == "Observe":
            self._page(Text("\nWhat happened", style="bold underline"), extra=8)
        elif name != "Do":
            self._page(Text(name, style="dim"))

    def note(self, text: str) -> None:
        self._page(indented(text))

    def outcome(self, text: str) -> None:
        """Print nothing, because the outcome would give away the next answer."""

    def step(self, text: str, by_hand: Callable[[], str]) -> None:
        self._page(indented(text, "  > "))

    def changing(self, plans: Mapping[str, Plan]) -> None:
        paths = dict.fromkeys(edit.path for plan in plans.values() for edit in plan.edits)
        if paths and self.other_terminal and self._phase == "Do":
            self.step(f"Finish the edit of {' and '.join(paths)}", str)

    def figure(self, figure: Figure) -> None:
        self._page(figures.drawn(figure))

    def ask(self, question: Question) -> None:
        self._pause_unless_fits(len(self._lines(self._quiz.posed(question))) + 1)
        self._unread = len(self._lines(marked(self._quiz.ask(question)))) + 1
        self.out.print()

    def answers(self) -> list[Answer]:
        return self._quiz.answers

    def task(self, task: Task) -> bool:
        self._page(Group("", Styled(indented(task.text, Text("Task: ", style="cyan")), "bold")), extra=1)
        hinted = 0
        while True:
            key = self._typed(KEYS).casefold()
            if key in ("d", "do"):
                return False
            if key in ("q", "quit"):
                raise KeyboardInterrupt
            if key in ("h", "hint", "?"):
                self._hint(task.hints, min(hinted, len(task.hints) - 1))
                hinted += 1
            elif key:
                self.note("Commands go in your other terminal. Here, press Enter, or h, d or q and then Enter.")
            elif problem := task.problem():
                self._page(indented(problem, Text("    Not yet. ", style="yellow")))
                if self._quiz.ended:
                    raise InputError("Standard input has ended, and a task is not done. Run --by-hand in a terminal.")
            else:
                self._page(Text("    Done.", style="green"))
                return True

    def ended(self, attempt: LearnerRun, again: str, onward: str) -> None:
        """Print the learner's score, and suggest the command `again` to retry or `onward` for the next exercise."""
        result, answers = attempt.result, attempt.answers
        if result.status == "skip" and result.reason and not result.checks:
            self._page(indented(f"{result.id} cannot be taken here: {result.reason}.\n", ""))
            return
        if failed := [check for check in result.checks if check.status == "fail"]:
            self._page(Group("", "The cluster did not do all that the lesson expects:", results.listed(failed)))
            self._page(
                "A hand-in shows this as FAIL, whatever you answered, until you retake the exercise and it passes."
            )
        right = sum(answer.right for answer in answers)
        if not answers:
            mark = Text(f"{result.id} asks no questions.")
        elif right == len(answers) and failed:
            mark = Text(f"{right} of {right} right, but {result.id} is not learned yet: {again}", style="yellow")
        elif right == len(answers):
            mark = Text(f"{right} of {right} right: {result.id} is learned. Next: {onward}", style="green")
        else:
            mark = Text(f"{right} of {len(answers)} right. Try again: {again}", style="yellow")
        self._page(Group("", *([results.finding(result.finding), ""] if result.finding else []), mark))

    def _hint(self, hints: list[str], number: int) -> None:
        lead = Text(f"    Hint {number + 1} of {len(hints)}. ", style="cyan")
        self._page(indented("" if number else hints[0], lead), extra=len(self._lines(hints[number])) if number else 0)
        if number:
            self._verbatim(hints[number])

    def _verbatim(self, commands: str) -> None:
        """Print commands without wrapping or paging them, so that they can be copied."""
        self._pause_unless_fits(height := len(self._lines(commands)))
        self.out.print(commands, style="yellow", soft_wrap=True)
        self._unread += height

    def _page(self, block: RenderableType, extra: int = 0) -> None:
        """Print a block, first pausing for a new screen unless the block and `extra` more lines fit on this one."""
        lines, screen = self._lines(block), max(self.out.height - 2, 1)
        for start in range(0, len(lines), screen):
            part = lines[start : start + screen]
            self._pause_unless_fits(len(part) + extra)
            self.out.print(Segments([segment for line in part for segment in (*line, Segment.line())]), end="")
            self._unread += len(part)

    def _pause_unless_fits(self, lines: int) -> None:
        if self._quiz.interactive and self.out.is_terminal and self._unread and self._unread + lines >= self.out.height:
            self._typed("(Enter for more) ")

    def _typed(self, prompt: str) -> str:
        self._unread = 0
        return self._quiz.line(prompt)

    def _lines(self, block: RenderableType) -> list[list[Segment]]:
        return self.out.render_lines(block, pad=False)
