"""Judging saved records again, offline."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from labctl.course.catalog import Catalog, Exercise
from labctl.course.narrator import Narrator
from labctl.course.records import store
from labctl.course.records.checks import Result, judge
from labctl.course.records.record import Record
from labctl.course.settings import Settings
from labctl.errors import InputError
from labctl.kube.versions import releases
from labctl.progress import Progress


class Verification(NamedTuple):
    exercise: Exercise
    record: Record
    result: Result


def _find(target: str, kube_version: str | None, ids: Sequence[str]) -> dict[str, Path | None]:
    """Each exercise's newest record. A real cluster's release is not known offline, so there any release will do."""
    release = releases.named(kube_version).name if kube_version or target in ("sim", "local") else None
    return {exercise_id: store.newest(target, release, exercise_id) for exercise_id in ids}


def run_missing(catalog: Catalog, kube_version: str | None, ids: Sequence[str], progress: Progress) -> None:
    """Give a record to each exercise that has none on sim."""
    paths = _find("sim", kube_version, ids or catalog.ids)
    exercises = [catalog.get(exercise_id) for exercise_id, path in paths.items() if path is None]
    if not exercises:
        return
    from labctl.course.runner import batch
    from labctl.targets.sim import open_sim

    progress.note(f"No record yet, so running on sim: {' '.join(exercise.id for exercise in exercises)}")
    with closing(open_sim(releases.named(kube_version))) as target:
        list(batch.take(exercises, target, Settings(catalog.folder), Narrator()))


def of_target(catalog: Catalog, target: str, kube_version: str | None, ids: Sequence[str]) -> list[Verification]:
    """With no ids, every exercise that has a record."""
    paths = _find(target, kube_version, ids or catalog.ids)
    missing = [exercise_id for exercise_id, path in paths.items() if path is None]
    if missing and (ids or len(missing) == len(paths)):
        what = " ".join(missing) if ids else "001"
        options = f" --on {target}" * (target != "sim") + f" --kube-version {kube_version}" * bool(kube_version)
        raise InputError(f"There is no record of a run on {target}. Make one with `labctl run {what}{options}`.")
    return [of_file(catalog, path) for path in paths.values() if path]


def of_file(catalog: Catalog, path: Path, ids: Sequence[str] = ()) -> Verification:
    record = store.load(path)
    if ids and list(ids) != [record.exercise]:
        raise InputError(f"{path} is a record of {record.exercise}, not of {' '.join(ids)}")
    exercise = catalog.get(record.exercise)
    result = judge(exercise, record)
    result.record = str(path)
    return Verification(exercise, record, result)
