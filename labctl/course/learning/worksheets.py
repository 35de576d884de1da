"""What `learn` keeps of an exercise: the record of that run, and the learner's answers. `run` never touches these."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from labctl.course.learning.questions import Answer
from labctl.course.records.record import Record
from labctl.errors import InputError
from labctl.formats import Format
from labctl.paths import state_dir, write_atomically

FORMAT = Format("worksheet", 1, key="format")

T = TypeVar("T")


class Worksheet(msgspec.Struct):
    record: Record
    seed: int
    answers: list[Answer]
    by_hand: bool = False
    format: int = FORMAT.version

    @property
    def learned(self) -> bool:
        return _all_right(self.answers)


class _Answers(msgspec.Struct):
    """Without the record, which is slow to read."""

    answers: list[Answer]


def path_of(exercise: str) -> Path:
    return state_dir() / "worksheets" / f"{exercise}.json"


def save(worksheet: Worksheet) -> None:
    """It replaces the exercise's earlier one, unless only that was all right."""
    exercise = worksheet.record.exercise
    if worksheet.learned or exercise not in learned():
        write_atomically(path_of(exercise), msgspec.json.format(msgspec.json.encode(worksheet), indent=1) + b"\n")


def load(exercise: str) -> Worksheet | None:
    path = path_of(exercise)
    return _decode(path, Worksheet) if path.exists() else None


def answers() -> dict[str, list[Answer]]:
    """By exercise. A damaged worksheet is passed over here, and reported by whatever loads it."""
    found = {}
    for path in state_dir().glob("worksheets/*.json"):
        try:
            found[path.stem] = _decode(path, _Answers).answers
        except (InputError, OSError):
            continue
    return found


def learned() -> set[str]:
    return {exercise for exercise, given in answers().items() if _all_right(given)}


def _all_right(given: Sequence[Answer]) -> bool:
    return bool(given) and all(answer.right for answer in given)


def _decode(path: Path, shape: type[T]) -> T:
    return FORMAT.decode(path.read_bytes(), shape, path, "Delete it, and learn the exercise again.")
