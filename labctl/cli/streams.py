"""Makes sure that writes to stdout and stderr never raise, so a closed pipe or terminal cannot abort a rollback."""

import errno
import io
import os
import sys
from typing import Any, TextIO

from labctl.report.wording import printable

_NOBODY_READS = (errno.EPIPE, errno.EIO, errno.EBADF)  # a closed pipe, a closed terminal, a closed descriptor


class _Output(io.FileIO):
    """A file whose writes never raise.

    It remembers an error in `lost`, unless the error means that nobody is reading.
    """

    lost: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _NOBODY_READS:
                self.lost = error
            return memoryview(data).nbytes


class Streams:
    """Creating this object replaces the process's `sys.stdout` and `sys.stderr`."""

    def __init__(self) -> None:
        # Open /dev/null on any of descriptors 0 to 2 that is closed, or the next file or socket would get that number.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(spare, True)
        os.close(spare)
        self._stdout = _Output(os.dup(1), "w", closefd=False)  # a duplicate, so that descriptor 1 can be redirected
        sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)))
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")  # this cannot be done after the first read
        sys.stdout = _text(self._stdout, sys.stdout, "replace")  # the terminal's encoding may lack a character
        sys.stderr = _text(_Output(2, "w", closefd=False), sys.stderr, "backslashreplace")

    def lost(self) -> OSError | None:
        """Flush stdout, and return the error that made it lose output, such as a full disk, if there was one."""
        sys.stdout.flush()
        return self._stdout.lost


def complain(text: object) -> None:
    """Print an error message on stderr."""
    print(printable(f"error: {text}"), file=sys.stderr, flush=True)


def _text(raw: _Output, old: TextIO | None, errors: str) -> TextIO:
    by_line = raw.isatty() or raw.fileno() == 2
    return io.TextIOWrapper(io.BufferedWriter(raw), old.encoding if old else "utf-8", errors, line_buffering=by_line)
