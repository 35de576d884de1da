"""How the run or the verification of one exercise ended."""

from typing import NamedTuple

from labctl.common.errors import as_lab_error
from labctl.course.catalog import Broken, Exercise
from labctl.course.records.checks import ExerciseResult


class Conclusion(NamedTuple):
    """An exercise's result, how long it took, and the exit code of any error that stopped it."""

    result: ExerciseResult
    seconds: float
    error_code: int = 0  # if an error stopped it, that error's exit code. The result's `reason` is its message

    @property
    def exit_code(self) -> int:
        return self.error_code or int(self.result.status == "fail")


def stopped(exercise: Exercise | Broken, target: str, reason: str, code: int, seconds: float = 0) -> Conclusion:
    """Return the conclusion of an exercise that an error stopped before it could be checked."""
    title = exercise.title if isinstance(exercise, Exercise) else "(not loaded)"
    return Conclusion(ExerciseResult(exercise.id, title, target, "", "fail", [], reason), seconds, code)


def raised(exercise: Exercise | Broken, target: str, error: Exception, seconds: float = 0) -> Conclusion:
    """Return the conclusion of an exercise that raised this exception."""
    failure = as_lab_error(error)
    return stopped(exercise, target, str(failure), failure.exit_code, seconds)
