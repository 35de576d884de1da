"""The terminal display of `labctl learn`: the lesson, the questions and the tasks, one screen at a time."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile

from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.styled import Styled
from rich.text import Text

from labctl.common.errors import InputError, Quit
from labctl.course.catalog import Exercise
from labctl.course.learning.questions import Answer, Question
from labctl.course.narrator import Narrator, Scene, Task
from labctl.course.records.record import PREDICTED, Bars, Effort, Figure
from labctl.course.runner.learning import LearnerRun
from labctl.report.console import indented
from labctl.report.course import figures, results
from labctl.report.course.quiz import GIVE_UP, LESSON, Quiz, marked
from labctl.report.progress import TerminalProgress
from labctl.report.wording import counted
from labctl.surgery.editing.change import Plan

OTHER_TERMINAL = (
    "labctl does the steps marked >, and you do the rest. labctl backs up files first, and deletes what you create "
    "when the exercise is torn down. Work in another terminal, set up like this:"
)


class Tutor(TerminalProgress, Narrator):
    """A narrator that hides each step's outcome until the learner has answered, and pauses after each screen."""

    has_learner = True

    def __init__(self, out: Console) -> None:
        super().__init__(out)
        self.other_terminal = ""  # the commands that set up the learner's second terminal
        self._quiz = Quiz(out, self.renew_lock)
        self._lesson: RenderableType = ""
        self._phase = ""
        self._heading: Text | None = None  # printed with the next block, so that no screen ends with it
        self._unread = 0  # lines printed since the learner last typed
        self._efforts: list[Effort] = []
        self._scenes: list[Scene] = []  # what a rehearsal says is still to come
        self._steps_shown = 0  # of the first of those scenes
        self._predictions: dict[str, tuple[Question, str]] = {}  # answers that are not yet marked, by topic

    def exercise(self, exercise: Exercise, where: str) -> None:
        self._quiz = Quiz(self.out, self.renew_lock)
        self._efforts, self._predictions, self._steps_shown = [], {}, 0
        title = Text.assemble((f"{exercise.id}  {exercise.title}", "bold cyan"), (f"  on {where}\n", "dim"))
        # Leave out the lesson's steps, because they give away the answers.
        self._lesson = Markdown(re.split(r"(?m)^#+ +(?:Steps|Write down)", exercise.lesson)[0])
        self._page(Group(title, self._lesson, ""))

    def phase(self, name: str) -> None:
        self._phase = name
        if name == "Observe":
            self._heading = Text("\nWhat happened", style="bold underline")
        elif name != "Do":
            self._page(Text(name, style="dim"))

    def note(self, text: str) -> None:
        self._page(indented(text))

    def outcome(self, text: str) -> None:
        """Print nothing, because the outcome would give away the next answer."""

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        """Do not say what an exercise waits for, such as a pod's binding, because that may be the next answer."""
        with super().waiting("the cluster" if self._phase == "Do" else what):
            yield

    def step(self, text: str, by_hand: Callable[[], str]) -> None:
        self._steps_shown += 1
        self._page(indented(text, "  > "))

    def changing(self, plans: Mapping[str, Plan]) -> None:
        paths = dict.fromkeys(edit.path for plan in plans.values() for edit in plan.edits)
        if paths and self._efforts and self._phase == "Do":
            self._page(indented(f"Finish the edit of {' and '.join(paths)}", "  > "))

    def figure(self, figure: Figure) -> None:
        self._page(figures.drawn(figure))
        if isinstance(figure, Bars) and any(label.endswith(PREDICTED) for label in figure.series):
            self.note_once('"Predicted" is the forecast of labctl\'s simulator, and not your answer.')
        self._next_scene()

    def ask(self, question: Question) -> None:
        foreseen, given = self._predictions.pop(question.topic, (None, ""))
        if foreseen and (foreseen.text, foreseen.choices) == (question.text, question.choices):
            self._page(Group("", indented(f"You predicted: {given}", f"Q{len(self.answers()) + 1}. ")), extra=4)
        else:
            given = self._read_answer(question, 0)
        self._unread += len(self._lines(marked(self._quiz.mark(question, given)))) + 1
        self.out.print()
        self._next_scene()

    def answers(self) -> list[Answer]:
        return self._quiz.answers

    def efforts(self) -> list[Effort]:
        return self._efforts

    def foresee(self, scenes: Sequence[Scene]) -> None:
        self._scenes = list(scenes)

    def task(self, task: Task) -> bool:
        self._predict()
        if self.other_terminal and not task.saved and not self._efforts:
            self._page(Group("", OTHER_TERMINAL), extra=len(self._lines(self.other_terminal)))
            self._verbatim(self.other_terminal)
        self._efforts.append(effort := Effort(task.text, challenge=bool(task.briefing)))
        self._describe(task)
        while True:
            key = self._key(task)
            if key in ("d", "do"):
                effort.by_labctl = True
                return False
            if key in ("q", "quit"):
                raise Quit
            if key in ("h", "hint", "?"):
                effort.hints = min(effort.hints + 1, len(task.hints) + len(task.solutions))
                self._hint(task, effort.hints)
            elif key in ("s", "show") and task.status:
                for figure in task.status():
                    self._page(figures.drawn(figure))
                self._page(_headline(task), extra=1)  # again, because the figures may have pushed it off the screen
            elif key:
                where = "Edit the files in your editor" if task.saved else "Commands go in your other terminal"
                self.note(f"{where}. Here, press Enter, or type one of these letters and then Enter.")
            else:
                effort.tries += 1
                if self._is_done(task):
                    return True

    def _describe(self, task: Task) -> None:
        self._page(Group(_headline(task), *(indented(each, "  - ") for each in task.briefing)), extra=1)

    def _key(self, task: Task) -> str:
        """Return what the learner types. Saving a file counts as pressing Enter."""
        prompt = f"    (Enter: check, {'s: show, ' * bool(task.status)}h: hint, d: labctl does it, q: quit) > "
        return self._typed(prompt, task.saved).casefold()

    def _is_done(self, task: Task) -> bool:
        if problem := task.problem():
            self._page(indented(problem, Text("    Not yet. ", style="yellow")))
            if self._quiz.ended:
                raise InputError("Standard input has ended, and a task is not done. Take this exercise in a terminal.")
            return False
        broken = task.side_effect and task.side_effect()
        self._page(Styled(indented(broken), "yellow") if broken else Text("    Done.", style="green"))
        return True

    def _predict(self) -> None:
        """Before the learner does a step, ask the questions that its result would give away."""
        if not self._scenes:
            return
        first, *later = self._scenes
        if not first.question or first.question.topic in self._predictions:
            return
        coming = [indented(step, "  - ") for step in first.steps[self._steps_shown :]]
        self._page(Group("", "Predict first. You will then do these steps, and see whether you were right.", *coming))
        for scene in (first, *takewhile(lambda scene: scene.question and not scene.steps, later)):
            if question := scene.question:
                self._predictions[question.topic] = question, self._read_answer(question, len(self._predictions))

    def _next_scene(self) -> None:
        self._scenes, self._steps_shown = self._scenes[1:], 0

    def _read_answer(self, question: Question, unmarked: int) -> str:
        height = len(self._lines(self._quiz.posed(question))) + 1
        if self._quiz.interactive and not (self.answers() or unmarked):
            keys = f"At any question, type {LESSON} to read the lesson again, or {GIVE_UP} to give up."
            self._page(Text(f"\n{keys}", style="dim"), extra=height)

        def make_room() -> None:
            self._pause_unless_fits(height)
            self._unread = 0

        def show_lesson() -> None:
            self._page(Group("", self._lesson))
            make_room()

        make_room()
        return self._quiz.read_answer(question, unmarked, show_lesson)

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
        challenge = next((effort for effort in self._efforts if effort.challenge), None)
        if challenge and challenge.by_labctl:
            mark = Text(f"labctl solved {result.id} for you. Try it yourself: {again}", style="yellow")
        elif challenge and attempt.sound:
            took = f"{counted(challenge.tries, 'check')} and {counted(challenge.hints, 'hint')}"
            mark = Text(f"Solved, with {took}: {result.id} is learned. Next: {onward}", style="green")
        elif not answers:
            mark = Text(f"{result.id} asks no questions.")
        elif right == len(answers) and failed:
            mark = Text(f"{right} of {right} right, but {result.id} is not learned yet: {again}", style="yellow")
        elif right == len(answers):
            mark = Text(f"{right} of {right} right: {result.id} is learned. Next: {onward}", style="green")
        else:
            mark = Text(f"{right} of {len(answers)} right. Try again: {again}", style="yellow")
        self._page(Group("", *([results.finding(result.finding), ""] if result.finding else []), mark))

    def _hint(self, task: Task, number: int) -> None:
        """Show a hint, counting from 1."""
        hints = [*task.hints, *task.solutions]
        hint, lead = hints[number - 1], Text(f"    Hint {number} of {len(hints)}. ", style="cyan")
        if number <= len(task.hints):
            self._page(indented(hint, lead))
        else:
            self._page(indented("", lead), extra=len(self._lines(hint)))
            self._verbatim(hint)

    def _verbatim(self, commands: str) -> None:
        """Print commands without wrapping or paging them, so that they can be copied."""
        self._pause_unless_fits(height := len(self._lines(commands)))
        self.out.print(commands, style="yellow", soft_wrap=True)
        self._unread += height

    def _page(self, block: RenderableType, extra: int = 0) -> None:
        """Print a block, first pausing for a new screen unless the block and `extra` more lines fit on this one."""
        if self._heading:
            block, self._heading = Group(self._heading, block), None
        lines, screen = self._lines(block), max(self.out.height - 2, 1)
        for start in range(0, len(lines), screen):
            part = lines[start : start + screen]
            self._pause_unless_fits(len(part) + extra)
            self.out.print(Segments([segment for line in part for segment in (*line, Segment.line())]), end="")
            self._unread += len(part)

    def _pause_unless_fits(self, lines: int) -> None:
        if self._quiz.interactive and self.out.is_terminal and self._unread and self._unread + lines >= self.out.height:
            self._typed("(Enter for more) ")

    def _typed(self, prompt: str, or_until: Callable[[], bool] | None = None) -> str:
        self._unread = 0
        return self._quiz.line(prompt, or_until)

    def _lines(self, block: RenderableType) -> list[list[Segment]]:
        return self.out.render_lines(block, pad=False)


def _headline(task: Task) -> RenderableType:
    lead = Text("Goal: " if task.briefing else "Task: ", style="cyan")
    return Group("", Styled(indented(task.text, lead), "bold"))
