"""The root shell on a host. It is kept open, so a command costs one round trip and sudo runs only once."""

import base64
import re
import secrets
import shlex
import sys
from threading import Lock
from typing import Any, NamedTuple

from labctl.common.errors import TargetError
from labctl.targets.ssh.link import TIMEOUT, Link
from labctl.targets.ssh.outage import Disconnected

NOTHING = 44  # the exit code with which a script says that there is no such file or folder

# The shell prints its ready mark in two parts, so that the mark is not in an error in which sudo quotes the command.
_READY = b"labctl-ready\n"
_ROOT_SHELL = (
    "sh -c 'export LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH; umask 077; cd /; "
    "echo labctl-pid=$$; printf %s- labctl; echo ready; exec sh -s {token}'"
)
_PROMPT = "labctl-password:"

# Ends the shell with pid $1 and token $2, and waits for it. The shell first finishes any command that it is running.
_END_SHELL = """
is_running() { grep -qsF -e "$2" "/proc/$1/cmdline"; }
if is_running "$@"; then kill "$1" || true; fi
while is_running "$@"; do sleep 0.1; done
"""


class _ShellProcess(NamedTuple):
    """Identifies a shell on the host. The random token in its command line guards against a reused pid."""

    pid: str
    token: str


class RootShell:
    """Runs scripts as root on one host, and starts a new shell when the connection has been lost."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._channel: Any = None
        self._processes: list[_ShellProcess] = []  # the shells that may still be running, with the current one last
        self._lock = Lock()
        self.how = ""  # how labctl became root, as `labctl doctor` shows it
        self.interruptions = 0  # how many scripts have lost their connection, and so may have run twice

    def run(self, doing: str, script: str, *args: str, data: bytes = b"") -> bytes | None:
        """Run a script with `sh -e` and `data` on stdin. Return its output, or None if it exits with NOTHING.

        If the connection is lost, the script is run again, so it must be safe to repeat. `doing` describes it for
        the error message "cannot <doing> on <host>".
        """

        def attempt() -> bytes | None:
            with self._lock:
                self.open()
                self._end_earlier_shells()
                return self._run_once(doing, script, *args, data=data)

        return self._link.reconnector.retry(attempt)

    def open(self) -> None:
        """Start the root shell, unless it is running."""
        if self._channel and not self._channel.closed and self._channel.get_transport().is_active():
            return
        self._channel = None
        hop = self._link.hop
        said = self._start('[ "$(id -u)" = 0 ] && exec {shell}; LC_ALL=C exec sudo -n {shell}')
        self.how = "logs in as root" if hop.user == "root" else "sudo needs no password"
        if self._channel is None and ("password is required" in said or "authentication is required" in said):
            self.how = "sudo takes your password"
            self._start_with_password()
        if self._channel is None:
            raise self._refused(said)

    def _end_earlier_shells(self) -> None:
        """End the shells of lost connections, so that a delayed write of theirs cannot overwrite a later one."""
        while len(self._processes) > 1:
            self._run_once("end the shell of the lost connection", _END_SHELL, *self._processes[0])
            del self._processes[0]

    def _run_once(self, doing: str, script: str, *args: str, data: bytes = b"") -> bytes | None:
        channel, mark = self._channel, secrets.token_hex(12)
        command = shlex.join(["timeout", str(TIMEOUT - 5), "sh", "-ec", script, "labctl", *args])
        # printf is built in, so the data appears in no process list. The braces keep a truncated request from running.
        # The trap makes the shell finish the command before it obeys _END_SHELL.
        request = (
            "{ trap exit TERM; "
            f"said=$(printf %s '{base64.b64encode(data).decode()}' | base64 -d | {command} 2>&1 >&3); "
            f"code=$?; trap - TERM; printf '{mark}%s %s{mark}.' $code \"$said\"; }} 3>&1\n"
        )

        def exchange() -> bytes:
            channel.sendall(request.encode(errors="surrogateescape"))
            if not (answer := _read(channel, f"{mark}.".encode())).endswith(f"{mark}.".encode()):
                raise EOFError
            return answer

        try:
            output, outcome, _ = self._link.call(exchange).split(mark.encode())
        except Disconnected:
            self._channel = None
            self.interruptions += 1
            raise
        code, _, said = outcome.decode(errors="replace").partition(" ")
        if int(code) not in (0, NOTHING):
            cause = "it took too long" if code == "124" else said or f"exit code {code}"
            raise TargetError(f"cannot {doing} on {self._link.hop.name}: {cause}")
        return None if int(code) == NOTHING else output

    def _start_with_password(self) -> None:
        hop = self._link.hop

        def accepts(password: str) -> bool:
            said = self._start(f"LC_ALL=C exec sudo -S -p {_PROMPT} {{shell}}", password)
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
        """Run a script that starts `{shell}` as root, and keep the channel if it does. Return all that it printed."""
        transport, token = self._link.open(), secrets.token_hex(12)
        script = script.format(shell=_ROOT_SHELL.format(token=token))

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
                transport.global_request("keepalive@openssh.com")  # shows whether the connection itself has ended
                if not transport.is_active():
                    raise EOFError
            return channel, said

        channel, said = self._link.call(start)
        text = said.decode(errors="replace")
        if _READY in said:
            self._processes.append(_ShellProcess(re.findall(r"labctl-pid=(\d+)", text)[-1], token))
            self._channel = channel
        return text

    def _refused(self, said: str) -> TargetError:
        hop = self._link.hop
        last = said.strip().rpartition("\n")[2].rstrip(".") or "no shell started"
        return TargetError(
            f"{hop.user} cannot become root on {hop.name}: {last}.\n"
            "Log in as root, or as a user whom sudo lets run any command without a tty."
        )


def _read(channel: Any, *ends: bytes) -> bytes:
    """Read from the channel until any of `ends` has arrived, or until the channel closes."""
    said = bytearray()
    while chunk := channel.recv(1 << 16):
        said += chunk
        if any(end in said[-len(chunk) - len(end) :] for end in ends):
            break
    return bytes(said)
