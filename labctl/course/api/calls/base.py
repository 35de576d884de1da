"""The state and helpers that all of `Lab`'s methods share."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from labctl.common.errors import Overdue
from labctl.course.api import priority
from labctl.course.api.model import Model
from labctl.course.narrator import Narrator
from labctl.course.records.record import Record
from labctl.course.settings import RunSettings, Skip
from labctl.kube.objects.kinds import Object
from labctl.targets.base import Target, wait
from labctl.targets.intercept import untapped

if TYPE_CHECKING:
    from labctl.course.api.tasks.manifests import ManifestTasks
    from labctl.course.api.tasks.objects import ObjectTasks
    from labctl.course.api.tasks.workspace import Workspace
    from labctl.surgery.session import Session


class Calls:
    """The base class of `Lab`'s groups of methods.

    A method that changes the cluster first writes the change to the journal, then reports the step to the narrator, and
    then makes the change.
    """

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
        self.release = target.release  # the simulated release, which is the nearest to a real cluster's version
        self.minor = int(target.version.split(".")[1])  # the minor version that the target really runs
        self.record = record
        self.model = Model(target, record, settings, plugins)

    @cached_property
    def _simulated(self) -> bool:
        from labctl.targets.sim import SimTarget

        return isinstance(untapped(self._target), SimTarget)

    @property
    def _by_hand(self) -> bool:
        return self._settings.by_hand

    @cached_property
    def _workspace(self) -> "Workspace":
        """The folder in which the learner does the tasks, if the cluster is simulated."""
        from labctl.course.api.tasks.workspace import Workspace

        return Workspace.unused(self.record.exercise)

    def _tasks(self) -> "ManifestTasks | ObjectTasks":
        from labctl.course.api.tasks.manifests import ManifestTasks
        from labctl.course.api.tasks.objects import ObjectTasks

        if self._simulated:
            return ManifestTasks(self._target.api, self._workspace, self._narrator)
        return ObjectTasks(self._target, self._session, self._narrator)

    def _unable_to_preempt(self, objects: Sequence[Object]) -> list[Object]:
        """Return copies of the objects that cannot preempt the user's pods, and create any PriorityClass for that."""
        safe = priority.unable_to_preempt(objects, self._target.api)
        floor = len(safe) - len(objects)
        for obj in safe[:floor]:
            self._session.create(obj)
        return safe[floor:]

    def _wait_for(self, what: str, done: Callable[[], object], seconds: float) -> None:
        """Wait up to `seconds` for `done`. A timeout is not an error here: the exercise's checks will report it."""
        with suppress(Overdue):
            wait(self._target.clock, self._narrator, what, done, seconds)

    def need(self, holds: object, what: str) -> None:
        """Skip the exercise unless `holds` is true. The reason shown is "needs " followed by `what`."""
        if not holds:
            raise Skip(f"needs {what}")
