"""Stores run records on disk. Only the newest is kept for each target, release and exercise."""

from pathlib import Path
from urllib.parse import quote

import msgspec

from labctl.common.errors import InputError
from labctl.common.formats import StoredFormat
from labctl.common.paths import state_dir
from labctl.common.writing import write_atomically
from labctl.course.records.record import FORMAT, Record
from labctl.kube.versions import releases

RECORD = StoredFormat("run record", FORMAT, key="format")


class Summary(msgspec.Struct):
    """The first few fields of a record, which are much faster to decode than all of it."""

    format: int
    exercise: str = ""
    target: str = ""
    release: str = ""
    started: str = ""
    status: str = ""


def path_of(target: str, release: str, exercise: str) -> Path:
    return state_dir() / "records" / quote(target, safe="") / release / f"{exercise}.json"


def save(record: Record) -> Path:
    path = path_of(record.target, record.release, record.exercise)
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")
    return path


def load(path: Path) -> Record:
    try:
        return RECORD.decode(path.read_bytes(), Record, path)
    except OSError as error:
        raise InputError(f"{path} is not a readable run record: {error.strerror}") from error


def progress(targets: list[str], kube_version: str | None) -> dict[str, dict[str, str]]:
    """Return each exercise's latest result as {target: {id: status}}, for `targets` and any others with records."""
    release = kube_version and releases.named(kube_version).name
    verdicts: dict[str, dict[str, str]] = {target: {} for target in targets}
    for summary in _summaries():
        if not release or summary.release == release:
            verdicts.setdefault(summary.target, {})[summary.exercise] = summary.status
    return verdicts


def _summaries() -> list[Summary]:
    """Return a summary of every record, oldest first. A damaged record is ignored here, and reported by `load`."""
    found = []
    for path in state_dir().glob("records/*/*/*.json"):
        try:
            found.append(msgspec.json.decode(path.read_bytes(), type=Summary))
        except msgspec.DecodeError:
            continue
    return sorted(found, key=lambda summary: summary.started)


def newest_of(target: str, kube_version: str | None, ids: list[str]) -> dict[str, Path | None]:
    """Return the path of each exercise's newest record on the target, or None if it has no record.

    Without `kube_version`, sim uses its default release, and any other target uses records of any release.
    """
    release = releases.named(kube_version).name if kube_version or target == "sim" else None
    return {exercise: newest(target, release, exercise) for exercise in ids}


def newest(target: str, release: str | None, exercise: str) -> Path | None:
    """Return the path of the exercise's newest record for the release, or for any release if that is None."""
    if release:
        paths = [path_of(target, release, exercise)]
    else:
        paths = list(path_of(target, "any", exercise).parent.parent.glob(f"*/{exercise}.json"))
    return max(filter(Path.exists, paths), key=lambda path: path.stat().st_mtime_ns, default=None)
