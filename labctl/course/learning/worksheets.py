"""Worksheets: the run record and the answers that `labctl learn` stores. `labctl run` never changes them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from labctl.common.errors import InputError
from labctl.common.formats import StoredFormat
from labctl.common.paths import state_dir
from labctl.common.writing import write_atomically
from labctl.course.learning.questions import Answer
from labctl.course.records.record import Effort, Record

FORMAT = StoredFormat("worksheet", 2, key="format")

T = TypeVar("T")


class Worksheet(msgspec.Struct):
    record: Record
    seed: int
    answers: list[Answer]
    by_hand: bool = False
    format: int = FORMAT.version
    # Format 1 has none of these four.
    version: str | None = None  # the exercise's, if its questions could be worked out again from this worksheet
    tries: int | None = None  # counting this one, and those that the learner stopped
    earlier_hints: int = 0  # the hints taken in the tries before this one
    seed_chosen: bool | None = None  # whether the learner gave --seed

    def __post_init__(self) -> None:
        _keep_marks(self.answers, self.format)

    @property
    def hints(self) -> int:
        """The hints that the learner took in all their tries."""
        return self.earlier_hints + sum(effort.hints for effort in self.record.efforts)

    @property
    def learned(self) -> bool:
        return is_learned(self.answers, self.record)


class _Verdict(msgspec.Struct):
    status: str = "skip"
    efforts: list[Effort] = []


class _Outline(msgspec.Struct):
    """A worksheet's answers and status, which are much faster to decode than its whole record."""

    answers: list[Answer]
    record: _Verdict
    format: int

    def __post_init__(self) -> None:
        _keep_marks(self.answers, self.format)


def _keep_marks(answers: Sequence[Answer], stored_format: int) -> None:
    """Have the answers of a format 1 worksheet read by the rules that they were given under."""
    for answer in answers if stored_format == 1 else ():
        answer.question.grammar = 1


def path_of(exercise: str) -> Path:
    return state_dir() / "worksheets" / f"{exercise}.json"


def save(worksheet: Worksheet) -> None:
    """Store a worksheet in place of the exercise's earlier one, but never replace a learned one with a failed try."""
    exercise = worksheet.record.exercise
    if worksheet.learned or exercise not in learned():
        write_atomically(path_of(exercise), msgspec.json.format(msgspec.json.encode(worksheet), indent=1) + b"\n")


def load(exercise: str) -> Worksheet | None:
    path = path_of(exercise)
    return _decode(path, Worksheet) if path.exists() else None


def tries_and_hints(exercise: str) -> tuple[int, int]:
    """Return the tries and hints that the exercise's worksheet records. One of format 1 counts as one try."""
    with suppress(InputError, OSError):
        if earlier := load(exercise):
            return earlier.tries or 1, earlier.hints
    return 0, 0


def done() -> dict[str, list[Answer]]:
    """Return the answers of each exercise that need not be retaken. The list is empty if it asked no questions."""
    return {name: each.answers for name, each in _outlines().items() if is_sound(each.answers, each.record)}


def learned() -> set[str]:
    """Return the ids of the exercises that asked questions or set a challenge, and that the learner passed."""
    return {name for name, each in _outlines().items() if is_learned(each.answers, each.record)}


def is_sound(given: Sequence[Answer], record: Record | _Verdict) -> bool:
    """Whether every answer was right, no check failed, and the learner did not leave a challenge to labctl."""
    gave_up = any(effort.challenge and effort.by_labctl for effort in record.efforts)
    return all(answer.right for answer in given) and record.status != "fail" and not gave_up


def is_learned(given: Sequence[Answer], record: Record | _Verdict) -> bool:
    return (bool(given) or any(effort.challenge for effort in record.efforts)) and is_sound(given, record)


def _outlines() -> dict[str, _Outline]:
    """Read every worksheet's outline. A damaged worksheet is ignored here, and reported by `load`."""
    found = {}
    for path in state_dir().glob("worksheets/*.json"):
        try:
            found[path.stem] = _decode(path, _Outline)
        except (InputError, OSError):
            continue
    return found


def _decode(path: Path, shape: type[T]) -> T:
    return FORMAT.decode(path.read_bytes(), shape, path, "Delete it, and learn the exercise again.")
