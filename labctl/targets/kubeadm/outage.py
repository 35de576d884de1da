"""Waits for a host to come back when the connection to it is lost, so that a short outage does not end a command."""

import time
from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from labctl.common.errors import TargetError
from labctl.common.progress import Progress

MAX_OUTAGE = 60  # seconds; well below the 180 after which labctl's lock on the cluster expires
RETRY_EVERY = 1.0  # seconds

T = TypeVar("T")


class Disconnected(TargetError):
    """The host could not be reached, or the connection to it broke. Trying again may succeed."""


class Reconnector:
    """Retries work on one host during an outage. All threads share the outage's deadline and its two messages."""

    def __init__(self, host: str, progress: Progress) -> None:
        self._host, self._progress = host, progress
        self.enabled = False  # A host that has never answered is reported at once, since its address may be wrong.
        self._outage_began: float | None = None
        self._lock = Lock()

    def retry(self, attempt: Callable[[], T]) -> T:
        """Call `attempt`, which must be safe to repeat, until it does not raise Disconnected.

        Once an outage has lasted MAX_OUTAGE seconds, each call gets a single attempt, so cleanup does not wait again.
        """
        deadline = None
        while True:
            try:
                result = attempt()
            except Disconnected as error:
                if not self.enabled:
                    raise
                if deadline is None:
                    deadline = self._begin_outage() + MAX_OUTAGE
                else:
                    time.sleep(RETRY_EVERY)
                if time.monotonic() >= deadline or not self.enabled:
                    raise Disconnected(f"{error}\nlabctl tried to reconnect for {MAX_OUTAGE} s.") from None
            else:
                self._end_outage()
                return result

    def _begin_outage(self) -> float:
        """Record that an outage has begun, unless one is known already, and return its start time."""
        with self._lock:
            if self._outage_began is None:
                self._outage_began = time.monotonic()
                self._progress.note(f"Lost the connection to {self._host}. Waiting up to {MAX_OUTAGE} s to reconnect.")
            return self._outage_began

    def _end_outage(self) -> None:
        with self._lock:
            if self._outage_began is not None:
                lasted, self._outage_began = time.monotonic() - self._outage_began, None
                self._progress.note(f"Reconnected to {self._host} after {lasted:.0f} s.")
