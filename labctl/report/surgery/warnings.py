"""Warnings about a cluster's state, for commands that work on several targets at once."""

from labctl.course.narrator import Narrator
from labctl.report.console import console


class WarningsOnly(Narrator):
    """A narrator that prints only warnings, on stderr, each under its target's name."""

    def __init__(self, target: str) -> None:
        self._target = target

    def warn(self, text: str) -> None:
        console(stderr=True).print(f"{self._target}: {text}", style="yellow", soft_wrap=True)
