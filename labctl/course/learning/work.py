"""Collects a learner's worksheets and run records, for the notebook and the hand-in."""

from datetime import UTC, datetime
from typing import NamedTuple

from labctl.common.errors import InputError
from labctl.course.catalog import Catalog, Exercise
from labctl.course.learning import worksheets
from labctl.course.learning.handins import HandIn
from labctl.course.learning.worksheets import Worksheet
from labctl.course.records import store
from labctl.course.records.checks import ExerciseResult, judge
from labctl.course.records.record import Record


class Work(NamedTuple):
    """A learner's work on one exercise."""

    exercise: Exercise
    worksheet: Worksheet | None
    record: Record  # the worksheet's run, unless the exercise was done on this target only with `run`
    result: ExerciseResult


def collect(catalog: Catalog, target: str, kube_version: str | None) -> list[Work]:
    found = []
    for exercise_id, path in store.newest_of(target, kube_version, catalog.ids).items():
        worksheet = worksheets.load(exercise_id)
        if worksheet and (worksheet.record.target == target or not path):
            record, path = worksheet.record, worksheets.path_of(exercise_id)
        elif path:
            record = store.load(path)
        else:
            continue
        exercise = catalog.get(exercise_id)
        result = judge(exercise, record)
        result.record = str(path)
        found.append(Work(exercise, worksheet, record, result))
    if not found:
        raise InputError(f"Nothing is learned yet, and there is no record of a run on {target}. Try `labctl learn`.")
    return found


def left_out(catalog: Catalog, done: list[Work]) -> list[str]:
    """Return the ids of the exercises that are not in `done` because they ran only on another target or release."""
    ran = {each for verdicts in store.progress([], None).values() for each in verdicts}
    return sorted(ran.intersection(catalog.ids) - {work.exercise.id for work in done})


def hand_in(name: str, done: list[Work], notes: dict[str, str]) -> HandIn:
    return HandIn(
        name=name,
        written=datetime.now(UTC).isoformat(timespec="milliseconds"),
        worksheets=[work.worksheet for work in done if work.worksheet],
        runs=[work.record for work in done if not work.worksheet],
        notes=notes,
    )
