"""The root shell on a host. It is kept open, so a command costs one round trip and sudo runs only once."""

import base64
import re
import secrets
import shlex
from threading import Lock
from typing import NamedTuple

from labctl.common.errors import TargetError
from labctl.targets.kubeadm.outage import Disconnected
from labctl.targets.kubeadm.transport import TIMEOUT, StartedShell, Transport, read_until

NOTHING = 44  # the exit code with which a script says that there is no such file or folder

# The shell prints READY in two parts, so that READY is not in an error in which sudo quotes the command.
_ROOT_SHELL = (
    "sh -c 'export LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH; umask 077; cd /; "
    "echo labctl-pid=$$; printf %s- labctl; echo ready; exec sh -s {token}'"
)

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

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._shell: StartedShell | None = None
        self._processes: list[_ShellProcess] = []  # the shells that may still be running, with the current one last
        self._lock = Lock()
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

        return self._transport.reconnector.retry(attempt)

    def open(self) -> None:
        """Start the root shell, unless it is running."""
        if self._shell and self._shell.is_open():
            return
        token = secrets.token_hex(12)
        self._shell = self._transport.start_shell(_ROOT_SHELL.format(token=token))
        self._processes.append(_ShellProcess(re.findall(r"labctl-pid=(\d+)", self._shell.greeting)[-1], token))

    def _end_earlier_shells(self) -> None:
        """End the shells of lost connections, so that a delayed write of theirs cannot overwrite a later one."""
        while len(self._processes) > 1:
            self._run_once("end the shell of the lost connection", _END_SHELL, *self._processes[0])
            del self._processes[0]

    def _run_once(self, doing: str, script: str, *args: str, data: bytes = b"") -> bytes | None:
        assert self._shell
        stream, mark = self._shell.stream, secrets.token_hex(12)
        command = shlex.join(["timeout", str(TIMEOUT - 5), "sh", "-ec", script, "labctl", *args])
        # printf is built in, so the data appears in no process list. The braces keep a truncated request from running.
        # The trap makes the shell finish the command before it obeys _END_SHELL.
        request = (
            "{ trap exit TERM; "
            f"said=$(printf %s '{base64.b64encode(data).decode()}' | base64 -d | {command} 2>&1 >&3); "
            f"code=$?; trap - TERM; printf '{mark}%s %s{mark}.' $code \"$said\"; }} 3>&1\n"
        )

        def exchange() -> bytes:
            stream.sendall(request.encode(errors="surrogateescape"))
            if not (answer := read_until(stream, f"{mark}.".encode())).endswith(f"{mark}.".encode()):
                raise EOFError
            return answer

        try:
            output, outcome, _ = self._transport.call(exchange).split(mark.encode())
        except Disconnected:
            self._shell = None
            self.interruptions += 1
            raise
        code, _, said = outcome.decode(errors="replace").partition(" ")
        if int(code) not in (0, NOTHING):
            cause = "it took too long" if code == "124" else said or f"exit code {code}"
            raise TargetError(f"cannot {doing} on {self._transport.name}: {cause}")
        return None if int(code) == NOTHING else output
