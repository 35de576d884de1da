"""What all of `Lab`'s calls work with."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from labctl.common.errors import Overdue
from labctl.course.api.model import Model
from labctl.course.narrator import Narrator
from labctl.course.records.record import Record
from labctl.course.settings import RunSettings, Skip
from labctl.targets.base import Target, wait
from labctl.targets.intercept import untapped

if TYPE_CHECKING:
    from labctl.surgery.session import Session


class Calls:
    """A call that changes something journals it, tells the narrator of the step, and then makes the change."""

    def __init__(
        self,
        target: Target,
        session: "Session",
        record: Record,
        settings: RunSettings,
        narrator: Narrator,
        plugins: Mapping[str, type],
        *,
        restoring: bool = False,
    ) -> None:
        self._target, self._session, self._settings, self._narrator = target, session, settings, narrator
        self._plugins, self._restoring = plugins, restoring
        self._logged = False
        self.release = target.release  # the model's; on a real cluster it can be just the nearest
        self.minor = int(target.version.split(".")[1])  # the target's own
        self.record = record
        self.model = Model(target, record, settings, plugins)

    @cached_property
    def _simulated(self) -> bool:
        from labctl.targets.sim import SimTarget

        return isinstance(untapped(self._target), SimTarget)

    @property
    def _by_hand(self) -> bool:
        return self._settings.by_hand and not self._simulated

    def _wait_for(self, what: str, done: Callable[[], object], seconds: float) -> None:
        """What has not happened in that time is for a check to find."""
        with suppress(Overdue):
            wait(self._target.clock, self._narrator, what, done, seconds)

    def need(self, holds: object, what: str) -> None:
        """Skip the exercise unless `holds`. `what` completes "needs ..."."""
        if not holds:
            raise Skip(f"needs {what}")
