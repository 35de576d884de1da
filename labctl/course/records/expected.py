"""Expected outputs: the value that a real scheduler gave for each check, stored beside the exercise by release."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from labctl.common.formats import StoredFormat
from labctl.common.writing import OutputKind
from labctl.course.catalog import Exercise

FORMAT = StoredFormat("file of expected outputs", 1, key="format")


class ExpectedOutputs(msgspec.Struct):
    """One exercise's values by check name, with the Kubernetes version and topology that they were recorded on."""

    version: str
    topology: str | None
    outputs: dict[str, Any]


class _File(msgspec.Struct):
    format: int
    releases: dict[str, ExpectedOutputs] = {}


OUTPUT = OutputKind("a file of expected outputs", lambda path: bool(_load(path).releases))


def check_writable(exercise: Exercise) -> None:
    OUTPUT.check(_path(exercise.path, exercise.id))


def read(exercise: Exercise, release: str) -> ExpectedOutputs | None:
    return _load(_path(exercise.path, exercise.id)).releases.get(release)


def write(exercise: Exercise, release: str, recording: ExpectedOutputs) -> Path:
    path = _path(exercise.path, exercise.id)
    earlier = _load(path).releases if path.is_file() and path.stat().st_size else {}
    releases = dict(sorted((earlier | {release: recording}).items()))
    OUTPUT.write(path, msgspec.json.format(msgspec.json.encode(_File(FORMAT.version, releases)), indent=1) + b"\n")
    _decoded.cache_clear()
    return path


@cache
def _path(exercise: Path, exercise_id: str) -> Path:
    return exercise.parent / "expected" / f"{exercise_id}.json"


def _load(path: Path) -> _File:
    try:
        return _decoded(path, path.stat().st_mtime_ns)
    except (FileNotFoundError, NotADirectoryError):
        return _File(FORMAT.version)


@cache
def _decoded(path: Path, modified: int) -> _File:
    """Decode the file. The result is cached, because grading a class reads each file hundreds of times."""
    return FORMAT.decode(path.read_bytes(), _File, path)
