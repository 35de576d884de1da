"""Runs one command on several clusters at once. Each gets its own process, so it stops and cleans up independently."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any, Generic, NoReturn, TypeVar

import typer

from labctl.cli.options import ON_HELP, SCHEDULER_RESTART, ask, target_names
from labctl.cli.signals import STOP_SIGNALS, unwind_on_signals
from labctl.cli.streams import Streams
from labctl.common.errors import InputError, LabError, as_lab_error
from labctl.report.classroom.clusters import TargetFailure
from labctl.report.console import console
from labctl.report.stdout import print_json
from labctl.targets.inventory import Inventory

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

ANY_API_RESTART = "Where exercise 004 was kept or cut short, undoing it stops the API server for about a minute."

T = TypeVar("T")

AT_ONCE = 10  # beyond this many logins at once, a jump host's sshd starts to drop them (MaxStartups)
# Forking saves each process its imports, but macOS's system libraries can crash in a forked process.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
INTERRUPTED = 130

Ons = Annotated[
    list[str] | None,
    typer.Option(
        "--on",
        metavar="TARGET",
        help=f"{ON_HELP} For several, repeat the option or give a pattern such as 'lab-*'.",
        autocompletion=target_names,
    ),
]


def named(inventory: Inventory, ons: Sequence[str] | None) -> list[str]:
    """Return the clusters that the --on options name. A pattern matches only the inventory's, never sim or local."""
    names: list[str] = []
    for word in (word.strip() for on in ons or [inventory.default] for word in on.split(",")):
        if not set(word) & set("*?["):
            names.append(inventory.target_name(word))
        elif matches := [name for name in inventory.clusters if fnmatchcase(name, word)]:
            names += matches
        else:
            raise InputError(f'No cluster in the inventory matches "{word}"')
    return list(dict.fromkeys(names))


def confirm(inventory: Inventory, names: Sequence[str], action: str, yes: bool) -> None:
    """Ask the user once before changing any of the named clusters that are the user's own."""
    if not yes and (theirs := [name for name in names if inventory.belongs_to_user(name)]):
        ask(f"{action} on {', '.join(theirs)}", f"{SCHEDULER_RESTART} {ANY_API_RESTART}")


def side_by_side(names: Sequence[str], work: Callable[[str], T]) -> dict[str, T | TargetFailure]:
    """Call `work` for each cluster in parallel, and return its result or failure.

    `work` cannot prompt the user. It may be sent to a new Python process, so it must be picklable: not a closure.
    """
    return _Pool(names, work).run()


def end(found: Mapping[str, Any], codes: Iterable[int] = ()) -> NoReturn:
    """Exit with the highest of the given exit codes and those of the clusters that failed."""
    raise typer.Exit(max([0, *codes, *(each.exit_code for each in found.values() if isinstance(each, TargetFailure))]))


def print_targets(found: Mapping[str, object]) -> None:
    print_json({"targets": found})


def _signal(process: "BaseProcess", number: int) -> None:
    if process.pid and process.is_alive():
        os.kill(process.pid, number)


def _serve(work: Callable[[str], object], name: str, pipe: "Connection", parents: Sequence["Connection"]) -> None:
    """Do one cluster's work in a child process, and send the result to the parent.

    The child starts a new session, so that it gets Ctrl-C only once, from the parent. A second one would interrupt its
    cleanup.
    """
    for other in parents:
        other.close()  # otherwise `send` would block forever if the parent were killed
    Streams()
    os.setsid()
    try:
        unwind_on_signals()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        answer = work(name)
    except KeyboardInterrupt:
        answer = TargetFailure("interrupted", INTERRUPTED)
    except Exception as error:
        failure = as_lab_error(error)
        answer = TargetFailure(str(failure), failure.exit_code)
    for stop in STOP_SIGNALS:
        signal.signal(stop, signal.SIG_IGN)
    pipe.send(answer)


class _Pool(Generic[T]):
    """Runs a process for each cluster, a few at a time, and forwards stop signals to them."""

    def __init__(self, names: Sequence[str], work: Callable[[str], T]) -> None:
        self._names, self._work = names, work
        self._running: dict[Connection, tuple[str, BaseProcess]] = {}
        self._handlers = {stop: signal.getsignal(stop) for stop in STOP_SIGNALS}
        self._stopping = 0  # the number of the stop signal that was received, if any

    def run(self) -> dict[str, T | TargetFailure]:
        from multiprocessing.connection import wait

        found: dict[str, T | TargetFailure] = {}
        waiting, out = list(reversed(self._names)), console(stderr=True)
        with self._passing_on_signals():
            while self._running or (waiting and not self._stopping):
                while waiting and len(self._running) < AT_ONCE and not self._stopping:
                    self._start(waiting.pop())
                if out.is_terminal:
                    out.file.write(f"{len(found)} of {len(self._names)} targets done ...\r")
                    out.file.flush()
                for pipe in wait(self._running) if self._running else ():
                    found |= self._collect(pipe)
        if out.is_terminal:
            out.file.write("\x1b[K")
        return {
            name: found.get(name, TargetFailure("interrupted before it began", INTERRUPTED)) for name in self._names
        }

    @contextmanager
    def _passing_on_signals(self) -> Iterator[None]:
        for stop, handler in self._handlers.items():
            if handler != signal.SIG_IGN:
                signal.signal(stop, self._stop)
        try:
            yield
        finally:
            for stop, handler in self._handlers.items():
                signal.signal(stop, handler)

    def _stop(self, number: int, _frame: object = None) -> None:
        self._stopping = number
        for _name, process in list(self._running.values()):
            _signal(process, number)

    def _start(self, name: str) -> None:
        from multiprocessing import get_context

        context: Any = get_context(START_METHOD)
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=_serve, args=(self._work, name, theirs, [ours, *self._running]))
        # The child inherits this mask, so a stop signal waits until the child has its own handlers.
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            process.start()
            self._running[ours] = name, process
            if self._stopping:
                _signal(process, self._stopping)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
        theirs.close()

    def _collect(self, pipe: Any) -> dict[str, T | TargetFailure]:
        name, process = self._running[pipe]
        try:
            answer = pipe.recv()
        except (EOFError, OSError):
            answer = TargetFailure(
                f"labctl's process for this cluster was killed. See `labctl status --on {name}`.", LabError.exit_code
            )
        del self._running[pipe]
        pipe.close()
        process.join()
        return {name: answer}
