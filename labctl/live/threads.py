"""Runs the live scheduler on a real API server.

Each watch has a thread, a pool of threads makes the writes, and the scheduling cycles run in the caller's thread.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from queue import Empty, PriorityQueue, SimpleQueue
from threading import Event, Lock, Thread
from typing import cast

from labctl.common.errors import ApiError, TargetError
from labctl.kube.cluster import Gaps
from labctl.kube.config import Config
from labctl.kube.objects.claims import DEVICE_KINDS
from labctl.kube.objects.kinds import Object, key
from labctl.live.election import Term
from labctl.live.mirror import watched
from labctl.live.server import Report, Server
from labctl.live.settings import ServeSettings
from labctl.live.writes import Writes
from labctl.targets.base import Target
from labctl.targets.rest import RestApi
from labctl.targets.watch import LONGEST_PAUSE, Changed, Listed, News, Reach, Reflector

WRITERS = 24  # the number of writer threads
LONGEST_IDLE = 0.2  # the most seconds before a refused binding, a saved plugin file or a stop is noticed
LAST_WRITES = 5  # seconds to wait on exit for the queued writes

_Job = tuple[bool, int, str, Callable[[], None]]


def _start(work: Callable[[], None], failed: Callable[[Exception], None]) -> None:
    """Run `work` in a thread, and pass any exception to `failed`, so that the scheduler never runs on without it."""

    def run() -> None:
        try:
            work()
        except Exception as error:
            failed(error)

    Thread(target=run, daemon=True).start()


class WriterThreads:
    """A pool of threads that make the scheduler's API writes.

    All writes for one pod go to the same thread, which keeps them in order. Events are sent only when that thread has
    no other write. A `qps` above 0 limits the rate.
    """

    def __init__(
        self, report: Callable[[Report], None], failed: Callable[[Exception], None], qps: float = 0, burst: int = 1
    ) -> None:
        self._report, self._qps, self._burst = report, qps, burst
        self._queues: list[PriorityQueue[_Job]] = [PriorityQueue() for _ in range(WRITERS)]
        self._tickets, self._closed = count(), Event()
        self._due, self._lock = {False: 0.0, True: 0.0}, Lock()  # when each rate limiter's bucket is full again
        self._unanswered: set[str] = set()  # pods with an urgent write that was begun and has had no answer
        for queue in self._queues:
            _start(partial(self._work, queue), failed)

    def send(self, pod: str, write: Callable[[], None], *, urgent: bool = True) -> None:
        self._queues[hash(pod) % WRITERS].put((not urgent, next(self._tickets), pod, write))

    def is_idle(self) -> bool:
        return not any(queue.unfinished_tasks for queue in self._queues)

    def has_unanswered(self) -> bool:
        """Whether a write other than an Event may still reach the API server."""
        return bool(self._unanswered)

    def close(self, patience: float = LAST_WRITES) -> None:
        """Stop the threads, after waiting up to `patience` seconds for the queued writes."""
        ends = time.monotonic() + patience
        try:
            while not self.is_idle() and time.monotonic() < ends:
                time.sleep(0.01)
        finally:
            self._closed.set()
            for queue in self._queues:
                queue.put((False, -1, "", lambda: None))

    def _work(self, queue: PriorityQueue[_Job]) -> None:
        while not self._closed.is_set():
            is_event, _, pod, write = queue.get()
            if self._qps > 0:
                self._await_turn(is_event)
            if self._closed.is_set():
                return
            if not is_event:
                self._unanswered.add(pod)
            if self._retry_until_answered(pod, write):
                self._unanswered.discard(pod)
            queue.task_done()

    def _await_turn(self, is_event: bool) -> None:
        """Wait for the rate limiter.

        Events have a separate limit, as kube-scheduler sends them with a second client.
        """
        with self._lock:
            now = time.monotonic()
            due = self._due[is_event] = max(self._due[is_event], now) + 1 / self._qps
        self._closed.wait(max(due - now - self._burst / self._qps, 0))

    def _retry_until_answered(self, pod: str, write: Callable[[], None]) -> bool:
        """Retry a write until the API server answers. Return False if the pool was closed first.

        A write with no answer may have been applied, so its pod stays assumed in the meantime.
        """
        pause = 0.1
        while not self._closed.is_set():
            try:
                write()
            except ApiError as error:
                self._report(Report(time.time(), "warning", pod, f"the API refused a write: {error}"))
            except TargetError:
                self._closed.wait(pause)
                pause = min(pause * 2, LONGEST_PAUSE)
                continue
            return True
        return False


class Watches:
    """Watches the cluster, passes the changes to a Server, and runs that Server's scheduling cycles.

    An API failure is raised if a kind has not been listed yet. After that, it is reported and retried.
    """

    def __init__(
        self, api: RestApi, server: Server, report: Callable[[Report], None], news: SimpleQueue[News | Exception]
    ) -> None:
        self.server, self._report = server, report
        self._news = news
        kinds = watched(server.mirror.cluster.release)
        self._unlisted, self._lost = set(kinds), set[str]()
        self.stop = Event()
        for kind in kinds:
            _start(Reflector(api, kind, news.put, self.stop).run, news.put)

    def synchronise(self) -> None:
        """Wait until every watched kind has been listed once."""
        while self._unlisted:
            self._take(self._news.get())

    def run(self, periodically: Callable[[], None] = lambda: None) -> None:
        """Schedule until `stop` is set. `periodically` is called between steps, several times a second."""
        then = 0.0
        while not self.stop.is_set():
            if time.monotonic() >= then:
                periodically()
                then = time.monotonic() + LONGEST_IDLE / 2
            # While the pod or node watch is down, free capacity is unknown, so nothing is scheduled.
            due = time.time() + LONGEST_IDLE if self._lost & {"Pod", "Node"} else self.server.step(time.time())
            with suppress(Empty):
                self._take(self._news.get(timeout=min(max(due - time.time(), 0), LONGEST_IDLE)))
                for _ in range(self._news.qsize()):
                    self._take(self._news.get())

    def _take(self, news: News | Exception) -> None:
        mirror = self.server.mirror
        match news:
            case Exception():
                raise news
            case Changed(obj, deleted=False):
                mirror.update(obj)
            case Changed(obj):
                mirror.remove(obj["kind"], key(obj))
            case Listed(kind, objects):
                mirror.replace(kind, objects)
                self._unlisted.discard(kind)
            case Reach(kind, None):
                self._lost.discard(kind)
                if not self._lost:
                    self._report(Report(time.time(), "warning", "", "the API server is reachable again"))
            case Reach(kind, ApiError(status=403 | 404)) if kind in DEVICE_KINDS:
                # Only pods that claim devices need these kinds. They are reported as not modelled.
                self._unlisted.discard(kind)
                mirror.cluster.gaps = Gaps(frozenset(DEVICE_KINDS))
            case Reach(kind, TargetError() as error):
                if kind in self._unlisted:
                    raise TargetError(f"cannot list the objects of kind {kind}: {error}")
                if not self._lost:
                    self._report(
                        Report(time.time(), "warning", "", f"lost the API server, and will keep trying: {error}")
                    )
                self._lost.add(kind)


@contextmanager
def serving(
    target: Target,
    config: Config,
    settings: ServeSettings,
    report: Callable[[Report], None],
    *,
    accepts: Callable[[Object], bool] = lambda pod: True,
    seed: int = 0,
    term: Term | None = None,
) -> Iterator[Watches]:
    """List the cluster, and yield a scheduler that is ready to `run`. On exit, send the writes that are still queued.

    With a `term` of leadership, no write is sent once that term is over.
    """
    news: SimpleQueue[News | Exception] = SimpleQueue()
    api = cast(RestApi, target.api)
    writers = WriterThreads(report, news.put, *settings.limits(config))
    writes = Writes(api.guarded(term.check) if term else api)
    server = Server(config, target.release, writes, writers, report, accepts=accepts, seed=seed)
    watches = Watches(api, server, report, news)
    try:
        if term:
            term.unanswered_writes = True  # This stays true if a second Ctrl-C interrupts the clean-up.
        watches.synchronise()
        yield watches
    finally:
        watches.stop.set()
        try:
            server.stop()
        finally:
            writers.close(0 if term and term.is_over() else LAST_WRITES)
        if term:
            term.unanswered_writes = writers.has_unanswered()
