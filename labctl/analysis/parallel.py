"""Runs independent pieces of work on all cores, in forked processes that share the parent's parsed cluster.

The standard pools do not fit. `multiprocessing.Pool` hangs if a worker is killed, and `ProcessPoolExecutor` cannot stop
a busy worker on Ctrl-C. Spawned workers would each need a copy of the cluster, and would run a caller's script again.
"""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import current_process, get_context
from multiprocessing.connection import Connection
from typing import TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """Return how many processes to use. It is 1 where forking is unsafe: on macOS, or while other threads run."""
    if sys.platform == "darwin" or threading.active_count() > 1 or current_process().daemon:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def mapped(work: Callable[[T], R], items: Sequence[T], max_processes: int) -> Iterator[Iterator[R]]:
    """Yield the results of `map(work, items)`, computed by worker processes that end with the block.

    `work` must have no side effects. If a worker fails or is killed, this process does its remaining items, so an
    exception is raised here just as it would be on one core.
    """
    count = max(min(max_processes, cores(), len(items)), 1)
    forking = get_context("fork")
    pipes: list[Connection] = []

    def serve(first: int, results: Connection) -> None:
        with suppress(BaseException):
            for pipe in pipes:
                pipe.close()  # so that `send` fails, and ends this worker, if the parent is killed
            gc.freeze()  # or the garbage collector would write to, and so copy, every page shared with the parent
            for item in items[first::count]:
                results.send(work(item))

    def result(index: int) -> R:
        with suppress(IndexError, EOFError, OSError):
            return cast(R, pipes[index % count].recv())
        return work(items[index])

    with ExitStack() as stack:
        with suppress(OSError):  # the system allows no more processes
            for first in range(count if count > 1 else 0):
                reading, writing = forking.Pipe(duplex=False)
                pipes.append(stack.enter_context(reading))
                with writing:
                    worker = forking.Process(target=serve, args=(first, writing), daemon=True)
                    worker.start()
                stack.callback(worker.join)
                stack.callback(worker.kill)
        yield map(result, range(len(items)))
