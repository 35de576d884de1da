"""Independent pieces of work on all cores, in forked processes that share the cluster as it was read."""

import gc
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, NoReturn, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """Those that this process may use. A program with other threads, such as a notebook, cannot be forked safely."""
    if threading.active_count() > 1:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def mapped(work: Callable[[T], R], items: Sequence[T], most: int) -> Iterator[Iterator[R]]:
    """As `map`, for work that changes nothing, in at `most` so many processes. None outlives the block.

    What a worker fails to answer is done in this process, so an error is raised here, as it would be on one core.
    """
    count = max(min(most, cores(), len(items)), 1)
    with ExitStack() as stack:
        pipes: list[BinaryIO] = []
        with suppress(OSError):  # the system allows no more processes
            for first in range(count if count > 1 else 0):
                pipes.append(_start(work, items[first::count], pipes, stack))

        def answer(index: int, item: T) -> R:
            with suppress(IndexError, EOFError, pickle.UnpicklingError):
                found: R = pickle.load(pipes[index % count])
                return found
            return work(item)

        yield (answer(index, item) for index, item in enumerate(items))


def _start(work: Callable[[T], R], items: Sequence[T], others: Sequence[BinaryIO], stack: ExitStack) -> BinaryIO:
    """Signals wait until the worker is in its own code, and until the parent knows to end it."""
    reading, writing = os.pipe()
    pipe = stack.enter_context(os.fdopen(reading, "rb"))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if not (pid := os.fork()):
            _serve(work, items, writing, [pipe, *others], mask)
        stack.callback(_end, pid)
    finally:
        os.close(writing)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pipe


def _serve(
    work: Callable[[T], R], items: Sequence[T], writing: int, parents: Sequence[BinaryIO], mask: set[int]
) -> NoReturn:
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for other in parents:
            other.close()  # so that, with the parent killed, the next answer fails and ends this process
        gc.freeze()  # or the collector would write to, and so copy, every page that is shared with the parent
        with os.fdopen(writing, "wb") as pipe:
            for item in items:
                pickle.dump(work(item), pipe)
                pipe.flush()
    finally:
        os._exit(0)


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # a program that ignores SIGCHLD has no need to wait
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
