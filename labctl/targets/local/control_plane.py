"""The processes, ports and credentials of one control plane, kept in a folder that only the user can read."""

import http.client
import random
import socket
import ssl
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from labctl.common.errors import InputError, TargetError
from labctl.common.progress import SILENT, Progress
from labctl.common.writing import write_atomically
from labctl.kube.component.descriptor import APISERVER, COMPONENTS, SCHEDULER
from labctl.kube.versions.releases import Release
from labctl.targets.fakes import stored
from labctl.targets.local import binaries, wiring
from labctl.targets.local.processes import Process, spawn
from labctl.targets.local.wiring import ETCD_SOCKETS, LOOPBACK

if TYPE_CHECKING:
    from labctl.targets.rest import RestApi

ETCD, CONTROLLERS = "etcd", "kube-controller-manager"
NAMES = (ETCD, APISERVER, CONTROLLERS, SCHEDULER)
MERGE_PATCH = "application/merge-patch+json"
VERSION = 1


class _State(msgspec.Struct):
    version: int = VERSION
    ports: dict[str, int] = {}
    processes: dict[str, Process] = {}
    own: binaries.Own | None = None


class ControlPlane:
    """One control plane on loopback. As a context manager, it starts etcd and kube-apiserver, and stops all on exit.

    It runs the binaries in `own` if given, or else those that it was first prepared with, or else labctl's installed
    ones.
    """

    def __init__(
        self, folder: Path, release: Release, apiserver_flags: Sequence[str] = (), own: binaries.Own | None = None
    ) -> None:
        self.folder = folder.absolute()
        self.release = release
        self.apiserver_flags = apiserver_flags
        self._own = own
        self.kubeconfig = self.folder / "admin.conf"
        self.pki = self.folder / "pki"

    def __enter__(self) -> Self:
        try:
            self.prepare()
            self.start(ETCD)
            self.start(APISERVER, self.apiserver_flags)
            self.wait_ready(APISERVER)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def prepare(self) -> None:
        """Choose free ports, and write new credentials and a kubeconfig.

        Nothing may be running. etcd's data is kept.
        """
        from labctl.targets.local import credentials

        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        for left_by_a_kill in ETCD_SOCKETS:
            (self.folder / left_by_a_kill).unlink(missing_ok=True)
        credentials.generate(self.pki)
        self._save(_State(ports=dict(zip((APISERVER, SCHEDULER), _free_ports(2), strict=True)), own=self.own))
        user = {"client-certificate": f"{self.pki}/admin.crt", "client-key": f"{self.pki}/admin.key"}
        cluster = {"server": self.server, "certificate-authority": f"{self.pki}/ca.crt"}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "labctl", "user": user}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "labctl"}}],
            "current-context": "local",
        }
        write_atomically(self.kubeconfig, msgspec.json.format(msgspec.json.encode(kubeconfig)))

    @property
    def own(self) -> binaries.Own | None:
        return self._own or self._load().own

    @property
    def version(self) -> str:
        return own.version if (own := self.own) else self.release.version

    def programs(self, progress: Progress = SILENT) -> Path:
        """Return the folder that holds the binaries."""
        return Path(own.folder) if (own := self.own) else binaries.ensure(self.release, progress)

    def check_programs(self) -> None:
        """Refuse other binaries than the cluster was made with: they may not read its etcd data, or may be running."""
        if self._own and (state := self._load()).ports and state.own != self._own:
            raise InputError(
                f"The local cluster of {self.release.name} was made with other programs."
                f" Remove it first: labctl local down --kube-version {self.release.name}"
            )

    @property
    def server(self) -> str:
        return f"https://{LOOPBACK}:{self._load().ports[APISERVER]}"

    def api(self) -> "RestApi":
        from labctl.targets.rest import RestApi

        return RestApi(self.server, self.tls(), grace_period=0)

    def start(self, name: str, flags: Sequence[str] = ()) -> None:
        """Start or restart a component, without waiting for it. labctl's addresses and credentials override `flags`."""
        self.stop(name)
        state = self._load()
        fixed = self._wiring(name, state.ports.get(name, 0))
        reserved = fixed.keys() - {"controllers"}  # a repeated --controllers adds to the list
        own = [flag for flag in flags if flag.removeprefix("--").partition("=")[0] not in reserved]
        binary = self.programs() / name
        command = [str(binary), *own, *(f"--{flag}={value}" for flag, value in fixed.items())]
        try:
            state.processes[name] = spawn(command, self.folder, self.log_path(name))
        except OSError as error:
            cure = f"If it is damaged, delete {binary.parents[1]} to have it installed again."
            if self.own:
                cure = "The cluster was made with the binaries in that folder. Run `labctl local down` to start over."
            raise TargetError(f"Cannot run {binary}: {error.strerror}. {cure}") from error
        self._save(state)

    def stop(self, *names: str) -> None:
        """Stop the named components, or all of them if none is named."""
        state = self._load()
        for name in names or reversed(NAMES):
            if process := state.processes.pop(name, None):
                # On SIGTERM the scheduler releases its Lease. The others are killed, which is faster.
                process.end(grace=2 if name == SCHEDULER else 0)
                self._save(state)

    def process(self, name: str) -> Process | None:
        """Return the component's latest process, unless labctl has stopped it. The process may have died."""
        return self._load().processes.get(name)

    def running(self, name: str) -> bool:
        process = self.process(name)
        return process is not None and process.alive()

    def log_path(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def log(self, name: str) -> str:
        path = self.log_path(name)
        return path.read_text("utf-8", errors="replace") if path.exists() else ""

    def last_words(self, name: str) -> str:
        """Return the log line that best explains an exit: the `panic:` line if there is one, or else the last line."""
        lines = self.log(name).strip().splitlines() or [""]
        return next((line for line in lines if line.startswith("panic: ")), lines[-1])

    def ask(self, name: str, path: str, patch: bytes | None = None) -> bytes | None:
        """Send a GET or a merge patch to kube-apiserver or kube-scheduler. Return the body if the status is 200."""
        connection = http.client.HTTPSConnection(LOOPBACK, self._load().ports[name], timeout=5, context=self.tls())
        try:
            connection.request("PATCH" if patch else "GET", path, patch, {"Content-Type": MERGE_PATCH})
            response = connection.getresponse()
            return response.read() if response.status == http.client.OK else None
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()

    def ready(self, name: str) -> bool:
        """Whether the component is healthy. For kube-apiserver, the default namespace must exist too, as 1.25 lags."""
        paths = [COMPONENTS[name].health, *(["/api/v1/namespaces/default"] if name == APISERVER else [])]
        return all(self.ask(name, path) is not None for path in paths)

    def wait_ready(self, name: str, timeout: float = 120) -> None:
        """Wait for kube-apiserver or kube-scheduler to be ready. If it or etcd exits, the error quotes its log."""
        deadline = time.monotonic() + timeout
        while not self.ready(name):
            for needed in (name, ETCD):
                if not self.running(needed):
                    raise TargetError(f"{needed} exited: {self.last_words(needed)}\nIts log is {self.log_path(needed)}")
            if time.monotonic() > deadline:
                raise TargetError(f"{name} was not ready after {timeout:g} s. Its log is {self.log_path(name)}")
            time.sleep(0.05)

    def tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.pki / "ca.crt")
        context.load_cert_chain(self.pki / "admin.crt", self.pki / "admin.key")
        return context

    def _wiring(self, name: str, port: int) -> wiring.Flags:
        return {
            ETCD: wiring.etcd(),
            APISERVER: wiring.apiserver(self.pki, port),
            CONTROLLERS: wiring.controllers(self.kubeconfig, self.release),
            SCHEDULER: wiring.serving(self.pki, port),
        }[name]

    def _load(self) -> _State:
        cure = f"End any process that runs in {self.folder}, and delete that folder."
        return stored.load(self.folder / "plane.json", _State, VERSION, cure) or _State()

    def _save(self, state: _State) -> None:
        write_atomically(self.folder / "plane.json", msgspec.json.encode(state))


def _free_ports(count: int) -> list[int]:
    """Return free ports below the ephemeral range, so that no outgoing connection takes one during a restart."""
    ports: list[int] = []
    for port in random.SystemRandom().sample(range(20000, 32000), 200):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise TargetError(f"Found no free port on {LOOPBACK} between 20000 and 32000.")
