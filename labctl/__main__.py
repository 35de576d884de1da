"""The process around the command line: its streams, and what makes a short-lived program start and end sooner."""

import atexit
import gc
import os
import sys


def main() -> None:
    # The model does no linear algebra, so NumPy need not start threads for it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and commands make many objects and few cycles, so the collector's usual pace only costs time.
    gc.set_threshold(200_000, 50, 100)
    code = 1  # if an exception escapes
    atexit.register(lambda: _leave(code))  # before any library's handler, so that it runs after them all

    from labctl.cli.main import run
    from labctl.cli.streams import Streams, complain
    from labctl.common.errors import InputError

    streams = Streams()
    code = run()
    if lost := streams.lost():
        complain(f"the output could not be written: {lost.strerror}")
        code = code or InputError.exit_code
    sys.exit(code)


# CPython maps and unmaps 16 KiB each time that calls cross the end of a chunk of its frame stack, as imports often do.
# A frame of just over 256 KiB gets a chunk of twice that, in which all later calls have room.
main.__code__ = main.__code__.replace(co_stacksize=2**15)


def _leave(code: int) -> None:
    """Exit without waiting for Python to free each object, one by one."""
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    os._exit(code)


if __name__ == "__main__":
    main()
