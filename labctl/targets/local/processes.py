"""Starts and stops background processes that outlive labctl."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread

from msgspec import Struct

from labctl.common.errors import TargetError


class Process(Struct, frozen=True):
    """A process, identified by its pid and start time, so that a later process with the same pid is never signalled."""

    pid: int
    birth: str

    def alive(self) -> bool:
        return bool(self.birth) and _birth(self.pid) == self.birth

    def end(self, grace: float = 0) -> None:
        """Send SIGTERM and wait up to `grace` seconds, then send SIGKILL. With no grace, send only SIGKILL."""
        if not (grace and self._ended_by(signal.SIGTERM, grace)) and not self._ended_by(signal.SIGKILL, 30):
            raise TargetError(f"process {self.pid} did not end")

    def _ended_by(self, number: int, seconds: float) -> bool:
        if self.alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)
        deadline = time.monotonic() + seconds
        while self.alive() and time.monotonic() < deadline:
            time.sleep(0.01)
        return not self.alive()


def spawn(command: Sequence[str], cwd: Path, log: Path, env: Mapping[str, str] = {}) -> Process:
    """Start a background process that writes to `log`, with times in UTC as in a container.

    The process inherits no environment, so no proxy or in-cluster setting can make it connect to another machine.
    """
    log.unlink(missing_ok=True)
    with log.open("ab") as out:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env={"TZ": "UTC", **env},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    process = Process(child.pid, _birth(child.pid))
    Thread(target=child.wait, daemon=True).start()  # Reap the child if it exits before labctl does.
    return process


def _birth(pid: int) -> str:
    """Return the boot id and the clock tick at which a process started, or an empty string if it is gone."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return ""
    fields = stat.rpartition(b")")[2].decode().split()
    state, threads, started = fields[0], fields[17], fields[19]
    if state in "ZX" and int(threads) <= 1:  # A zombie keeps its ports until its last thread has exited.
        return ""
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{started}"
