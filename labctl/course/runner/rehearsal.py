"""Rehearses an exercise on a simulated copy of the target, to find out which questions follow which steps.

An exercise asks a question after the steps that answer it. A learner who does those steps by hand would see the result
first, so `labctl learn --by-hand` asks the rehearsal's question beforehand, and marks it against the real result.
"""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from labctl.common.errors import LabError
from labctl.course.catalog import Exercise
from labctl.course.learning.questions import Question
from labctl.course.narrator import Narrator, Scene
from labctl.course.records.record import Figure
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.targets.base import Target


class Rehearsal(Narrator):
    """Collects the scenes of one run."""

    def __init__(self) -> None:
        self.scenes: list[Scene] = []
        self.has_challenge = False
        self._steps: list[str] = []

    def exercise(self, exercise: Exercise, where: str) -> None:
        self.scenes, self._steps = [], []  # Anything before this was the teardown of an earlier exercise.

    def step(self, text: str, by_hand: Callable[[], str]) -> None:
        self._steps.append(text)

    def ask(self, question: Question) -> None:
        self._end_scene(question)

    def figure(self, figure: Figure) -> None:
        self._end_scene(None)

    def _end_scene(self, question: Question | None) -> None:
        self.scenes.append(Scene(self._steps, question))
        self._steps = []


def rehearse(exercise: Exercise, target: Target, settings: RunSettings) -> Rehearsal:
    rehearsal = Rehearsal()
    with suppress(LabError):  # The real run reports the error, if it meets it too.
        copy = steps.twin_of(target, settings.seed)
        record = steps.run(exercise, copy, replace(settings, by_hand=False), rehearsal)
        rehearsal.has_challenge = record.challenge is not None
    return rehearsal
