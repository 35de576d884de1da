"""The Transport interface for a kind node, through the container engine's `exec` command."""

import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import NamedTuple, TypeVar

from labctl.common.errors import TargetError
from labctl.common.progress import SILENT, Progress
from labctl.targets.base import ManualAccess
from labctl.targets.kind.engine import Engine, KindNode
from labctl.targets.kubeadm.outage import Disconnected, Reconnector
from labctl.targets.kubeadm.transport import READY, TIMEOUT, read_until

T = TypeVar("T")

# Joins standard input and output to a TCP connection, until either side ends. A node has bash, but no socat or nc.
# It prints one byte when it starts, and another once it has connected.
_RELAY = """
printf +
exec 3<>"/dev/tcp/$1/$2" || exit
printf +
cat <&3 & cat <&0 >&3 &
wait -n; kill $(jobs -p)
"""


class _Shell(NamedTuple):
    stream: socket.socket
    greeting: str
    process: "subprocess.Popen[bytes]"

    def is_open(self) -> bool:
        return self.process.returncode is None


class ExecTransport:
    """Reaches a kind node with one `exec` process for its root shell, and one for each TCP connection."""

    def __init__(self, engine: Engine, node: KindNode, progress: Progress = SILENT) -> None:
        self.name = node.name
        self.manual = ManualAccess(engine.program, (node.name,), container=True)
        self.reconnector = Reconnector(node.name, progress)
        self._engine, self._cluster = engine, node.cluster
        self._shell: _Shell | None = None
        self._worker = ThreadPoolExecutor(max_workers=1)

    def start_shell(self, command: str) -> _Shell:
        self._close_shell()
        stream, process = self._exec(subprocess.STDOUT, "sh", "-c", f"exec {command}")
        said = b""
        with suppress(OSError):
            said = read_until(stream, READY)
        if READY not in said:
            stream.close()
            raise self._unreachable(" ".join(said.decode(errors="replace").split()) or "no shell started")
        self.reconnector.enabled = True
        self._shell = _Shell(stream, said.decode(errors="replace"), process)
        return self._shell

    def call(self, work: Callable[[], T]) -> T:
        try:
            return self._worker.submit(work).result()
        except (OSError, EOFError) as error:
            self._close_shell()
            silent = isinstance(error, TimeoutError)
            raise self._unreachable(f"no answer in {TIMEOUT} s" if silent else "its shell ended") from None

    def dial(self, host: str, port: int) -> socket.socket:
        return self.reconnector.retry(partial(self._relay, host, port))

    def close(self) -> None:
        self.reconnector.enabled = False
        self._close_shell()

    def _relay(self, host: str, port: int) -> socket.socket:
        stream, _ = self._exec(subprocess.DEVNULL, "bash", "-c", _RELAY, "labctl", host, str(port))
        started = connected = b""
        with suppress(OSError):
            started = stream.recv(1)
            connected = stream.recv(1)
        if connected:
            return stream
        stream.close()
        if not started:
            raise self._unreachable("bash did not start")
        raise TargetError(f"no answer from {host}:{port}, as seen from {self.name}")

    def _exec(self, stderr: int, *command: str) -> "tuple[socket.socket, subprocess.Popen[bytes]]":
        """Start a command in the node, and return a socket for its input and output. Closing that ends the command.

        The process gets a session of its own, because the rollback that follows Ctrl-C still needs it.
        """
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                process = subprocess.Popen(
                    [self._engine.program, "exec", "-i", self.name, *command],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                ours.close()
                raise self._engine.cannot_run(error) from None
        Thread(target=process.wait, daemon=True).start()
        ours.settimeout(TIMEOUT)
        return ours, process

    def _close_shell(self) -> None:
        if self._shell:
            self._shell.stream.close()
            self._shell = None

    def _unreachable(self, symptom: str) -> Disconnected:
        """Ask the engine why the node cannot be reached, and return an error that says so."""
        try:
            nodes = [node for node in self._engine.nodes(self._cluster) if node.name == self.name]
        except TargetError as error:
            return Disconnected(str(error))
        if not nodes:
            return Disconnected(f"the kind node {self.name} has been deleted")
        return Disconnected(
            self._engine.not_running(nodes)
            or f"cannot run commands in {self.name}: {symptom}.\nCheck that `{self.manual.shell}` works."
        )
