"""Questions and the learner's answers. Marks are never stored: they are computed from the line that was typed."""

import re
from collections.abc import Iterable
from string import ascii_lowercase
from typing import Literal

from msgspec import Struct

from labctl.course.learning import parse_answer

Kind = Literal["count", "cpu", "memory", "seconds", "yes or no", "name", "names", "choice"]
Meaning = float | bool | str | frozenset[str]
ALL = "all"
NONE = "none"


class Question(Struct, omit_defaults=True):
    """One question, with its right answers and its explanation."""

    topic: str  # the same for every learner, whatever numbers the text has
    text: str
    kind: Kind
    accepted: list[str]  # each right answer, as it could be typed; more than one at a tie
    choices: list[str] = []  # to pick from: lettered for a choice, and listed for a name or names
    why: str = ""  # the arithmetic, shown once the question is answered
    within: float = 0  # how far off a number may be
    wrong: dict[str, str] = {}  # for each likely wrong answer, as it could be typed, why it is wrong
    aliases: dict[str, str] = {}  # other words for an answer, such as {"activeQ": "active"} or {"all": "5"}
    # The rules for reading a typed line. Stored answers keep their marks because they are read by the rules that they
    # were given under. The rules of worksheet format 1 lack everything that `_reworded` does.
    grammar: int = 2

    @property
    def expected(self) -> str:
        return self.accepted[0]

    @property
    def lettered(self) -> dict[str, str]:
        return dict(zip(ascii_lowercase, self.choices, strict=False)) if self.kind == "choice" else {}

    def read(self, line: str) -> Meaning | None:
        """Parse a typed line, or return None if it is not a valid answer to this kind of question."""
        line = self._reworded(line) if self.grammar > 1 else line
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

    def _reworded(self, line: str) -> str:
        """Resolve aliases and `all`, turn a number's words into digits, and read whole CPU numbers as millicores."""
        if parse_answer.is_everything(line):
            return ", ".join(self.choices) if self.kind == "names" else self.aliases.get(ALL, line)
        for alias, meant in self.aliases.items():
            if parse_answer.name(line, [alias], only=True):
                return meant
        if self.kind not in parse_answer.NUMBERS:
            return line
        line = parse_answer.in_digits(line)
        return f"{line}m" if self.kind == "cpu" and re.fullmatch(r"[\d, ]+", line) else line

    def accepts(self, line: str) -> bool:
        """Whether the typed line is a right answer."""
        if (given := self.read(line)) is None or line in self.accepted:
            return given is not None
        return any(self._means(given, each) for each in self.accepted)

    def why_wrong(self, line: str) -> str:
        """Explain why this answer in particular is wrong, or return "" if it is right or was not foreseen.

        In a set of names, each name that does not belong is explained.
        """
        if (given := self.read(line)) is None or self.accepts(line):
            return ""
        picked: list[Meaning] = [given]
        if isinstance(given, frozenset) and isinstance(right := self.read(self.expected), frozenset):
            picked += [frozenset({name}) for name in given - right]
        return " ".join(why for answer, why in self.wrong.items() if any(self._means(it, answer) for it in picked))

    def _means(self, given: Meaning, answer: str) -> bool:
        meant = self.read(answer)
        if isinstance(given, float) and isinstance(meant, float):
            return abs(given - meant) <= self.within
        return given == meant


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
            "whyWrong": answer.question.why_wrong(answer.given),
        }
        for answer in answers
    ]
