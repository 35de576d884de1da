"""The SSH connection to one host, through its jump hosts. A lost one is opened again on the next use."""

import logging
import os
import select
import shlex
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from threading import Lock, Thread
from typing import Any, TypeVar

import fabric
import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from labctl.common.errors import TargetError
from labctl.common.progress import SILENT, Progress
from labctl.targets.ssh.hostkeys import KnownHost
from labctl.targets.ssh.login import Login, Secrets
from labctl.targets.ssh.route import Hop

TIMEOUT = 30  # seconds for any one piece of work
KEEPALIVE = 15
_BROKEN = (OSError, EOFError, paramiko.SSHException)

T = TypeVar("T")

# Otherwise paramiko prints a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

# Ctrl-C and a closed terminal reach a ProxyCommand too, just when the rollback needs it.
_UNINTERRUPTED = ("/bin/sh", "-c", 'trap "" HUP INT QUIT; exec "$@"', "sh")


class Link:
    def __init__(self, hop: Hop, secrets: Secrets, progress: Progress = SILENT) -> None:
        self.hop = hop
        self.secrets = secrets
        self._progress = progress
        self._connection: Any = None
        self._opened, self._opening = ExitStack(), Lock()
        self._worker = ThreadPoolExecutor(max_workers=1)

    def open(self) -> Any:
        """The live paramiko transport."""
        with self._opening:  # many watches notice a lost connection at once
            if (connection := self._connection) is None or not connection.is_connected:
                self.close()
                connection = self._connection = self._connect(self.hop)
            return connection.transport

    def call(self, work: Callable[[], T]) -> T:
        """Do some work on the connection, after any earlier work.

        Ctrl-C reaches only the main thread. So work that it interrupts still runs to its end: no packet is left half
        sent, and a rollback cannot overtake the change that it undoes.
        """
        try:
            return self._worker.submit(work).result(TIMEOUT)
        except _BROKEN as error:
            self.close()
            cause = f"no answer in {TIMEOUT} s" if isinstance(error, TimeoutError) else _cause(error)
            raise TargetError(f"lost the connection to {self.hop.name}: {cause}") from None

    def dial(self, host: str, port: int) -> socket.socket:
        """A connection made from the host. No local port is opened, so no other user can ride on it."""
        transport = self.open()

        def forward() -> Any:
            try:
                return transport.open_channel("direct-tcpip", (host, port), ("127.0.0.1", 0), timeout=self.hop.timeout)
            except paramiko.SSHException as error:
                if not transport.is_active():
                    raise
                return error

        channel = self.call(forward)
        if isinstance(channel, Exception):
            raise _not_forwarded(self.hop, f"{host}:{port}", channel)
        ours, theirs = socket.socketpair()
        Thread(target=_relay, args=(theirs, channel), daemon=True).start()
        return ours

    def close(self) -> None:
        self._connection = None
        self._opened.close()

    def _connect(self, hop: Hop) -> Any:
        known = KnownHost(hop)
        try:
            settings = {
                "sock": self._socket_to(hop),
                "auth_strategy": Login(hop, self.secrets),
                "transport_factory": known.transport,
                "banner_timeout": hop.timeout,
                "auth_timeout": TIMEOUT,
                "channel_timeout": TIMEOUT,
            }
            # A lazy Config reads no fabric.yaml and no ssh_config: the hop has all the settings.
            config = fabric.Config(lazy=True)
            connection = fabric.Connection(
                hop.host, hop.user, hop.port, config, connect_timeout=TIMEOUT, connect_kwargs=settings
            )
            connection.client.set_missing_host_key_policy(known)
            self._opened.callback(connection.client.close)
            connection.open()
        except IncompatiblePeer as error:
            lacking = {"kex": "KexAlgorithms", "host key": "HostKeyAlgorithms", "ciphers": "Ciphers", "macs": "MACs"}
            setting = next((name for word, name in lacking.items() if word in str(error)), "algorithms")
            raise TargetError(
                f"labctl has none of the {setting} that sshd on {hop.name} allows.\n"
                f"Add OpenSSH's default {setting} to its sshd_config."
            ) from None
        except _BROKEN as error:
            bound = " labctl does not follow BindInterface: use BindAddress." if hop.setting("BindInterface") else ""
            raise TargetError(
                f"cannot connect to {hop.name} ({hop.host} port {hop.port}): {_cause(error)}.\n"
                f"Check that the host is up, and that `{shlex.join(hop.by_hand)}` works.{bound}"
            ) from None
        connection.transport.set_keepalive(KEEPALIVE)
        return connection

    def _socket_to(self, hop: Hop) -> Any:
        if hop.via:
            jump = self._connect(hop.via).transport
            try:
                return jump.open_channel("direct-tcpip", (hop.host, hop.port), ("127.0.0.1", 0), timeout=hop.timeout)
            except paramiko.SSHException as error:
                raise _not_forwarded(hop.via, f"{hop.name} ({hop.host} port {hop.port})", error) from None
        if hop.proxy_command:
            return self._proxied(hop, hop.proxy_command)
        source = (address, 0) if (address := hop.setting("BindAddress")) else None
        with self._progress.waiting(f"{hop.name} to answer"):
            direct = self._opened.enter_context(socket.create_connection((hop.host, hop.port), hop.timeout, source))
        direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Otherwise each exchange takes 40 ms more.
        return direct

    def _proxied(self, hop: Hop, command: str) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            shell, end = os.environ.get("SHELL") or "/bin/sh", theirs.fileno()
            proxy = subprocess.Popen([*_UNINTERRUPTED, shell, "-c", f"exec {command}"], stdin=end, stdout=end)
        self._opened.callback(proxy.wait)
        self._opened.callback(proxy.kill)
        self._opened.enter_context(ours)
        if not hop.setting("ProxyUseFdpass"):
            return ours
        ours.settimeout(hop.timeout)
        if not (passed := socket.recv_fds(ours, 1, 1)[1]):
            raise ConnectionError("ProxyUseFdpass is on, and the ProxyCommand passed no connection")
        return self._opened.enter_context(socket.socket(fileno=passed[0]))


class ForwardingOff(TargetError):
    pass


def _not_forwarded(hop: Hop, where: str, error: Exception) -> TargetError:
    if getattr(error, "code", None) == paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
        return ForwardingOff(
            f"sshd on {hop.name} does not forward connections to {where}.\n"
            f"Allow that for {hop.user}: `AllowTcpForwarding local` in sshd_config, and no limit in authorized_keys."
        )
    return TargetError(f"no answer from {where}, as seen from {hop.name}")


def _cause(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error) or "the other end closed it"
    return "what answers there is not an SSH server, or it hung up" if "protocol banner" in text else text


def _relay(near: socket.socket, far: Any) -> None:
    with near, suppress(*_BROKEN), closing(far):
        while True:
            for source in select.select([near, far], [], [])[0]:
                if not (data := source.recv(1 << 16)):
                    return
                (far if source is near else near).sendall(data)
