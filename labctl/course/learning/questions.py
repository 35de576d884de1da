"""A question for the learner, and their answer. The mark is never stored: it is worked out from the typed line."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import Literal

from msgspec import Struct

from labctl.course.learning import parse_answer

Kind = Literal["count", "cpu", "memory", "seconds", "yes or no", "name", "names", "choice"]
Meaning = float | bool | str | frozenset[str]


class Question(Struct, omit_defaults=True):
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
        """What a line means, or None if it is no answer to this kind of question."""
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
    """The `answers` of `-o json`."""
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
