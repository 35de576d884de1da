"""Works out a worksheet's questions again from the exercise, the seed and the record, and compares them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from labctl.common.errors import LabError
from labctl.course import usercode
from labctl.course.api.ask import Ask
from labctl.course.catalog import Exercise, Questions
from labctl.course.learning.questions import Answer, Question
from labctl.course.learning.worksheets import Worksheet
from labctl.course.variation import chosen

T = TypeVar("T")


class Recheck(NamedTuple):
    answers: list[Answer]  # what the learner typed, with the questions as worked out again where that is possible
    differences: list[str]  # how the worksheet differs from what labctl would have written
    complete: bool  # whether every question was worked out again


def recheck(exercise: Exercise, sheet: Worksheet) -> Recheck:
    """Check a worksheet. If another version of the exercise made it, check only what every version asks."""
    complete = sheet.version == exercise.version
    groups = [group for group in exercise.questions if complete or group.in_every_version]
    try:
        with usercode.blamed():
            due = _questions(groups, sheet)
            differences = _wrong_numbers(exercise, sheet) if complete and groups else []
    except LabError:
        return Recheck(sheet.answers, ["the record lacks what the questions are worked out from"], complete)

    stored = {answer.question.topic: answer for answer in sheet.answers}
    if len(stored) < len(sheet.answers):
        differences.append("a question appears twice")
    answers = []
    for question in due:
        answer = stored.pop(question.topic, None)
        if difference := _difference(question, answer, same_wording=complete):
            differences.append(f'the question "{question.topic}" {difference}')
        answers.append(answer if answer and not difference else Answer(question, answer.given if answer else ""))
    if complete:
        differences += [f'the exercise does not ask the question "{topic}"' for topic in stored]
    else:
        answers += stored.values()
    return Recheck(answers if differences else sheet.answers, differences, complete)


def version_of(exercise: Exercise, sheet: Worksheet) -> str | None:
    """Return the version to store in a new worksheet, or None if `recheck` could not reproduce its questions.

    That is so if the exercise calls `lab.ask` directly from `do`. Its honest worksheets must not be flagged.
    """
    stored = msgspec.json.decode(msgspec.json.encode(sheet), type=Worksheet)
    stored.version = exercise.version
    return None if recheck(exercise, stored).differences else exercise.version


def _questions(groups: Sequence[Questions], sheet: Worksheet) -> list[Question]:
    found: list[Question] = []
    ask = Ask(found.append)
    for group in groups:
        group.ask(sheet.record, ask)
    return found


def _wrong_numbers(exercise: Exercise, sheet: Worksheet) -> list[str]:
    due: dict[str, object] = {}

    def vary(name: str, usual: T, others: Iterable[T]) -> T:
        value = due[name] = chosen(exercise.id, sheet.seed, name, usual, others)
        return value

    if exercise.numbers:
        exercise.numbers(vary)
    encode, facts = msgspec.json.encode, sheet.record.facts
    same = all(encode(value) == encode(facts.get(name)) for name, value in due.items())
    return [] if same else [f"the numbers are not those of seed {sheet.seed}"]


def _difference(due: Question, answer: Answer | None, *, same_wording: bool) -> str | None:
    if answer is None:
        return "is missing"
    stored = answer.question
    if (stored.kind, sorted(stored.accepted), stored.within) != (due.kind, sorted(due.accepted), due.within):
        return f"has a different answer key: the answer is {' or '.join(due.accepted)}"
    if same_wording and (stored.text, stored.choices, stored.aliases) != (due.text, due.choices, due.aliases):
        return "has been rewritten"
    return None
