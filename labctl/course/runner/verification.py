"""Running the exercises' checks again on saved run records, without connecting to a cluster."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from labctl.common.errors import InputError, LabError
from labctl.common.progress import Progress
from labctl.course.catalog import Broken, Catalog
from labctl.course.narrator import Narrator
from labctl.course.records import store
from labctl.course.records.checks import judge
from labctl.course.runner.conclusion import Conclusion, raised
from labctl.course.settings import RunSettings
from labctl.kube.versions import releases


def of_target(
    catalog: Catalog, target: str, kube_version: str | None, ids: Sequence[str], progress: Progress
) -> Iterator[Conclusion]:
    """Check the newest record of each exercise on the target. With no `ids`, check every exercise that has a record.

    On sim, an exercise that has no record is run on a temporary simulated cluster.
    """
    paths = store.newest_of(target, kube_version, list(ids) or catalog.ids)
    missing = [exercise_id for exercise_id, path in paths.items() if path is None]
    if missing and target == "sim":
        progress.note(f"No record yet, so tried on a scratch simulator, and not saved: {' '.join(missing)}")
    elif missing and (ids or len(missing) == len(paths)):
        options = f" --on {target}" + f" --kube-version {kube_version}" * bool(kube_version)
        what = " ".join(missing) if ids else "001"
        raise InputError(f"There is no record of a run on {target}. Make one with `labctl run {what}{options}`.")
    for exercise_id, path in paths.items():
        if path:
            yield _concluded(catalog, path, [exercise_id], target)
        elif target == "sim":
            yield from _tried(catalog, exercise_id, kube_version)


def of_files(catalog: Catalog, paths: Sequence[Path], ids: Sequence[str]) -> list[Conclusion]:
    """Check these record files.

    If `ids` is given, each file must be of one of those exercises, and each needs a file.
    """
    found = [_concluded(catalog, path, ids, "") for path in paths]
    missing = [exercise_id for exercise_id in ids if all(each.result.id != exercise_id for each in found)]
    if missing and not any(each.error_code for each in found):
        raise InputError(f"No --record is a record of {' '.join(missing)}")
    return found


def _concluded(catalog: Catalog, path: Path, ids: Sequence[str], target: str) -> Conclusion:
    started = time.monotonic()
    try:
        record = store.load(path)
        if ids and record.exercise not in ids:
            raise InputError(f"{path} is a record of {record.exercise}, not of {' '.join(ids)}")
        conclusion = Conclusion(judge(catalog.get(record.exercise), record), time.monotonic() - started)
    except LabError as error:
        conclusion = raised(Broken(path.stem, error), target, error)
    conclusion.result.record = str(path)
    return conclusion


def _tried(catalog: Catalog, exercise_id: str, kube_version: str | None) -> Iterator[Conclusion]:
    """Run an exercise on a temporary simulated cluster, without changing `sim` or the learner's progress."""
    from labctl.course.runner import batch
    from labctl.targets.sim import SimTarget

    scratch, options = SimTarget(releases.named(kube_version)), batch.BatchOptions(save=False)
    return batch.take(catalog.get_each([exercise_id]), scratch, RunSettings(catalog.folder), Narrator(), options)
