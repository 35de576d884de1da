"""Turns Ctrl-C, SIGTERM and a closed terminal into a KeyboardInterrupt, raised only where that is safe.

Python raises KeyboardInterrupt between any two instructions. Inside a library, that can leave a lock held which the
rollback then waits for forever. So a signal that arrives while library code runs is only recorded, and the exception is
raised at the first of these points:

- The main thread is running labctl's code, or a user's exercise or plugin.
- A call returns to such code.
- The main thread is waiting, for example for the network or at a prompt. The wait fails as it would on a timeout.
- The library has been busy for two seconds, so it may be in an endless loop.
"""

import signal
import sys
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
CHECK_EVERY = 0.05  # seconds between two checks for a safe point
MAX_CHECKS = 40


def unwind_on_signals() -> None:
    """Make each stop signal raise KeyboardInterrupt, so that a change in progress is rolled back.

    Only a second Ctrl-C interrupts that rollback. Other signals are ignored from then on, because a terminal that
    closes sends SIGHUP twice: once from the kernel and once from the shell.
    """
    interrupter = _Interrupter()
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup, for example, has set SIGHUP to be ignored
            signal.signal(number, interrupter.on_signal)
    sys.unraisablehook = interrupter.on_unraisable


class _Interrupter:
    """Holds a pending interrupt until a safe point. The timer and the profile hook run only while one is pending."""

    def __init__(self) -> None:
        self._stopping = False  # whether any stop signal has arrived
        self._pending = False
        self._checks = 0
        self._has_run = False  # whether the main thread has made or ended any call since the last check
        self._report_unraisable = sys.unraisablehook

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._pending or (self._stopping and number != signal.SIGINT):
            return
        self._stopping = True
        if _is_interruptible(frame):
            raise KeyboardInterrupt
        self._postpone()

    def on_unraisable(self, unraisable: Any) -> None:
        """Try again if the interrupt was raised in a finalizer, where Python discards exceptions."""
        if unraisable.exc_type is KeyboardInterrupt:
            self._postpone()
        else:
            self._report_unraisable(unraisable)

    def _postpone(self) -> None:
        self._pending, self._checks, self._has_run = True, 0, False
        signal.signal(signal.SIGALRM, self._on_timer)
        signal.setitimer(signal.ITIMER_REAL, CHECK_EVERY, CHECK_EVERY)
        sys.setprofile(self._on_call_or_return)

    def _on_call_or_return(self, frame: FrameType, event: str, _: object) -> None:
        if _module(frame) == __name__:
            return
        self._has_run = True
        # An exception at the end of __enter__ would skip the matching __exit__.
        if event == "return" and frame.f_code.co_name != "__enter__" and _is_interruptible(frame.f_back):
            self._interrupt()

    def _on_timer(self, _: int, frame: FrameType | None) -> None:
        if not self._pending or _module(frame) == __name__:
            return
        self._checks += 1
        if _is_interruptible(frame) or not self._has_run or self._checks >= MAX_CHECKS:
            self._interrupt()
        self._has_run = False

    def _interrupt(self) -> None:
        self._pending = False
        sys.setprofile(None)
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt


def _module(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def _is_interruptible(frame: FrameType | None) -> bool:
    """Whether the frame runs the main script, labctl's code, or a user's file (loaded as `labctl_file_...`)."""
    return _module(frame) != __name__ and _module(frame).startswith(("labctl", "__main__"))
