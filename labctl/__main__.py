"""The process around the command line: what only makes a short-lived Python program start and end sooner."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    # The model does no linear algebra, so NumPy need not start threads for it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and commands make many objects and few cycles, so the collector's usual pace only costs time.
    gc.set_threshold(200_000, 50, 100)
    code = 1  # if an exception escapes
    atexit.register(lambda: _leave(code))  # before any library's handler, so that it runs after them all

    from labctl.cli.main import run

    code = run()
    sys.exit(code)


def _leave(code: int) -> None:
    """Exit without waiting for Python to free each object, one by one."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(BrokenPipeError):
            stream.flush()
    os._exit(code)


if __name__ == "__main__":
    main()
