"""Counts a learner's tries and hints for each exercise, including those of tries that left no worksheet."""

from contextlib import suppress
from pathlib import Path

import msgspec

from labctl.common.errors import InputError
from labctl.common.formats import StoredFormat
from labctl.common.paths import state_dir
from labctl.common.writing import write_atomically
from labctl.course.learning import worksheets

FORMAT = StoredFormat("tally", 1, key="format")


class Tally(msgspec.Struct):
    tries: int
    hints: int
    format: int = FORMAT.version


def count_try(exercise: str, hints: int) -> Tally:
    """Add one try and its hints to the exercise's tally, and return the new tally."""
    path = state_dir() / "tallies" / f"{exercise}.json"
    before = _load(path) or Tally(*worksheets.tries_and_hints(exercise))
    tally = Tally(before.tries + 1, before.hints + hints)
    write_atomically(path, msgspec.json.encode(tally) + b"\n")
    return tally


def _load(path: Path) -> Tally | None:
    with suppress(InputError, OSError):
        return FORMAT.decode(path.read_bytes(), Tally, path)
    return None
