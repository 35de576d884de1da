"""What the learner edits in a challenge: manifests, the scheduler's config file, or a plugin."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from labctl.common.errors import InputError, Overdue
from labctl.common.progress import Progress
from labctl.course.api import manual_commands, workloads
from labctl.course.api.challenge.referee import KEEP_NODES
from labctl.course.api.challenge.situation import Situation, merge_patch
from labctl.course.api.tasks import workspace
from labctl.course.api.tasks.workspace import Workspace
from labctl.course.pluginfile import plugins_in
from labctl.kube.component.descriptor import SCHEDULER
from labctl.kube.encoding import documents
from labctl.kube.objects.fields import FieldError, merge
from labctl.kube.objects.kinds import KINDS, Object, amended
from labctl.kube.validation.objects import check_request
from labctl.scheduler.framework.interface import points_of
from labctl.surgery.handover import Handover
from labctl.surgery.managed_labels import identity
from labctl.targets.base import Target, wait

RESTART_TIMEOUT = 60  # seconds


class Material(ABC):
    """The files of a challenge, by name: as the learner gets them, and as the author's solution has them."""

    def __init__(self, situation: Situation, starters: dict[str, bytes], solved: dict[str, bytes]) -> None:
        self._situation, self.starters, self._solved = situation, starters, solved

    @abstractmethod
    def install(self, files: Workspace) -> None:
        """Put the learner's files into effect. Raise InputError if one has a mistake."""

    def watched(self, files: Workspace) -> list[Path]:
        return [files.folder / name for name in self.starters]

    def set_up(self) -> None:
        self._install_own(self.starters)

    def solve(self, *, touched: bool) -> None:
        """Apply the author's solution. `touched` says that the learner may have changed the cluster."""
        self._install_own(self._solved)

    def solution(self) -> str:
        diffs = (workspace.diff(name, self.starters.get(name, b""), data) for name, data in self._solved.items())
        return "".join(diffs).rstrip()

    def _install_own(self, contents: dict[str, bytes]) -> None:
        with TemporaryDirectory(prefix="labctl-") as folder:
            files = Workspace(Path(folder))
            for name, data in contents.items():
                files.offer(name, data)
            self.install(files)


class Manifests(Material):
    """One file for each object. Every try starts again from the broken situation, so any edit can be undone."""

    def __init__(self, situation: Situation, target: Target, changed: Sequence[Object]) -> None:
        self._release, self._changed = target.release, changed
        self._solution = list({identity(obj): obj for obj in (*situation.objects, *changed)}.values())
        super().__init__(situation, _files(situation.objects), _files(self._solution))

    def watched(self, files: Workspace) -> list[Path]:
        return files.manifests()

    def set_up(self) -> None:
        self._situation.build()

    def solve(self, *, touched: bool) -> None:
        if touched:
            self._situation.build()
        self._situation.apply(self._solution)

    def install(self, files: Workspace) -> None:
        objects, sources = [], dict[str, Path]()
        for path in files.manifests():
            for written in workspace.objects_in(path):
                obj = self._checked(written, path)
                if (name := identity(obj)) in sources:
                    raise InputError(f"{name} is in both {sources[name]} and {path}. Keep one of them.")
                objects.append(obj)
                sources[name] = path
        self._situation.build()
        self._situation.apply(objects, sources)

    def commands(self) -> str:
        """Return the kubectl commands that apply the solution."""
        before = {identity(obj): obj for obj in self._situation.objects}
        return "\n".join(
            manual_commands.patch(obj, merge_patch(before[identity(obj)], obj))
            if identity(obj) in before
            else manual_commands.create([obj])
            for obj in self._changed
        )

    def _checked(self, obj: Object, path: Path) -> Object:
        """Return the object with its namespace, or raise InputError if a challenge cannot apply it."""
        if obj["kind"] == "Node":
            raise InputError(f'{path} has a Node. That breaks the rule "{KEEP_NODES}"')
        if obj["kind"] not in KINDS or obj["kind"] == "Namespace":
            raise InputError(f"{path}: labctl does not apply objects of the kind {obj['kind']} in a challenge.")
        if obj["apiVersion"] != (served := KINDS[obj["kind"]].api_version):
            raise InputError(f"{path}: the apiVersion of a {obj['kind']} is {served}, not {obj['apiVersion']}.")
        _, _, namespace = workloads.address(obj)
        if KINDS[obj["kind"]].namespaced and namespace != workloads.NAMESPACE:
            raise InputError(f"{path}: the namespace must be {workloads.NAMESPACE}.")
        obj = amended(obj, metadata={"namespace": namespace})
        try:
            check_request(obj, self._release)
        except FieldError as error:
            raise InputError(f"{path}: {error}") from None
        return obj


class SchedulerConfig(Material):
    """The scheduler's config file. labctl copies it to the host and restarts the scheduler, without validating it."""

    NAME = "sched-config.yaml"

    def __init__(
        self, situation: Situation, target: Target, handover: Handover, progress: Progress, broken: str, solved: str
    ) -> None:
        super().__init__(situation, {self.NAME: broken.encode()}, {self.NAME: solved.encode()})
        self._handover, self._clock, self._progress = handover, target.clock, progress
        self._restarts = 0

    def set_up(self) -> None:
        super().set_up()
        self._situation.build(scheduled=False)

    def install(self, files: Workspace) -> None:
        handover, host = self._handover, self._handover.store.host
        assert handover.plan.config_path
        old_process = host.component(SCHEDULER).process
        handover.write(handover.plan.config_path, workspace.read(files.folder / self.NAME))
        self._restarts += 1
        [manifest] = documents.load(host.read(handover.manifest) or b"", handover.manifest)
        restarting = merge(manifest, {"metadata": {"annotations": {"labctl/try": str(self._restarts)}}})
        handover.write(handover.manifest, documents.dump(restarting).encode())

        def has_started_or_crashed() -> bool:
            now = host.component(SCHEDULER)  # A real kubelet takes some seconds to replace the old process.
            is_new = bool(now.process) and now.process != old_process
            return is_new and (now.state == "crashed" or host.configz() is not None)

        with suppress(Overdue):  # The referee reports the scheduler's state.
            wait(self._clock, self._progress, "the scheduler to start", has_started_or_crashed, RESTART_TIMEOUT)


class Plugin(Material):
    """A plugin file. For every try, a second scheduler runs it while the workloads are created again."""

    NAME = "plugin.py"

    def __init__(
        self, situation: Situation, serving: Callable[[Path], AbstractContextManager[object]], starter: str, solved: str
    ) -> None:
        super().__init__(situation, {self.NAME: starter.encode()}, {self.NAME: solved.encode()})
        self._serving = serving

    def install(self, files: Workspace) -> None:
        path = files.folder / self.NAME
        self._situation.now.plugins = {name: list(points_of(cls)) for name, cls in plugins_in(path).items()}
        self._situation.clear()
        with self._serving(path):
            self._situation.build()


def file_name(obj: Object) -> str:
    return f"{obj['kind'].lower()}-{obj['metadata']['name']}.yaml"


def _files(objects: Sequence[Object]) -> dict[str, bytes]:
    return {file_name(obj): workspace.as_yaml([obj]) for obj in objects}
