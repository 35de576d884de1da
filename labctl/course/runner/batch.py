"""Running several exercises on one target, and checking and saving each. An error in one does not stop the others."""

import time
from collections.abc import Iterator, Sequence

from msgspec import Struct

from labctl.course.catalog import Broken, Exercise
from labctl.course.narrator import Narrator
from labctl.course.records import expected, store
from labctl.course.records.checks import ExerciseResult, judge, recording_of
from labctl.course.runner import steps
from labctl.course.runner.conclusion import Conclusion, raised
from labctl.course.settings import RunSettings
from labctl.targets.base import Target, made_by_labctl


class BatchOptions(Struct, frozen=True):
    """How to run a batch of exercises."""

    whole_course: bool = False
    save: bool = True
    tear_down: bool = False
    as_expected: bool = False  # whether to save the target's results as the expected outputs


def take(
    exercises: Sequence[Exercise | Broken],
    target: Target,
    settings: RunSettings,
    narrator: Narrator,
    options: BatchOptions,
) -> Iterator[Conclusion]:
    """Run the exercises in order, and yield how each one ended."""
    for exercise in exercises:
        started = time.monotonic()
        if isinstance(exercise, Broken):
            yield raised(exercise, target.name, exercise.error)
            continue
        try:
            result = _take(exercise, target, settings, narrator, options)
            yield Conclusion(result, time.monotonic() - started)
            if options.tear_down and not _left_out(exercise, target, options):
                steps.teardown(target, settings, narrator, only=exercise.id)
        except Exception as error:
            yield raised(exercise, target.name, error, time.monotonic() - started)


def _left_out(exercise: Exercise, target: Target, options: BatchOptions) -> bool:
    return bool(options.whole_course and exercise.disrupts and not made_by_labctl(target))


def _take(
    exercise: Exercise, target: Target, settings: RunSettings, narrator: Narrator, options: BatchOptions
) -> ExerciseResult:
    if _left_out(exercise, target, options):
        record = steps.new_record(exercise.id, target)
        record.skipped = f"--all leaves it out here, since it {exercise.disrupts}; run it by its id"
        return judge(exercise, record)
    record = steps.run(exercise, target, settings, narrator)
    if options.as_expected and (recording := recording_of(exercise, record)):
        narrator.note(f"Wrote expected outputs to {expected.write(exercise, record.release, recording)}")
    result = judge(exercise, record)
    record.status = result.status
    if options.save:
        result.record = str(store.save(record))
    if result.checks:
        narrator.phase("Expect")
    return result
