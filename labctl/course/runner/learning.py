"""Choosing the next exercise for `labctl learn`, and running it with a learner."""

from typing import NamedTuple

from msgspec.structs import replace

from labctl.course.catalog import Catalog, Exercise
from labctl.course.learning import worksheets
from labctl.course.learning.questions import Answer
from labctl.course.narrator import Narrator
from labctl.course.records.checks import ExerciseResult, judge
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.targets.base import Target


class LearnerRun(NamedTuple):
    """One attempt at an exercise by a learner: its result, their answers and the random seed."""

    result: ExerciseResult
    answers: list[Answer]
    seed: int

    @property
    def sound(self) -> bool:
        return worksheets.is_sound(self.answers, self.result.status)


def due(catalog: Catalog) -> list[str]:
    """Return the IDs of the exercises that the learner has not completed.

    One with no questions is complete once run.
    """
    done = worksheets.done()
    return [each for each in catalog.teaching_order() if each not in done]


def run_with_learner(exercise: Exercise, target: Target, settings: RunSettings, narrator: Narrator) -> LearnerRun:
    """Run an exercise with a learner, and save their worksheet unless the exercise was skipped."""
    record = steps.run(exercise, target, replace(settings, learning=True), narrator)
    result = judge(exercise, record)
    record.status, answers = result.status, narrator.answers()
    if not record.skipped:
        worksheets.save(worksheets.Worksheet(record, settings.seed, answers, settings.by_hand))
    return LearnerRun(result, answers, settings.seed)
