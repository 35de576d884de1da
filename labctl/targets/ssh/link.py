"""The SSH connection to one host, through its jump hosts. A lost connection is opened again on its next use."""

import logging
import os
import shlex
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from threading import Lock, Thread
from typing import Any, TypeVar

import fabric
import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from labctl.common.errors import TargetError
from labctl.common.progress import SILENT, Progress
from labctl.targets.kubeadm.outage import Disconnected, Reconnector
from labctl.targets.kubeadm.transport import TIMEOUT, ForwardingOff
from labctl.targets.ssh.hostkeys import KnownHost
from labctl.targets.ssh.login import Login, Secrets
from labctl.targets.ssh.route import Hop

KEEPALIVE = 15  # seconds
_BROKEN = (OSError, EOFError, paramiko.SSHException)

T = TypeVar("T")

# Otherwise paramiko prints a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

# A ProxyCommand must ignore Ctrl-C and a closed terminal, because the rollback that follows needs the connection.
_UNINTERRUPTED = ("/bin/sh", "-c", 'trap "" HUP INT QUIT; exec "$@"', "sh")


class Link:
    """A connection to one host, shared by its root shell and by the TCP connections that are tunnelled through it."""

    def __init__(self, hop: Hop, secrets: Secrets, progress: Progress = SILENT) -> None:
        self.hop = hop
        self.secrets = secrets
        self.reconnector = Reconnector(hop.name, progress)
        self._progress = progress
        self._connection: Any = None
        self._opened, self._opening = ExitStack(), Lock()
        self._worker = ThreadPoolExecutor(max_workers=1)

    def open(self) -> Any:
        """Return the paramiko transport, after one attempt to connect if there is no live connection."""
        with self._opening:  # many watches notice a lost connection at once
            if (connection := self._connection) is None or not connection.is_connected:
                self._disconnect()
                connection = self._connection = self._connect(self.hop)
                self.reconnector.enabled = True
            return connection.transport

    def call(self, work: Callable[[], T]) -> T:
        """Run `work` on the connection's own thread, after all earlier work, and return its result.

        Ctrl-C interrupts only the main thread, so `work` always runs to its end. No packet is left half sent, and a
        rollback cannot overtake the change that it undoes.
        """
        connection = self._connection
        try:
            return self._worker.submit(work).result(TIMEOUT)
        except TimeoutError:
            with self._opening:
                if self._connection is connection:  # Otherwise another thread has already reconnected.
                    self._disconnect()
            cause = f"no answer in {TIMEOUT} s"
        except paramiko.ChannelException as error:
            raise TargetError(f"sshd on {self.hop.name} refused to open a session: {error.text}") from None
        except _BROKEN as error:
            cause = _cause(error)
        raise Disconnected(f"lost the connection to {self.hop.name}: {cause}")

    def dial(self, host: str, port: int) -> socket.socket:
        """Open a TCP connection from the SSH host to an address. No local port is opened for other users to find."""
        return _as_socket(self.reconnector.retry(partial(self._forward, host, port)))

    def close(self) -> None:
        """Close the connection, and stop any thread that is waiting to reconnect."""
        self.reconnector.enabled = False
        self._disconnect()

    def _disconnect(self) -> None:
        self._connection = None
        self._opened.close()

    def _forward(self, host: str, port: int) -> Any:
        transport = self.open()

        def forward(*, may_repeat: bool = True) -> Any:
            try:
                return transport.open_channel("direct-tcpip", (host, port), ("127.0.0.1", 0), timeout=self.hop.timeout)
            except paramiko.SSHException as error:
                if not transport.is_active():
                    raise
                if isinstance(error, paramiko.ChannelException) or not may_repeat:
                    raise _not_forwarded(self.hop, f"{host}:{port}", error) from None
            # The request timed out, which may be due to an outage. Wait until sshd answers, and then ask once more.
            transport.global_request("keepalive@openssh.com")
            return forward(may_repeat=False)

        return self.call(forward)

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
            # A lazy Config reads no fabric.yaml and no ssh_config. `hop` already has all the settings.
            config = fabric.Config(lazy=True)
            connection = fabric.Connection(
                hop.host, hop.user, hop.port, config, connect_timeout=TIMEOUT, connect_kwargs=settings
            )
            connection.client.set_missing_host_key_policy(known)
            self._opened.callback(connection.client.close)
            connection.open()
        except IncompatiblePeer as error:
            by_word = {"kex": "KexAlgorithms", "host key": "HostKeyAlgorithms", "ciphers": "Ciphers", "macs": "MACs"}
            setting = next((name for word, name in by_word.items() if word in str(error)), "algorithms")
            raise TargetError(
                f"labctl supports none of the {setting} that sshd on {hop.name} allows.\n"
                f"Add OpenSSH's default {setting} to its sshd_config."
            ) from None
        except _BROKEN as error:
            bound = " labctl does not follow BindInterface: use BindAddress." if hop.setting("BindInterface") else ""
            raise Disconnected(
                f"cannot connect to {hop.name} ({hop.host} port {hop.port}): {_cause(error)}.\n"
                f"Check that the host is up, and that `{shlex.join(hop.by_hand)}` works.{bound}"
            ) from None
        connection.transport.set_keepalive(KEEPALIVE)
        return connection

    def _socket_to(self, hop: Hop) -> Any:
        if hop.via:
            jump = self._connect(hop.via).transport
            try:
                channel = jump.open_channel("direct-tcpip", (hop.host, hop.port), ("127.0.0.1", 0), timeout=hop.timeout)
            except paramiko.SSHException as error:
                where = f"{hop.name} ({hop.host} port {hop.port})"
                raise _not_forwarded(hop.via, where, error, unanswered=Disconnected) from None
            # Closing a channel raises if the jump host has gone, and paramiko's own thread would print that error.
            return self._opened.enter_context(_as_socket(channel))
        if hop.proxy_command:
            return self._proxied(hop, hop.proxy_command)
        source = (address, 0) if (address := hop.setting("BindAddress")) else None
        progress = SILENT if self.reconnector.enabled else self._progress  # The reconnector reports its own wait.
        with progress.waiting(f"{hop.name} to answer"):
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


