"""The tasks in which a learner edits a static pod by hand: the backup, the config file, the flags and the mount."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from textwrap import shorten
from typing import NamedTuple

from labctl.common.errors import InputError, TargetError
from labctl.course.api import manual_commands
from labctl.course.api.tasks.host_folder import HostFolder
from labctl.course.api.tasks.workspace import Workspace
from labctl.course.narrator import Narrator, Task
from labctl.course.records.record import Figure, Note
from labctl.kube.component import flags, startup
from labctl.kube.component.startup import StaticPod
from labctl.kube.config import Config, from_configz
from labctl.surgery.editing.change import FileEdit, SettingsChange
from labctl.surgery.handover import Handover
from labctl.surgery.rollout import proof, survey
from labctl.targets.base import Target, wait

STRAY_BACKUP = (
    "You fell into the stray-backup trap. The kubelet reads every file in manifests/, whatever its name ends in, so "
    "{path} can silently take the real manifest's place. Move it out of that folder."
)
IGNORED_FLAG = (
    "You fell into the ignored-flag trap. With --config the scheduler ignores --kubeconfig, and it crashes on a file "
    "with no clientConnection.kubeconfig. Set that field to {path}."
)
UNWATCHED_FILE = (
    "You fell into the unwatched-file trap. The file is right, but the scheduler has not read it: in its /configz, "
    "{difference}. The kubelet restarts a static pod only when the pod in its manifest changes, and a comment or a "
    "touch does not count. Add an annotation, or give one a new value."
)
LOG_LINES = 4
KUBELET_TIMEOUT = 30  # seconds for the kubelet to act on a new manifest; four times this for kube-apiserver


class TaskStage(NamedTuple):
    """One task in the edit of a static pod, with its check and the file that would complete it."""

    text: str
    first_hint: str
    problem: Callable[[], str | None]
    path: str  # the file to write
    data: bytes  # the file's content, as labctl would write it


def by_hand(
    target: Target,
    handovers: Iterable[Handover],
    change: SettingsChange,
    settings: str,
    narrator: Narrator,
    workspace: Workspace | None,
) -> None:
    """Have the learner make the change on each host. `settings` describes the new settings in words.

    On a simulated host, the learner edits copies of the files in `workspace`.

    If the learner leaves the edit to labctl, the host's files are first restored, so that labctl can make the change in
    its usual way.
    """
    for handover in handovers:
        done, folder = False, None
        try:
            if workspace:
                paths = filter(None, [handover.manifest, handover.plan.config_path, handover.spare])
                folder = HostFolder(workspace, handover.store.host, list(paths))
            done = _HostTasks(target, handover, change, settings, narrator, folder).take()
        finally:
            if folder:
                folder.close()
            if not done:
                handover.put_back()


class _HostTasks:
    """The tasks that make one change to a static pod on one host."""

    def __init__(
        self,
        target: Target,
        handover: Handover,
        change: SettingsChange,
        settings: str,
        narrator: Narrator,
        folder: HostFolder | None,
    ) -> None:
        self._folder = folder
        self._target, self._handover, self._narrator = target, handover, narrator
        self._change, self._settings = change, settings
        self._host, self._plan, self._name = handover.store.host, handover.plan, handover.component
        self._shell = manual_commands.Shell(target, self._host, folder.root if folder else None)
        self._planned = {edit.path: edit.after for edit in self._plan.edits}
        self._manifest = self._planned.get(handover.manifest) or self._host.read(handover.manifest) or b""
        self._moved = [move.flag for move in self._plan.moves if move.outcome == "moved"]
        self._first_process = self._host.component(self._name).process
        self._needs_restart = bool(self._flags())
        self._seen = self._pod().digest

    def take(self) -> bool:
        """Give the learner each unfinished task. Return False if they leave the edit of the manifest to labctl.

        Each task also checks the earlier ones, and the last also checks that the component runs with the new files.
        """
        stages = list(self._stages())
        due = [stage for stage in stages if _first_problem([stage.problem])]
        for stage in due:
            last = stage is due[-1]
            checks = [each.problem for each in (stages if last else stages[: stages.index(stage) + 1])]
            problem = partial(self._check, checks + [self._running] * last)
            if stage is not due[0] and not _first_problem([stage.problem]) and not problem():
                continue  # The learner did this task together with an earlier one.
            if not self._offer(stage, problem, last):
                if last or stage.path == self._handover.manifest:
                    return False
                self._handover.write(stage.path, stage.data)
        return True

    def _offer(self, stage: TaskStage, problem: Callable[[], str | None], last: bool) -> bool:
        writes = {stage.path: stage.data} | ({self._handover.manifest: self._manifest} if last else {})
        diffs = []
        if stage.path != self._handover.spare:
            diffs.append(
                "".join(FileEdit(at, self._host.read(at), data).diff() for at, data in writes.items()).rstrip()
            )
        with ExitStack() as held:
            files = {
                at: held.enter_context(manual_commands.handout(at.rpartition("/")[2], data))
                for at, data in writes.items()
            }
            commands = [self._shell.upload(file, at) for at, file in files.items()]
            if stage.path == self._handover.spare and stage.data == self._host.read(self._handover.manifest):
                commands[0] = self._shell.run("cp", self._handover.manifest, stage.path)
            where = f" on {self._host.name}" * (len(self._target.hosts) > 1)
            where += f". The host's files are in {self._folder.root}/" if self._folder else ""
            task = Task(
                stage.text + where + self._way_in(stage),
                [stage.first_hint],
                [*filter(None, diffs), "\n".join(commands)],
                problem,
                saved=self._folder.saved if self._folder else None,
                status=self._log,
                side_effect=self._crash if stage.path == self._handover.manifest and not last else None,
            )
            return self._narrator.task(task)

    def _way_in(self, stage: TaskStage) -> str:
        """Say how to reach the file of a task on a kind node, which has neither SSH nor an editor."""
        if not (self._host.manual and self._shell.in_container):
            return ""
        if stage.path == self._handover.spare:
            return f". To open a shell on the node:\n{self._host.manual.shell}"
        return f". To open the file in your editor:\n{self._shell.edit(stage.path)}"

    def _log(self) -> list[Figure]:
        lines = self._host.log(self._name).splitlines()[-LOG_LINES:]
        title = f"The log of {self._name}, which is {self._host.component(self._name).state}, ends"
        return [
            Note(title, "\n".join(shorten(line, 300) for line in lines) or "Nothing is logged yet. Look again soon.")
        ]

    def _crash(self) -> str | None:
        """Wait for the kubelet to start a manifest that still lacks its mount, and say what became of the scheduler."""

        def has_crashed() -> bool:
            return self._host.component(self._name).state == "crashed"

        if not _first_problem([self._mount]):
            return None
        with suppress(TargetError):
            wait(self._target.clock, self._narrator, "the kubelet", has_crashed, KUBELET_TIMEOUT)
        state = "has crashed" if has_crashed() else "cannot start with them yet"
        return f"The flags are in place, but {self._name} {state}. No pod is scheduled until you fix that."

    def _stages(self) -> Iterator[TaskStage]:
        manifest, spare, config = self._handover.manifest, self._handover.spare, self._plan.config_path
        shown = self._shell.shown
        if spare:
            first_hint = "Use cp. The copy must not be in the manifests folder."
            yield TaskStage(
                f"Back up {shown(manifest)} as {shown(spare)}", first_hint, self._backup, spare, self._handover.original
            )
        named = [f"--{name}={value}" for name, value in self._change.flags.items()]
        if not config:
            first_hint = "The flags are the list under `command`. The kubelet restarts the pod when you save the file."
            yield TaskStage(
                f"In {shown(manifest)}, set {', '.join(named)}", first_hint, self._flags, manifest, self._manifest
            )
            return
        data = self._planned.get(config) or self._host.read(config) or b""
        if self._host.read(config) is None:
            first_hint = (
                "The file's apiVersion is kubescheduler.config.k8s.io/v1, and its kind KubeSchedulerConfiguration. "
                "Look at the manifest's flags: which of them will the file have to replace?"
            )
            yield TaskStage(
                f"Write a config file, {shown(config)}, with {self._settings}", first_hint, self._config, config, data
            )
        else:
            first_hint = "Edit the file. Then ask yourself what would make the scheduler read it again."
            yield TaskStage(
                f"In {shown(config)}, set {self._settings}, and restart the scheduler",
                first_hint,
                self._config,
                config,
                data,
            )
        text = f"In {shown(manifest)}, set {', '.join([f'--config={self._inside()}', *named])}"
        text += f", and remove {' and '.join(self._moved)}" * bool(self._moved)
        first_hint = "The flags are the list under `command`."
        yield TaskStage(text, first_hint, self._flags, manifest, self._manifest)
        first_hint = "Add a hostPath of type File under `volumes`, and an entry of the same name under `volumeMounts`."
        text = (
            "Type s to read the scheduler's log, and find the file that it cannot open. Then mount the host's copy of "
            f"that file in the scheduler's container, in {shown(manifest)}"
        )
        yield TaskStage(text, first_hint, self._mount, manifest, self._manifest)

    def _check(self, checks: Sequence[Callable[[], str | None]]) -> str | None:
        if self._folder and (unreadable := _first_problem([self._folder.send])):
            return unreadable
        self._handover.adopt()
        if strays := self._handover.strays():
            return STRAY_BACKUP.format(path=self._shell.shown(strays[0]))
        return _first_problem(checks)

    def _backup(self) -> str | None:
        spare = self._handover.spare or ""
        if (data := self._host.read(spare)) is None:
            return f"There is no {self._shell.shown(spare)} yet."
        return None if data in self._handover.unedited else f"{spare} differs from the original manifest."

    def _config(self) -> str | None:
        path, wanted = self._plan.config_path or "", self._plan.config
        assert wanted
        if self._host.read(path) is None:
            return (
                f"{path} is a folder: remove it."
                if self._host.stat(path)
                else f"There is no {self._shell.shown(path)} yet."
            )
        found = self._configured(startup.read_static_pod(self._manifest, self._handover.manifest)).document
        kubeconfig = wanted.document["clientConnection"]["kubeconfig"]
        if kubeconfig and not found["clientConnection"]["kubeconfig"]:
            return IGNORED_FLAG.format(path=kubeconfig)
        difference = proof.difference(wanted.document, found)
        return f"With this file, {shorten(difference, 160)}." if difference else None

    def _flags(self) -> str | None:
        given = flags.parse(self._pod().args)
        wanted = ({"config": self._inside()} if self._plan.config_path else {}) | self._change.flags
        for name, value in wanted.items():
            if not {*str(value).split(",")} <= {*",".join(given.all(name)).split(",")}:
                return f"The manifest has no --{name}={value}."
        left = [flag for flag in self._moved if given.all(flag.removeprefix("--"))]
        return f"The manifest still has {left[0]}. Its setting is in the config file now." if left else None

    def _mount(self) -> str | None:
        if survey.config_path(self._pod()) == self._plan.config_path:
            return None
        return (
            f"The host's {self._plan.config_path} is not mounted at {self._inside()}, so the scheduler cannot open it."
        )

    def _running(self) -> str | None:
        """Wait for the kubelet if needed, and return why the component is not running the new files, or None."""
        pod = self._pod()
        config = self._plan.config and startup.startup(pod, self._host.read, self._target.release)
        if pod.digest != self._seen or self._host.component(self._name).state != "running":
            self._seen = pod.digest
            with suppress(TargetError):
                patience = KUBELET_TIMEOUT if config else 4 * KUBELET_TIMEOUT
                wait(self._target.clock, self._narrator, "the kubelet", lambda: not self._stale(config), patience)
        return self._stale(config)

    def _stale(self, config: Config | None) -> str | None:
        """Return why the component is not running `config` right now, or None if it is."""
        now = self._host.component(self._name)
        configz = config and now.state == "running" and self._host.configz()
        if now.state != "running" or (config and not configz):
            return f"{self._name} is {'starting' if now.state == 'running' else now.state}. {now.cause}".strip()
        if config and configz:
            running = from_configz(configz, self._target.release)
            if difference := proof.disagreement(self._target, config, running):
                return UNWATCHED_FILE.format(difference=shorten(difference, 80))
        stays = self._needs_restart and now.process == self._first_process
        return f"The kubelet has not restarted {self._name} yet." if stays else None

    def _configured(self, pod: StaticPod) -> Config:
        return startup.configured(pod, self._host.read, self._target.release)

    def _inside(self) -> str:
        """Return the config file's path inside the container."""
        return flags.parse(startup.read_static_pod(self._manifest, self._handover.manifest).args).get("config") or ""

    def _pod(self) -> StaticPod:
        if (data := self._host.read(self._handover.manifest)) is None:
            raise InputError(
                f"{self._handover.manifest} is gone, so the kubelet has stopped {self._name}. Put it back."
            )
        return startup.read_static_pod(data, self._handover.manifest)


def _first_problem(checks: Sequence[Callable[[], str | None]]) -> str | None:
    """Run the checks in order, and return the first problem. A file that cannot be parsed counts as a problem."""
    try:
        return next(filter(None, (check() for check in checks)), None)
    except InputError as error:
        return str(error)
