"""Run records on disk: the newest for each target, release and exercise."""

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
    """The head of a record, which is quick to read."""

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
    """The latest verdicts as {target: {id: status}}, for these targets and any other that has a record."""
    release = kube_version and releases.named(kube_version).name
    verdicts: dict[str, dict[str, str]] = {target: {} for target in targets}
    for summary in _summaries():
        if not release or summary.release == release:
            verdicts.setdefault(summary.target, {})[summary.exercise] = summary.status
    return verdicts


def _summaries() -> list[Summary]:
    """Oldest first. A damaged record is passed over here, and reported by whatever loads it."""
    found = []
    for path in state_dir().glob("records/*/*/*.json"):
        try:
            found.append(msgspec.json.decode(path.read_bytes(), type=Summary))
        except msgspec.DecodeError:
            continue
    return sorted(found, key=lambda summary: summary.started)


def newest_of(target: str, kube_version: str | None, ids: list[str]) -> dict[str, Path | None]:
    """Each exercise's newest record. A real cluster's release is read from it, so there any release will do."""
    release = releases.named(kube_version).name if kube_version or target == "sim" else None
    return {exercise: newest(target, release, exercise) for exercise in ids}


def newest(target: str, release: str | None, exercise: str) -> Path | None:
    """With no release, the latest run on any release."""
    if release:
        paths = [path_of(target, release, exercise)]
    else:
        paths = list(path_of(target, "any", exercise).parent.parent.glob(f"*/{exercise}.json"))
    return max(filter(Path.exists, paths), key=lambda path: path.stat().st_mtime_ns, default=None)
