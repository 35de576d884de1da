"""Several exercises on one target: each run, judged and saved."""

from collections.abc import Iterator, Sequence

from labctl.course.catalog import Exercise
from labctl.course.narrator import Narrator
from labctl.course.records import expected, store
from labctl.course.records.checks import Result, judge, recording_of
from labctl.course.records.record import Record
from labctl.course.runner import steps
from labctl.course.settings import Settings
from labctl.targets.base import Target


def take(
    exercises: Sequence[Exercise],
    target: Target,
    settings: Settings,
    narrator: Narrator,
    *,
    whole_course: bool = False,
    save: bool = True,
    tear_down: bool = False,
    as_expected: bool = False,
) -> Iterator[Result]:
    """With `as_expected`, what the target gives becomes the expected outputs."""
    for exercise in exercises:
        if whole_course and exercise.disrupts and not target.disposable:
            record = steps.new_record(exercise.id, target)
            record.skipped = f"--all leaves it out here, since it {exercise.disrupts}; run it by its id"
            yield judge(exercise, record)
            continue
        record = steps.run(exercise, target, settings, narrator)
        if as_expected and (recording := recording_of(exercise, record)):
            path = expected.write(exercise, record.release, recording)
            narrator.note(f"Wrote expected outputs to {path}")
        yield _concluded(exercise, record, narrator, save)
        if tear_down:
            steps.teardown(target, settings, narrator)


def _concluded(exercise: Exercise, record: Record, narrator: Narrator, save: bool) -> Result:
    result = judge(exercise, record)
    record.status = result.status
    if save:
        result.record = str(store.save(record))
    if result.checks:
        narrator.phase("Expect")
    return result
