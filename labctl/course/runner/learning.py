"""Choosing the next exercise for `labctl learn`, and running it with a learner."""

from typing import NamedTuple

from msgspec.structs import replace

from labctl.course.catalog import Catalog, Exercise
from labctl.course.grading.recheck import version_of
from labctl.course.learning import tallies, worksheets
from labctl.course.learning.questions import Answer
from labctl.course.narrator import Narrator
from labctl.course.records.checks import ExerciseResult, judge
from labctl.course.runner import steps
from labctl.course.runner.rehearsal import rehearse
from labctl.course.settings import RunSettings
from labctl.targets.base import Target


class LearnerRun(NamedTuple):
    """One attempt at an exercise by a learner: its result, their answers and the random seed."""

    result: ExerciseResult
    answers: list[Answer]
    seed: int
    sound: bool  # whether the exercise need not be taken again


def due(catalog: Catalog) -> list[str]:
    """Return the IDs of the exercises that the learner has not completed.

    One with no questions is complete once run.
    """
    done = worksheets.done()
    return [each for each in catalog.teaching_order() if each not in done]


def run_with_learner(exercise: Exercise, target: Target, settings: RunSettings, narrator: Narrator) -> LearnerRun:
    """Run an exercise with a learner, and save their worksheet unless the exercise was skipped."""
    try:
        record = steps.run(exercise, target, _prepared(exercise, target, settings, narrator), narrator)
    except BaseException:
        # A try that ends early counts if the learner has seen an answer, a hint or a check of their work.
        if narrator.answers() or any(effort.hints or effort.tries for effort in narrator.efforts()):
            tallies.count_try(exercise.id, _hints(narrator))
        raise
    record.efforts = narrator.efforts()
    result = judge(exercise, record)
    record.status, answers = result.status, narrator.answers()
    if not record.skipped:
        sheet = worksheets.Worksheet(record, settings.seed, answers, settings.by_hand, seed_chosen=settings.seed_chosen)
        tally = tallies.count_try(exercise.id, _hints(narrator))
        sheet.tries, sheet.earlier_hints = tally.tries, tally.hints - _hints(narrator)
        sheet.version = version_of(exercise, sheet)
        worksheets.save(sheet)
    return LearnerRun(result, answers, settings.seed, worksheets.is_sound(answers, record))


def _hints(narrator: Narrator) -> int:
    return sum(effort.hints for effort in narrator.efforts())


def _prepared(exercise: Exercise, target: Target, settings: RunSettings, narrator: Narrator) -> RunSettings:
    """Return the settings for a learner's run. If they do the steps, also tell the narrator which questions to expect.

    The steps of a challenge only break the cluster, so labctl always does those.
    """
    settings = replace(settings, learning=True)
    if not settings.by_hand:
        return settings
    rehearsal = rehearse(exercise, target, settings)
    narrator.foresee([] if rehearsal.has_challenge else rehearsal.scenes)
    return replace(settings, by_hand=not rehearsal.has_challenge)
