"""What labctl needs from a way of reaching a host. SSH and a container engine's `exec` both provide it."""

import socket
from collections.abc import Callable
from typing import Protocol, TypeVar

from labctl.common.errors import TargetError
from labctl.targets.base import ManualAccess
from labctl.targets.kubeadm.outage import Reconnector

TIMEOUT = 30  # seconds that one operation on a transport may take
READY = b"labctl-ready\n"  # what a root shell prints once it has started

T = TypeVar("T")


class ForwardingOff(TargetError):
    """The host is configured not to open TCP connections for labctl."""


class Stream(Protocol):
    """The standard input and output of a process on a host."""

    def sendall(self, data: bytes, /) -> None: ...

    def recv(self, size: int, /) -> bytes: ...


class StartedShell(Protocol):
    """A root shell that a transport has started."""

    @property
    def stream(self) -> Stream: ...

    @property
    def greeting(self) -> str:
        """Everything that was printed up to READY."""

    def is_open(self) -> bool: ...


class Transport(Protocol):
    """A way to reach one host. Every method raises Disconnected if the host cannot be reached."""

    @property
    def name(self) -> str: ...

    @property
    def manual(self) -> ManualAccess: ...

    @property
    def reconnector(self) -> Reconnector: ...

    def start_shell(self, command: str) -> StartedShell:
        """Run a shell command as root, and return once it has printed READY."""

    def call(self, work: Callable[[], T]) -> T:
        """Run `work`, which talks to the shell, after all earlier work. Ctrl-C must not stop it halfway."""

    def dial(self, host: str, port: int) -> socket.socket:
        """Open a TCP connection from inside the host, waiting through an outage if there is one."""

    def close(self) -> None: ...


def read_until(stream: Stream, *ends: bytes) -> bytes:
    """Read until any of `ends` has arrived, or until the stream closes."""
    said = bytearray()
    while chunk := stream.recv(1 << 16):
        said += chunk
        if any(end in said[-len(chunk) - len(end) :] for end in ends):
            break
    return bytes(said)
