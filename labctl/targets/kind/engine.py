"""Finds the container engine in the way that kind does, and asks it which kind nodes exist."""

import os
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

import msgspec

from labctl.common.errors import TargetError

PROVIDER = "KIND_EXPERIMENTAL_PROVIDER"
PATIENCE = 60  # seconds that the engine may take to answer

_CLUSTER, _ROLE = "io.x-k8s.kind.cluster", "io.x-k8s.kind.role"
# The programs in the order in which kind tries them, and how the output of each one's `-v` must begin. A `docker` that
# is really podman fails that test.
_DETECTED = {
    "docker": "Docker version",
    "nerdctl": "nerdctl version",
    "finch": "finch version",
    "podman": "podman version",
}
_HOW_TO_START = {
    "docker": "Start Docker Desktop, or on Linux run `sudo systemctl start docker`.",
    "podman": "On macOS or Windows, run `podman machine start`.",
    "finch": "Run `finch vm start`.",
}


class KindNode(NamedTuple):
    """One container of a kind cluster."""

    name: str
    cluster: str
    role: str  # control-plane, worker or external-load-balancer
    state: str  # such as running, paused or exited


class MachineSize(NamedTuple):
    """The size of the machine that runs the containers. On macOS and Windows, that is the engine's virtual machine."""

    cpus: int
    memory: int  # bytes


class Engine(NamedTuple):
    """The command-line client of a container engine, such as `docker`."""

    program: str

    def run(self, *args: str) -> bytes:
        """Run the client, and return its output. Ctrl-C does not reach it, so it also works during a rollback."""
        try:
            done = subprocess.run(
                [self.program, *args],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PATIENCE,
                start_new_session=True,
            )
        except OSError as error:
            raise self.cannot_run(error) from None
        except subprocess.TimeoutExpired:
            raise TargetError(f"{self.program} did not answer in {PATIENCE} s.\nRestart it, and try again.") from None
        if done.returncode:
            raise self._failure(args[0], " ".join(done.stderr.decode(errors="replace").split()))
        return done.stdout

    def cannot_run(self, error: OSError) -> TargetError:
        return TargetError(f"cannot run {self.program}: {error.strerror}.\nInstall it, or put it on your PATH.")

    def nodes(self, cluster: str | None = None) -> list[KindNode]:
        """Return the containers of one kind cluster, or of all, whether or not they are running."""
        label = f"{_CLUSTER}={cluster}" if cluster else _CLUSTER
        if not (ids := self.run("ps", "--all", "--quiet", "--filter", f"label={label}").decode().split()):
            return []
        found = []
        for each in msgspec.json.decode(self.run("container", "inspect", *ids)):
            labels = each["Config"]["Labels"]
            name = each["Name"].removeprefix("/")
            found.append(KindNode(name, labels[_CLUSTER], labels.get(_ROLE, ""), each["State"]["Status"]))
        return sorted(found)

    def clusters(self) -> list[str]:
        return sorted({node.cluster for node in self.nodes()})

    def machine_size(self) -> MachineSize:
        self.nodes()  # `docker info` can succeed although its engine is not running.
        info = msgspec.json.decode(self.run("info", "--format", "{{json .}}"))
        if podman := info.get("host"):
            return MachineSize(podman["cpus"], podman["memTotal"])
        return MachineSize(info["NCPU"], info["MemTotal"])

    def not_running(self, nodes: list[KindNode]) -> str:
        """Return a message that names the nodes that are not running, and how to start them. It is empty if all run."""
        stopped = [node for node in nodes if node.state != "running"]
        commands = " and ".join(f"`{self.program} {' '.join(command)}`" for command in start_commands(nodes))
        names = ", ".join(node.name for node in stopped)
        subject = f"nodes {names} are" if stopped[1:] else f"node {names} is"
        return f"the kind {subject} not running.\nRun {commands}." if stopped else ""

    def _failure(self, command: str, said: str) -> TargetError:
        lowered = said.lower()
        if "permission denied" in lowered:
            cure = "Set it up for your user (rootless), or run labctl as the user who created the cluster."
            if self.program == "docker":
                cure = "Join the docker group with `sudo usermod -aG docker $USER`, and then log in again."
            return TargetError(f"you do not have permission to use {self.program}: {said}\n{cure}")
        if any(sign in lowered for sign in ("connect", "not running", "cannot access")):
            cure = _HOW_TO_START.get(self.program, "Start containerd.")
            return TargetError(f"{self.program} is installed, but its engine is not running: {said}\n{cure}")
        return TargetError(f"`{self.program} {command}` failed: {said}")


def start_commands(nodes: list[KindNode]) -> list[list[str]]:
    """Return the arguments of the engine's commands that would make all of these nodes run."""
    by_verb: dict[str, list[str]] = {}
    for node in nodes:
        if node.state != "running":
            by_verb.setdefault("unpause" if node.state == "paused" else "start", []).append(node.name)
    return [[verb, *names] for verb, names in by_verb.items()]


def find() -> Engine:
    """Return the engine that KIND_EXPERIMENTAL_PROVIDER names, or else the first one that is installed."""
    if (chosen := os.environ.get(PROVIDER)) in (*_DETECTED, "nerdctl.lima"):
        if not shutil.which(chosen):
            raise TargetError(f"{PROVIDER} is {chosen}, but {chosen} is not on your PATH.\nInstall it, or unset that.")
        return Engine(chosen)
    for program, banner in _DETECTED.items():
        with suppress(TargetError):
            if Engine(program).run("-v").startswith(banner.encode()):
                return Engine(program)
    raise TargetError(
        "kind needs a container engine, and none of docker, nerdctl and podman is on your PATH.\n"
        "Install Docker or Podman. Without one, --on sim works on any machine, and --on local on Linux."
    )
