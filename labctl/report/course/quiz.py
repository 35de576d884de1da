"""Asks the learner questions, either on a terminal or by reading one answer from each line of standard input."""

import sys
from collections.abc import Callable

from rich.console import Console, Group, RenderableType
from rich.styled import Styled
from rich.text import Text

from labctl.course.learning.questions import Answer, Kind, Question
from labctl.report.console import indented
from labctl.report.course.prompt import read_line

FORMS: dict[Kind, str] = {
    "count": "a number",
    "cpu": "CPU, in millicores",
    "memory": "an amount of memory, in Mi or Gi",
    "seconds": "a number of seconds",
    "yes or no": "yes or no",
    "name": "a name",
    "names": "names, or none",
    "choice": "a letter",
}
GIVE_UP = "?"
LESSON = "lesson"


class Quiz:
    """Asks questions, and collects the answers. `upkeep` is called regularly while a prompt waits."""

    def __init__(self, out: Console, upkeep: Callable[[], None] = lambda: None) -> None:
        self.out, self._upkeep = out, upkeep
        self.answers: list[Answer] = []
        self.interactive = sys.stdin.isatty()
        self.ended = False  # piped input has run out

    def ask(self, question: Question) -> Answer:
        """Show the question, read the answer, and say whether it is right and why."""
        return self.mark(question, self.read_answer(question))

    def read_answer(self, question: Question, unmarked: int = 0, show_lesson: Callable[[], None] | None = None) -> str:
        """Show the question, and return the typed answer.

        `unmarked` earlier answers have yet to be marked. `show_lesson` is called if the learner asks for the lesson.
        """
        self.out.print(self.posed(question, unmarked))
        prompt = f"    ({FORMS[question.kind]}) > "
        given = self.line(prompt)
        while self.interactive and given != GIVE_UP and question.read(given) is None:
            if show_lesson and given.casefold() == LESSON:
                show_lesson()
                self.out.print(self.posed(question, unmarked))
            else:
                advice = f"labctl cannot read that as an answer. Try again, or type {GIVE_UP} to give up."
                self.out.print(indented(advice))
            given = self.line(prompt)
        return given

    def mark(self, question: Question, given: str) -> Answer:
        answer = Answer(question, given)
        self.answers.append(answer)
        self.out.print(marked(answer))
        return answer

    def posed(self, question: Question, unmarked: int = 0) -> RenderableType:
        lines: list[RenderableType] = [
            "",
            Styled(indented(question.text, Text(f"Q{len(self.answers) + unmarked + 1}. ", style="cyan")), "bold"),
        ]
        choices = [indented(words, f"    {letter}) ") for letter, words in question.lettered.items()]
        if question.choices and not choices:
            choices = [indented(f"Choose from: {', '.join(question.choices)}")]
        return Group(*lines, *choices)

    def line(self, prompt: str, or_until: Callable[[], bool] | None = None) -> str:
        """Read one line. After piped input ends, return an empty line. On a terminal, Ctrl-D stops like Ctrl-C."""
        typed = read_line(self.out, prompt, self._upkeep, or_until)
        self.ended = typed is None
        if self.interactive and self.ended:
            self.out.print()
            raise KeyboardInterrupt
        text = "".join(filter(str.isprintable, " ".join((typed or "").split())))
        if not self.interactive:
            self.out.print(text)
        return text


def marked(answer: Answer) -> RenderableType:
    question = answer.question
    if answer.right:
        return indented(question.why, Text("    Right. ", style="green"))
    told = [f"The answer is {' or '.join(question.accepted)}.", question.why_wrong(answer.given), question.why]
    return indented("\n".join(filter(None, told)), Text("    Wrong. ", style="red"))
