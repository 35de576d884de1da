"""A server on a real API: a thread for each watch, a few that write, and the caller's own for the cycles."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from queue import Empty, PriorityQueue, SimpleQueue
from threading import Event, Lock, Thread
from typing import cast

from labctl.common.errors import ApiError, TargetError
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Object, key
from labctl.live.election import Term
from labctl.live.mirror import WATCHED
from labctl.live.server import Report, Server
from labctl.live.settings import ServeSettings
from labctl.live.writes import Writes
from labctl.targets.base import Target
from labctl.targets.rest import RestApi
from labctl.targets.watch import LONGEST_PAUSE, Changed, Listed, News, Reach, Reflector

LANES = 24  # writes under way at once
LONGEST_IDLE = 0.2  # seconds; as long as a refused binding, a saved file or a stop can go unnoticed
LAST_WRITES = 5  # seconds that a stop waits for what has been decided to be written

_Job = tuple[bool, int, str, Callable[[], None]]


def _start(work: Callable[[], None], failed: Callable[[Exception], None]) -> None:
    """A thread that died unheard would leave the scheduler deciding on stale news, or never binding."""

    def run() -> None:
        try:
            work()
        except Exception as error:
            failed(error)

    Thread(target=run, daemon=True).start()


class WriterThreads:
    """Threads that write. A pod keeps to one lane, and Events wait for all else. With `qps`, the rest keep to it."""

    def __init__(
        self, tell: Callable[[Report], None], failed: Callable[[Exception], None], qps: float = 0, burst: int = 1
    ) -> None:
        self._tell, self._qps, self._burst = tell, qps, burst
        self._queues: list[PriorityQueue[_Job]] = [PriorityQueue() for _ in range(LANES)]
        self._tickets, self._closed = count(), Event()
        self._due, self._lock = {False: 0.0, True: 0.0}, Lock()  # when each of the two token buckets is full again
        self._unanswered: set[str] = set()  # pods with an urgent write that was begun and has had no answer
        for queue in self._queues:
            _start(partial(self._work, queue), failed)

    def send(self, pod: str, write: Callable[[], None], *, urgent: bool = True) -> None:
        self._queues[hash(pod) % LANES].put((not urgent, next(self._tickets), pod, write))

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
            if self._insist(pod, write):
                self._unanswered.discard(pod)
            queue.task_done()

    def _await_turn(self, is_event: bool) -> None:
        """Events have a limit of their own, as kube-scheduler sends them through a second client."""
        with self._lock:
            now = time.monotonic()
            due = self._due[is_event] = max(self._due[is_event], now) + 1 / self._qps
        self._closed.wait(max(due - now - self._burst / self._qps, 0))

    def _insist(self, pod: str, write: Callable[[], None]) -> bool:
        """A write that got no answer may have been made. So its pod stays assumed, and it is sent until one comes."""
        pause = 0.1
        while not self._closed.is_set():
            try:
                write()
            except ApiError as error:
                self._tell(Report(time.time(), "warning", pod, f"the API refused a write: {error}"))
            except TargetError:
                self._closed.wait(pause)
                pause = min(pause * 2, LONGEST_PAUSE)
                continue
            return True
        return False


class Watches:
    """Feeds a server. Until each kind has been listed once, a failure is raised. After that it is only told."""

    def __init__(
        self, api: RestApi, server: Server, tell: Callable[[Report], None], news: SimpleQueue[News | Exception]
    ) -> None:
        self.server, self._tell = server, tell
        self._news = news
        self._unlisted, self._lost = set(WATCHED), set[str]()
        self.stop = Event()
        for kind in WATCHED:
            _start(Reflector(api, kind, news.put, self.stop).run, news.put)

    def synchronise(self) -> None:
        while self._unlisted:
            self._take(self._news.get())

    def run(self, now_and_then: Callable[[], None] = lambda: None) -> None:
        """Until `stop` is set."""
        then = 0.0
        while not self.stop.is_set():
            if time.monotonic() >= then:
                now_and_then()
                then = time.monotonic() + LONGEST_IDLE / 2
            # Without the pods or the nodes, it would promise room that may be gone.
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
                    self._tell(Report(time.time(), "warning", "", "the API answers again"))
            case Reach(kind, TargetError() as error):
                if kind in self._unlisted:
                    raise TargetError(f"cannot list the objects of kind {kind}: {error}")
                if not self._lost:
                    self._tell(Report(time.time(), "warning", "", f"lost the API, and trying again: {error}"))
                self._lost.add(kind)


@contextmanager
def serving(
    target: Target,
    config: Config,
    settings: ServeSettings,
    tell: Callable[[Report], None],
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
    writers = WriterThreads(tell, news.put, *settings.limits(config))
    writes = Writes(api.guarded(term.check) if term else api)
    server = Server(config, target.release, writes, writers, tell, accepts=accepts, seed=seed)
    watches = Watches(api, server, tell, news)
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
