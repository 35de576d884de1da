"""One root shell for each host, kept open: a command then costs one round trip, and sudo runs once."""

import base64
import secrets
import shlex
import sys
from typing import Any

from labctl.common.errors import TargetError
from labctl.targets.ssh.link import TIMEOUT, Link

NOTHING = 44  # a script's exit code for "there is no such thing"

# The mark is printed in two parts, so that it is not in a refusal in which sudo quotes the command.
_READY = b"labctl-ready\n"
_ROOT_SHELL = (
    "sh -c 'export LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH; umask 077; cd /; "
    "printf %s- labctl; echo ready; exec sh'"
)
_PROMPT = "labctl-password:"


class RootShell:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._channel: Any = None
        self.how = ""  # the way to root, for `doctor`

    def run(self, doing: str, script: str, *args: str, data: bytes = b"") -> bytes | None:
        """What a `sh -e` script prints, or None if it exits with NOTHING. `doing` completes "cannot ..."."""
        self.open()
        channel, mark = self._channel, secrets.token_hex(12)
        command = shlex.join(["timeout", str(TIMEOUT - 5), "sh", "-ec", script, "labctl", *args])
        # printf is built in, so the data is in no process list. With the braces, half a request does nothing.
        request = (
            f"{{ said=$(printf %s '{base64.b64encode(data).decode()}' | base64 -d | {command} 2>&1 >&3); "
            f"printf '{mark}%s %s{mark}.' $? \"$said\"; }} 3>&1\n"
        )

        def exchange() -> bytes:
            channel.sendall(request.encode(errors="surrogateescape"))
            if not (answer := _read(channel, f"{mark}.".encode())).endswith(f"{mark}.".encode()):
                raise EOFError
            return answer

        output, outcome, _ = self._link.call(exchange).split(mark.encode())
        code, _, said = outcome.decode(errors="replace").partition(" ")
        if int(code) not in (0, NOTHING):
            cause = "it took too long" if code == "124" else said or f"exit code {code}"
            raise TargetError(f"cannot {doing} on {self._link.hop.name}: {cause}")
        return None if int(code) == NOTHING else output

    def open(self) -> None:
        if self._channel and not self._channel.closed and self._channel.get_transport().is_active():
            return
        self._channel = None
        hop = self._link.hop
        said = self._start(f'[ "$(id -u)" = 0 ] && exec {_ROOT_SHELL}; LC_ALL=C exec sudo -n {_ROOT_SHELL}')
        self.how = "logs in as root" if hop.user == "root" else "sudo needs no password"
        if self._channel is None and ("password is required" in said or "authentication is required" in said):
            self.how = "sudo takes your password"
            self._start_with_password()
        if self._channel is None:
            raise self._refused(said)

    def _start_with_password(self) -> None:
        hop = self._link.hop

        def accepts(password: str) -> bool:
            said = self._start(f"LC_ALL=C exec sudo -S -p {_PROMPT} {_ROOT_SHELL}", password)
            if self._channel is None and said.count(_PROMPT) < 2:
                raise self._refused(said.replace(_PROMPT, ""))
            return self._channel is not None

        if not self._link.secrets.offer(
            "sudo", f"sudo password for {hop.user} on {hop.name.rpartition('@')[2]}", accepts
        ):
            problem = "did not get the right one" if sys.stdin.isatty() else "there is no terminal to ask on"
            raise TargetError(
                f"sudo on {hop.name} wants a password, and {problem}.\n"
                f"Run labctl in a terminal and type it, or log in as root, or give {hop.user} NOPASSWD in sudoers."
            )

    def _start(self, script: str, password: str | None = None) -> str:
        """Keeps the channel if a root shell comes up on it. Returns all that was said before, banners too."""
        transport = self._link.open()

        def start() -> tuple[Any, bytes]:
            channel = transport.open_session()
            channel.set_combine_stderr(True)
            channel.exec_command(shlex.join(["sh", "-c", script]))  # The login shell may be fish or csh.
            said = _read(channel, _READY, _PROMPT.encode())
            if password is not None and _PROMPT.encode() in said:
                channel.sendall(f"{password}\n".encode())
                said += _read(channel, _READY, _PROMPT.encode())
            if _READY not in said:
                channel.close()
            return channel, said

        channel, said = self._link.call(start)
        self._channel = channel if _READY in said else None
        return said.decode(errors="replace")

    def _refused(self, said: str) -> TargetError:
        hop = self._link.hop
        last = said.strip().rpartition("\n")[2].rstrip(".") or "no shell started"
        return TargetError(
            f"{hop.user} cannot become root on {hop.name}: {last}.\n"
            "Log in as root, or as a user whom sudo lets run any command without a tty."
        )


def _read(channel: Any, *ends: bytes) -> bytes:
    """Up to the first piece that has one of the ends in it, or all there is if the channel closes first."""
    said = bytearray()
    while chunk := channel.recv(1 << 16):
        said += chunk
        if any(end in said[-len(chunk) - len(end) :] for end in ends):
            break
    return bytes(said)
