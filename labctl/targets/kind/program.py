"""Runs the `kind` program: the user's own, or else conda-forge's."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import msgspec

from labctl.common import paths
from labctl.common.errors import TargetError
from labctl.common.progress import SILENT, Progress
from labctl.kube.objects.kinds import Object
from labctl.targets import conda
from labctl.targets.kind.engine import PROVIDER, Engine

VERSION = "0.31.0"
SHOWN_LINES = 12  # how much of the end of kind's output an error quotes

_INSTALL_IT = "Install kind yourself: https://kind.sigs.k8s.io/docs/user/quick-start/"
_STEP = re.compile(r" • ([ -~]+?) *(?:[^ -~]|\.\.\.$)")  # such as " • Preparing nodes 📦  ..."
_CREATING_CONTAINERS = "Preparing nodes"


def locate(progress: Progress = SILENT) -> Path:
    """Return the path of kind, installing it if the user has none."""
    return Path(found) if (found := shutil.which("kind")) else install(progress)


def install(progress: Progress = SILENT) -> Path:
    prefix = paths.cache_dir() / "kind" / VERSION
    return conda.ensure(f"kind {VERSION}", [f"kubernetes-kind=={VERSION}"], prefix, progress, _INSTALL_IT) / "kind"


class KindProgram:
    """The kind commands for one cluster. They write to `kubeconfig`, and never to the user's own."""

    def __init__(self, engine: Engine, cluster: str, kubeconfig: Path, progress: Progress) -> None:
        self._path, self._engine, self._progress = locate(progress), engine, progress
        self._options = ["--name", cluster, "--kubeconfig", str(kubeconfig)]

    def create(self, image: str, config: Object) -> None:
        """Create the cluster, and show kind's steps as progress. After an error, the caller must call `delete`."""
        self._run("create", "--image", image, "--config", "-", stdin=msgspec.json.encode(config))

    def delete(self) -> None:
        with self._progress.waiting("kind to delete the cluster"):
            self._run("delete")

    def _run(self, verb: str, *options: str, stdin: bytes = b"") -> None:
        try:
            process = subprocess.Popen(
                [self._path, verb, "cluster", *self._options, *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {PROVIDER: self._engine.program},
                start_new_session=True,  # labctl decides when Ctrl-C reaches kind and the commands that kind runs
            )
        except OSError as error:
            raise TargetError(f"cannot run {self._path}: {error.strerror}.\n{_INSTALL_IT}") from None
        with process:
            assert process.stdin and process.stdout
            try:
                with suppress(BrokenPipeError), process.stdin:
                    process.stdin.write(stdin)
                said = self._follow(process.stdout)
            except BaseException:
                with suppress(OSError):  # kind may have just ended
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            raise TargetError(f"kind could not {verb} the cluster. It said:\n{_summary(said)}")

    def _follow(self, output: IO[bytes]) -> list[str]:
        """Show each step that kind begins, and return all its output."""
        said, step = [], ""
        with ExitStack() as shown:
            try:
                for line in output:
                    said.append(line.decode(errors="replace").rstrip())
                    if begun := _STEP.match(said[-1]):
                        shown.close()
                        step = begun[1]
                        shown.enter_context(self._progress.waiting(f"kind: {step}"))
            except KeyboardInterrupt:
                # Let that step end. A container or volume that is half created would be missed by the deletion.
                if step == _CREATING_CONTAINERS:
                    output.readline()
                raise
        return said


def _summary(said: list[str]) -> str:
    """Return kind's error line and the end of its output. Between them there can be hundreds of lines from kubeadm."""
    start = next((at for at, line in enumerate(said) if line.startswith("ERROR")), 0)
    lines = [line for line in said[start:] if line]
    return "\n".join(f"  {line}" for line in [*lines[:1], *lines[1:][-SHOWN_LINES:]])
