"""Finishing or undoing an interrupted change before a new one is planned."""

from labctl.cli.options import confirm_exercise_change
from labctl.common.progress import Progress
from labctl.surgery import status
from labctl.surgery.session import begin
from labctl.targets.base import Target


def settle(target: Target, progress: Progress, yes: bool) -> None:
    """Finish or undo any interrupted change, so that the plan shown to the user starts from the final files."""
    if status.outstanding(target):
        confirm_exercise_change(target, "finish or undo an outstanding change", yes)
        with begin(target, progress):
            pass
