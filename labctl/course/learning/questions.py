"""Questions and the learner's answers. Marks are never stored: they are computed from the line that was typed."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import Literal

from msgspec import Struct

from labctl.course.learning import parse_answer

Kind = Literal["count", "cpu", "memory", "seconds", "yes or no", "name", "names", "choice"]
Meaning = float | bool | str | frozenset[str]


class Question(Struct, omit_defaults=True):
    """One question, with its right answers and its explanation."""

    topic: str  # the same for every learner, whatever numbers the text has
    text: str
    kind: Kind
    accepted: list[str]  # each right answer, as it could be typed; more than one at a tie
    choices: list[str] = []  # to pick from: lettered for a choice, and listed for a name or names
    why: str = ""  # the arithmetic, shown once the question is answered
    within: float = 0  # how far off a number may be

    @property
    def expected(self) -> str:
        return self.accepted[0]

    @property
    def lettered(self) -> dict[str, str]:
        return dict(zip(ascii_lowercase, self.choices, strict=False)) if self.kind == "choice" else {}

    def read(self, line: str) -> Meaning | None:
        """Parse a typed line, or return None if it is not a valid answer to this kind of question."""
        match self.kind:
            case "name":
                return parse_answer.name(line, self.choices or self.accepted, only=bool(self.choices))
            case "names":
                return parse_answer.names(line, self.choices)
            case "choice":
                return parse_answer.choice(line, self.lettered)
            case "yes or no":
                return parse_answer.yes_or_no(line)
            case _:
                return parse_answer.NUMBERS[self.kind](line)

    def accepts(self, line: str) -> bool:
        """Whether the typed line is a right answer."""
        if (given := self.read(line)) is None or line in self.accepted:
            return given is not None
        right = [self.read(each) for each in self.accepted]
        if isinstance(given, float):
            return any(isinstance(each, float) and abs(given - each) <= self.within for each in right)
        return given in right


class Answer(Struct):
    question: Question
    given: str

    @property
    def right(self) -> bool:
        return self.question.accepts(self.given)


def as_json(answers: Iterable[Answer]) -> list[dict[str, object]]:
    """Return the `answers` list of the JSON output."""
    return [
        {
            "question": answer.question.text,
            "given": answer.given,
            "expected": answer.question.expected,
            "right": answer.right,
            "topic": answer.question.topic,
            "choices": answer.question.choices,
            "why": answer.question.why,
        }
        for answer in answers
    ]