def _not_forwarded(hop: Hop, where: str, error: Exception, unanswered: type[TargetError] = TargetError) -> TargetError:
    if getattr(error, "code", None) == paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
        return ForwardingOff(
            f"sshd on {hop.name} does not forward connections to {where}.\n"
            f"Allow that for {hop.user}: `AllowTcpForwarding local` in sshd_config, and no limit in authorized_keys."
        )
    return unanswered(f"no answer from {where}, as seen from {hop.name}")


def _cause(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error) or "the other end closed it"
    return "what answers there is not an SSH server, or it hung up" if "protocol banner" in text else text


def _as_socket(channel: Any) -> socket.socket:
    """Return a socket that is connected to an SSH channel. Closing either one closes the other."""
    ours, theirs = socket.socketpair()
    Thread(target=relay, args=(theirs, channel), daemon=True).start()
    return ours


def relay(near: socket.socket, channel: Any) -> None:
    """Copy data both ways between a socket and an SSH channel until either ends, and then close both.

    Each direction has a thread, because select() on a channel makes paramiko signal through a pipe. Data that arrives
    while the channel closes is then signalled on a closed descriptor, which ends the whole SSH connection.
    """

    def copy(source: Any, destination: Any) -> None:
        with suppress(*_BROKEN):
            while data := source.recv(1 << 16):
                destination.sendall(data)
        with suppress(OSError):
            near.shutdown(socket.SHUT_RDWR)
        with suppress(*_BROKEN):
            channel.close()

    with near:
        inbound = Thread(target=copy, args=(channel, near), daemon=True)
        inbound.start()
        copy(near, channel)
        inbound.join()
