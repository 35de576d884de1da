"""Chooses the kind and level of the next puzzle, and stores the learner's progress."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from random import Random

import msgspec

from labctl.common.formats import StoredFormat
from labctl.common.paths import state_dir
from labctl.common.writing import write_atomically
from labctl.course.drill.puzzles import LEVELS

FORMAT = StoredFormat("drill history", 1, key="format")
PER_LEVEL = 2  # the number of right answers needed to reach the next level


class DrillHistory(msgspec.Struct):
    """The learner's stored progress in each kind of puzzle."""

    format: int = FORMAT.version
    points: dict[str, int] = {}  # for each kind: +1 for a right answer, and -1 for a wrong one
    missed: list[str] = []  # the kinds whose last answer was wrong, oldest first

    @classmethod
    def load(cls) -> "DrillHistory":
        path = _path()
        return FORMAT.decode(path.read_bytes(), cls, path, "Delete it to start afresh.") if path.exists() else cls()

    def level(self, kind: str) -> int:
        return min(LEVELS, 1 + max(self.points.get(kind, 0), 0) // PER_LEVEL)

    def note(self, kind: str, right: bool) -> None:
        """Record a right or wrong answer to a puzzle of this kind, and save the history."""
        points = self.points.get(kind, 0) + (1 if right else -1)
        self.points[kind] = min(max(points, 0), LEVELS * PER_LEVEL - 1)
        self.missed = [each for each in self.missed if each != kind] + [kind] * (not right)
        write_atomically(_path(), msgspec.json.encode(self) + b"\n")


def _path() -> Path:
    return state_dir() / "drill.json"


def fixed(seed: int, kinds: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yield puzzle kinds and levels in an order that the seed fixes. Each round has every kind, one level harder."""
    order = Random(seed)
    for level in count(1):
        yield from ((kind, min(level, LEVELS)) for kind in order.sample(kinds, len(kinds)))


def adaptive(seed: int, kinds: Sequence[str], history: DrillHistory) -> Iterator[tuple[str, int]]:
    """Yield puzzle kinds and levels that follow the learner's history.

    Kinds that were answered wrongly alternate with the regular order, so that every kind still comes up.
    """
    last = ""
    for regular, _ in fixed(seed, kinds):
        if again := next((kind for kind in history.missed if kind in kinds and kind != last), None):
            last = again
            yield again, history.level(again)
        if regular != last:
            last = regular
            yield regular, history.level(regular)
