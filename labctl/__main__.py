"""The program's entry point: it sets up the standard streams, runs the command line, and exits quickly."""

import atexit
import gc
import os
import sys


def main() -> None:
    # The simulator does no linear algebra, so NumPy does not need to start threads for that.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # labctl creates many objects and few reference cycles, so frequent garbage collection would only cost time.
    gc.set_threshold(200_000, 50, 100)
    gc.callbacks.append(_skip_first_collection)
    code = 1  # the exit code if an exception escapes
    atexit.register(lambda: _exit_now(code))  # registered first, so that it runs after every library's exit handler

    from labctl.cli.main import run
    from labctl.cli.streams import Streams, complain
    from labctl.common.errors import InputError

    streams = Streams()
    code = run()
    if lost := streams.lost():
        complain(f"the output could not be written: {lost.strerror}")
        code = code or InputError.exit_code
    sys.exit(code)


def _skip_first_collection(*_: object) -> None:
    """Exempt the oldest objects from garbage collection. They are the modules and the input, which stay until exit."""
    gc.callbacks.remove(_skip_first_collection)
    gc.freeze()


def _exit_now(code: int) -> None:
    """Exit without waiting for Python to free each object, one by one."""
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    os._exit(code)


if __name__ == "__main__":
    main()
