"""The `lab.challenge` call, which sets a challenge up, hands it to the learner, and records the result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from labctl.common.errors import InputError
from labctl.course.api import manual_commands, workloads
from labctl.course.api.calls.second_scheduler import SecondSchedulerCalls
from labctl.course.api.challenge import status
from labctl.course.api.challenge.referee import GoalCheck, Referee, Rule
from labctl.course.api.challenge.situation import SETUP_TIMEOUT, Situation
from labctl.course.api.nodes import Node
from labctl.course.narrator import Task
from labctl.course.records.record import ChallengeResult
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.objects.kinds import Object
from labctl.targets.base import made_by_labctl

if TYPE_CHECKING:
    from labctl.course.api.challenge.materials import Material

SETTLING = 20  # seconds that a learner waits for the cluster to settle
RETRYING = 3  # further seconds for a Pending pod to be retried; the learner can always check again
MAX_BACK_OFF = 11  # the same on sim, where waiting is free


class ChallengeCalls(SecondSchedulerCalls):
    def challenge(
        self,
        goal: str,
        objects: Sequence[Object],
        *,
        solution: Sequence[Object] | str,
        hints: Sequence[str],
        rules: Mapping[str, Rule] | None = None,
        check: GoalCheck | None = None,
        fixed: Sequence[Object] = (),
        earlier: Sequence[Object] = (),
        drain: Node | None = None,
        config: str | None = None,
        plugin: str | None = None,
        profile: Object | None = None,
    ) -> ChallengeResult:
        """Create `objects`, and have the learner get all their replicas running. `labctl run` applies `solution`."""
        if self.record.challenge:
            raise InputError("an exercise can have only one challenge")
        if isinstance(solution, str) != ((config is None) != (plugin is None)) or (plugin is None) != (profile is None):
            raise InputError(
                "`solution` is a list of objects, or a file's text with either `config`, or `plugin` and `profile`"
            )
        objects, earlier = self._unable_to_preempt(objects), self._unable_to_preempt(earlier)
        self._narrator.step(f"Set up {workloads.kinds_and_names(objects)}", lambda: manual_commands.create(objects))
        situation = Situation(self._target, self._session, self._wait_for, objects, earlier, drain)
        referee = Referee(self._target, situation, self._wait_for, rules or {}, fixed, check)
        with self._material(situation, solution, config, plugin, profile) as material:
            material.set_up()
            before = referee.verdict(SETUP_TIMEOUT, 0)
            reasons = {
                reason for each in situation.deployments for pod in situation.now.pods(each) for reason in pod.reasons
            }
            after = None
            if not (self._narrator.has_learner and self._offer(goal, before, hints, situation, referee, material)):
                self._narrator.outcome(f"Goal: {goal}\nAt the start: {before or 'The goal is already met.'}")
                self._narrator.step("Apply the solution", material.solution)
                material.solve(touched=self._narrator.has_learner)
                after = referee.verdict(SETUP_TIMEOUT, SETUP_TIMEOUT)
        self.record.challenge = ChallengeResult(before or "", sorted(reasons), after or "")
        return self.record.challenge

    @contextmanager
    def _material(
        self,
        situation: Situation,
        solution: Sequence[Object] | str,
        config: str | None,
        plugin: str | None,
        profile: Object | None,
    ) -> Iterator["Material"]:
        from labctl.course.api.challenge import materials
        from labctl.scheduler.plugins import PLUGINS
        from labctl.surgery.editing.change import SettingsChange

        @contextmanager
        def serving(path: Path) -> Iterator[None]:
            if missing := sorted(_enabled(profile or {}) - situation.now.plugins.keys() - PLUGINS.keys()):
                raise InputError(f"{path} needs a plugin class named {missing[0]}, which the profile enables.")
            with ExitStack() as running:
                self._serve(path, [profile or {}], running, quiet=True)
                yield

        if not isinstance(solution, str):
            yield materials.Manifests(situation, self._target, self._unable_to_preempt(solution))
        elif config is None:
            yield materials.Plugin(situation, serving, plugin or "", solution)
        else:
            single = made_by_labctl(self._target) and len(self._target.hosts) == 1
            self.need(single, "a scheduler that nobody else depends on, as on sim, local and labctl's kind cluster")
            self._session.scheduler(SettingsChange())
            handover = next(self._session.hand_over(SCHEDULER, SettingsChange(), None))
            try:
                yield materials.SchedulerConfig(situation, self._target, handover, self._narrator, config, solution)
            finally:
                handover.put_back()

    def _offer(
        self,
        goal: str,
        before: str | None,
        hints: Sequence[str],
        situation: Situation,
        referee: Referee,
        material: "Material",
    ) -> bool:
        """Give the learner the challenge. Return True once they have solved it, or False if they leave it to labctl."""
        from labctl.course.api.challenge.materials import Manifests, file_name
        from labctl.course.api.tasks import workspace
        from labctl.course.api.tasks.objects import adopting

        def offered(how: str, solution: str, prepare: Callable[[], None], saved: Callable[[], bool] | None) -> bool:
            def problem() -> str | None:
                try:
                    prepare()
                except InputError as error:
                    return str(error)
                return referee.verdict(SETTLING, MAX_BACK_OFF if self._simulated else RETRYING)

            briefing = [f"Rule: {rule}" for rule in referee.rules] + [f"Now: {before}", how]
            return self._narrator.task(
                Task(goal, list(hints), [solution], problem, saved, lambda: status.figures(self._target), briefing)
            )

        if isinstance(material, Manifests) and not self._simulated:
            adopt = adopting(self._target, self._session, situation.objects)
            how = f"Fix it with kubectl, in the namespace {workloads.NAMESPACE}. Then press Enter here."
            try:
                with self._session.reporting_node_edits():
                    return offered(how, material.commands(), lambda: situation.track(adopt()), None)
            finally:
                situation.track(adopt())
        files = workspace.Workspace(workspace.HOME / f"{self.record.exercise}-seed-{self._settings.seed}")
        resumed = " Your earlier edits are still there." * files.folder.exists()
        for name, data in material.starters.items():
            files.offer(name, data)
        to_read = [name for name in map(file_name, referee.fixed) if name in material.starters]
        to_edit = [name for name in material.starters if name not in to_read]
        verbs = [f"{verb} {' and '.join(names)}" for verb, names in (("read", to_read), ("edit", to_edit)) if names]
        how = f"In {files.folder}/, {', and '.join(verbs)}.{resumed} labctl checks your work whenever you save."
        saved = workspace.watching(lambda: material.watched(files))
        return offered(how, material.solution(), lambda: material.install(files), saved)


def _enabled(profile: Object) -> set[str]:
    return {plugin["name"] for point in profile.get("plugins", {}).values() for plugin in point.get("enabled", [])}
