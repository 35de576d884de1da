"""Standard streams that never raise, so that no rollback or tidying depends on someone being there to read it."""

import errno
import io
import os
import sys
from typing import Any, TextIO

from labctl.report.wording import printable

_NOBODY_READS = (errno.EPIPE, errno.EIO, errno.EBADF)  # a closed pipe, a closed terminal, a closed descriptor


class _Output(io.FileIO):
    lost: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _NOBODY_READS:
                self.lost = error
            return memoryview(data).nbytes


class Streams:
    """Takes the place of the process's own."""

    def __init__(self) -> None:
        # A closed descriptor would go to the next file or socket that is opened.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(spare, True)
        os.close(spare)
        self._stdout = _Output(os.dup(1), "w", closefd=False)  # so that 1 can be led elsewhere
        sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)))
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")  # now, since it cannot be done after the first read
        sys.stdout = _text(self._stdout, sys.stdout, "replace")  # for a terminal that lacks some character
        sys.stderr = _text(_Output(2, "w", closefd=False), sys.stderr, "backslashreplace")

    def lost(self) -> OSError | None:
        """Why some output that was wanted, as in a file on a full disk, was not written."""
        sys.stdout.flush()
        return self._stdout.lost


def complain(text: object) -> None:
    print(printable(f"error: {text}"), file=sys.stderr, flush=True)


def _text(raw: _Output, old: TextIO | None, errors: str) -> TextIO:
    by_line = raw.isatty() or raw.fileno() == 2
    return io.TextIOWrapper(io.BufferedWriter(raw), old.encoding if old else "utf-8", errors, line_buffering=by_line)
