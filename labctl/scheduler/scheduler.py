"""The scheduler: it keeps its own copy of a cluster, hears of changes to it, and runs cycles for the pending pods."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from random import Random

from msgspec.structs import replace

from labctl.errors import InputError, NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.versions.releases import Release
from labctl.scheduler.cache.cache import Cache
from labctl.scheduler.cycle.causes import causes
from labctl.scheduler.cycle.explanation import explain
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.cycle.schedule_one import Cycle, FitError
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.framework.interface import Event, PostFilterResult
from labctl.scheduler.informer import Informer
from labctl.scheduler.queue.scheduling_queue import Queue
from labctl.scheduler.results import Attempt, Explanation

__all__ = ["Attempt", "Explanation", "Scheduler"]


class Scheduler:
    """`plugins` adds a user's own classes by name, or replaces the default ones."""

    def __init__(
        self,
        cluster: Cluster,
        config: Config,
        release: Release,
        *,
        seed: int = 0,
        plugins: Mapping[str, type] | None = None,
    ) -> None:
        self.cluster = cluster.copy()
        self._release = release
        profiles = {each.scheduler_name: Profile(each, config, plugins or {}) for each in config.profiles}
        self._cache, self._queue = Cache(self.cluster, profiles), Queue()
        self._informer = Informer(self._cache, self._queue)
        self._random = Random(seed)
        self._start = 0  # where the next search begins

    def pending(self) -> list[str]:
        """The keys of all pods without a node, in queue order."""
        return [pod.key for pod in sorted(self._unbound(), key=lambda pod: self._cache.rank(pod.template))]

    def held(self) -> dict[str, str]:
        """The pending pods that get no cycle, each with the reason."""
        return {pod.key: why for pod in self._unbound() if (why := self._cache.hold(pod.template))}

    def unmodelled(self) -> dict[str, str]:
        """The pending pods for which `explain` and `run` would raise NotModelled, each with the cause."""
        causes: dict[Template, str] = {}
        for template in {pod.template: None for pod in self._unbound() if not self._cache.hold(pod.template)}:
            try:
                self._cache.pipelines().of(template)
            except NotModelled as error:
                causes[template] = error.cause
        return {pod.key: causes[pod.template] for pod in self._unbound() if pod.template in causes}

    def explain(self, key: str) -> Explanation:
        """Judge a pending pod against every node, and change nothing."""
        pod = self._pending(key)
        if why := self._cache.hold(pod.template):
            return Explanation(message=why)
        return explain(self._cycle(self._cache.pipeline(pod), pod), self._cache.table().names)

    def causes(self, key: str) -> dict[str, list[Cause]]:
        """By node, the objects behind each refusal of a pending pod that is not held."""
        pod = self._pending(key)
        return causes(self._cache.pipeline(pod), pod, self._cache.nominated.values())

    def place(self, key: str, node: str) -> None:
        """Bind a pending pod, whatever the plugins would say."""
        pod = self._pending(key)
        if node not in self.cluster.nodes:
            raise InputError(f"there is no node {node} to place {key} on")
        self._queue.discard(key)
        if not self._cache.hold(pod.template):
            with suppress(NotModelled):
                return self._bind(self._cache.pipeline(pod), pod, node)
        return self._informer.replace(pod, replace(pod, node=node))

    def run(self, advance: Callable[[int], None] | None = None) -> list[Attempt]:
        """Run cycles until every pending pod is refused or held. `advance` hears of each pod's first turn.

        Victims go at once, and their preemptor is tried again next. So a pod can have several attempts.
        """
        attempts: list[Attempt] = []
        self._informer.wake()
        while waiting := Counter(id(self.cluster.pods[key].template.spec) for key in self._queue.active()):
            attempts += self._drain(waiting, None if attempts else advance)
            self._informer.wake()
        return attempts

    def update(self, obj: Object) -> None:
        """An object was created or changed."""
        self._informer.changed(obj, deleted=False)

    def remove(self, obj: Object) -> None:
        self._informer.changed(obj, deleted=True)

    def _drain(self, waiting: Counter[int], advance: Callable[[int], None] | None) -> Iterator[Attempt]:
        """`waiting` counts the active pods of each spec, so that what is remembered for it goes with the last."""
        while (key := self._queue.pop()) is not None:
            pod = self.cluster.pods[key]
            attempt = self._attempt(self._cache.pipeline(pod), pod)
            yield attempt
            if attempt.victims:
                continue
            spec = id(pod.template.spec)
            waiting[spec] = left = waiting[spec] - 1
            if not left:
                self._cache.pipelines().forget(pod.template)
            if advance:
                advance(1)

    def _attempt(self, pipeline: Pipeline, pod: Pod) -> Attempt:
        cache, names = self._cache, pipeline.everywhere.table.names
        fit_error = None if cache.nominated else cache.refused.get(pod.template)
        if fit_error is None:
            cycle = self._cycle(pipeline, pod)
            rows, evaluated, local_points = cycle.search(self._start)
            self._start = (self._start + evaluated) % (len(names) or 1)
            if len(rows):
                best = cycle.best(rows, local_points)
                node = names[best.item(int(self._random.random() * len(best)))]
                self._bind(pipeline, pod, node)
                return Attempt(pod.key, node, None, evaluated, len(rows), pipeline.profile.name)
            fit_error = cache.refused[pod.template] = cycle.fit_error(self._random)
        self._fail(pipeline, pod, fit_error)
        message, _, result = fit_error
        return Attempt(
            pod.key, None, message, len(names), 0, pipeline.profile.name, result.node or None, result.victims
        )

    def _bind(self, pipeline: Pipeline, pod: Pod, node: str) -> None:
        pipeline.reserve(pod, node)
        self._cache.replace(pod, pipeline.profile.bind(pod, node))
        self._queue.note_placed(pod.template)
        if pod.nominated and pod.nominated != node:
            self._queue.note(Event.POD_DELETED)

    def _fail(self, pipeline: Pipeline, pod: Pod, fit_error: FitError) -> None:
        result, rank = fit_error.result, self._cache.rank(pod.template)
        if result.node:
            self._make_room(pod, result)
        if result.node is not None and result.node != pod.nominated:
            self._informer.replace(pod, replace(pod, nominated=result.node))
        if result.victims:
            self._queue.push(pod.key, rank, ahead=True)
        else:
            self._queue.add_unschedulable(pod.key, rank, {name: pipeline.plugins[name] for name in fit_error.plugins})

    def _make_room(self, preemptor: Pod, result: PostFilterResult) -> None:
        for victim in [self.cluster.pods[key] for key in result.victims]:
            self.cluster.disrupt(victim)
            self._informer.replace(victim, None)
        for other in list(self._cache.nominated.values()):
            if other.nominated == result.node and other.template.priority < preemptor.template.priority:
                self._informer.replace(other, replace(other, nominated=""))

    def _cycle(self, pipeline: Pipeline, pod: Pod) -> Cycle:
        return Cycle(pipeline, pod, self._cache.nominees(pod) if self._cache.nominated else {}, self._release)

    def _unbound(self) -> Iterator[Pod]:
        return (pod for pod in self.cluster.pods.values() if not pod.node)

    def _pending(self, key: str) -> Pod:
        pod = self.cluster.pods.get(key)
        if pod is None or pod.node:
            raise InputError(f"{key} is not a pending pod")
        return pod
