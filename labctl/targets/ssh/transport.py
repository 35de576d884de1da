"""The Transport interface over SSH. It becomes root with sudo, unless the user logs in as root."""

import shlex
import sys
from typing import Any, NamedTuple

from labctl.common.errors import TargetError
from labctl.targets.base import ManualAccess
from labctl.targets.kubeadm.transport import READY, read_until
from labctl.targets.ssh.link import Link

_PROMPT = "labctl-password:"


class _Session(NamedTuple):
    """An SSH session that was asked to start a root shell, and may have failed to."""

    stream: Any
    greeting: str

    @property
    def started(self) -> bool:
        return READY.decode() in self.greeting

    def is_open(self) -> bool:
        return not self.stream.closed and self.stream.get_transport().is_active()


class SshTransport(Link):
    """An SSH connection on which a root shell can be started."""

    how = ""  # how labctl became root, as `labctl doctor` shows it

    @property
    def name(self) -> str:
        return self.hop.name

    @property
    def manual(self) -> ManualAccess:
        return ManualAccess("ssh", tuple(self.hop.by_hand[1:]), container=False)

    def start_shell(self, command: str) -> _Session:
        session = self._start(f'[ "$(id -u)" = 0 ] && exec {command}; LC_ALL=C exec sudo -n {command}')
        self.how = "logs in as root" if self.hop.user == "root" else "sudo needs no password"
        if session.started:
            return session
        if "password is required" in session.greeting or "authentication is required" in session.greeting:
            self.how = "sudo takes your password"
            return self._start_with_password(command)
        raise self._refused(session.greeting)

    def _start_with_password(self, command: str) -> _Session:
        hop, attempts = self.hop, []

        def accepts(password: str) -> bool:
            attempts.append(session := self._start(f"LC_ALL=C exec sudo -S -p {_PROMPT} {command}", password))
            if not session.started and session.greeting.count(_PROMPT) < 2:
                raise self._refused(session.greeting.replace(_PROMPT, ""))
            return session.started

        if not self.secrets.offer("sudo", f"sudo password for {hop.user} on {hop.name.rpartition('@')[2]}", accepts):
            problem = "did not get the right one" if sys.stdin.isatty() else "there is no terminal to ask on"
            raise TargetError(
                f"sudo on {hop.name} wants a password, and {problem}.\n"
                f"Run labctl in a terminal and type it, or log in as root, or give {hop.user} NOPASSWD in sudoers."
            )
        return attempts[-1]

    def _start(self, script: str, password: str | None = None) -> _Session:
        """Run a script that should start a root shell. The session is closed again if it does not."""
        transport = self.open()

        def start() -> _Session:
            channel = transport.open_session()
            channel.set_combine_stderr(True)
            channel.exec_command(shlex.join(["sh", "-c", script]))  # The login shell may be fish or csh.
            said = read_until(channel, READY, _PROMPT.encode())
            if password is not None and _PROMPT.encode() in said:
                channel.sendall(f"{password}\n".encode())
                said += read_until(channel, READY, _PROMPT.encode())
            if READY not in said:
                channel.close()
                transport.global_request("keepalive@openssh.com")  # shows whether the connection itself has ended
                if not transport.is_active():
                    raise EOFError
            return _Session(channel, said.decode(errors="replace"))

        return self.call(start)

    def _refused(self, said: str) -> TargetError:
        last = said.strip().rpartition("\n")[2].rstrip(".") or "no shell started"
        return TargetError(
            f"{self.hop.user} cannot become root on {self.name}: {last}.\n"
            "Log in as root, or as a user whom sudo lets run any command without a tty."
        )
