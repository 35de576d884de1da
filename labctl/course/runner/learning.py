"""`learn`: which exercise is next, and one sitting of it."""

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


class Sitting(NamedTuple):
    result: ExerciseResult
    answers: list[Answer]
    seed: int

    @property
    def sound(self) -> bool:
        return worksheets.is_sound(self.answers, self.result.status)


def due(catalog: Catalog) -> list[str]:
    """The exercises that are still to learn. One that turned out to ask nothing has been seen, which is enough."""
    done = worksheets.done()
    return [each for each in catalog.ids if each not in done]


def sit(exercise: Exercise, target: Target, settings: RunSettings, narrator: Narrator) -> Sitting:
    """Only an exercise that ran to its end leaves a worksheet."""
    record = steps.run(exercise, target, replace(settings, learning=True), narrator)
    result = judge(exercise, record)
    record.status, answers = result.status, narrator.answers()
    if not record.skipped:
        worksheets.save(worksheets.Worksheet(record, settings.seed, answers, settings.by_hand))
    return Sitting(result, answers, settings.seed)
