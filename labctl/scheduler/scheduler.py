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
from labctl.scheduler.cache.cache import State
from labctl.scheduler.cycle.explanation import explain
from labctl.scheduler.cycle.pipeline import Plan
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.cycle.schedule_one import Cycle, Verdict
from labctl.scheduler.framework.interface import Event, Remedy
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
        self._state, self._queue = State(self.cluster, profiles), Queue()
        self._informer = Informer(self._state, self._queue)
        self._random = Random(seed)
        self._start = 0  # where the next search begins

    def pending(self) -> list[str]:
        """The keys of all pods without a node, in queue order."""
        return [pod.key for pod in sorted(self._unbound(), key=lambda pod: self._state.rank(pod.template))]

    def held(self) -> dict[str, str]:
        """The pending pods that get no cycle, each with the reason."""
        return {pod.key: why for pod in self._unbound() if (why := self._state.hold(pod.template))}

    def unmodelled(self) -> dict[str, str]:
        """The pending pods for which `explain` and `run` would raise NotModelled, each with the cause."""
        causes: dict[Template, str] = {}
        for template in {pod.template: None for pod in self._unbound() if not self._state.hold(pod.template)}:
            try:
                self._state.plans().of(template)
            except NotModelled as error:
                causes[template] = error.cause
        return {pod.key: causes[pod.template] for pod in self._unbound() if pod.template in causes}

    def explain(self, key: str) -> Explanation:
        """Judge a pending pod against every node, and change nothing."""
        pod = self._pending(key)
        if why := self._state.hold(pod.template):
            return Explanation(message=why)
        return explain(self._cycle(self._state.plan(pod), pod), self._state.table().names)

    def place(self, key: str, node: str) -> None:
        """Bind a pending pod, whatever the plugins would say."""
        pod = self._pending(key)
        if node not in self.cluster.nodes:
            raise InputError(f"there is no node {node} to place {key} on")
        self._queue.discard(key)
        if not self._state.hold(pod.template):
            with suppress(NotModelled):
                return self._bind(self._state.plan(pod), pod, node)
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
            attempt = self._attempt(self._state.plan(pod), pod)
            yield attempt
            if attempt.victims:
                continue
            spec = id(pod.template.spec)
            waiting[spec] = left = waiting[spec] - 1
            if not left:
                self._state.plans().forget(pod.template)
            if advance:
                advance(1)

    def _attempt(self, plan: Plan, pod: Pod) -> Attempt:
        state, names = self._state, plan.everywhere.table.names
        verdict = None if state.nominated else state.refused.get(pod.template)
        if verdict is None:
            cycle = self._cycle(plan, pod)
            rows, evaluated, local_points = cycle.search(self._start)
            self._start = (self._start + evaluated) % (len(names) or 1)
            if len(rows):
                best = cycle.best(rows, local_points)
                node = names[best.item(int(self._random.random() * len(best)))]
                self._bind(plan, pod, node)
                return Attempt(pod.key, node, None, evaluated, len(rows), plan.profile.name)
            verdict = state.refused[pod.template] = cycle.verdict(self._random)
        self._fail(plan, pod, verdict)
        message, _, remedy = verdict
        return Attempt(pod.key, None, message, len(names), 0, plan.profile.name, remedy.node or None, remedy.victims)

    def _bind(self, plan: Plan, pod: Pod, node: str) -> None:
        for reserve in plan.reserves:
            reserve(pod.template, node)
        self._state.replace(pod, plan.profile.bind(pod, node))
        self._queue.note_placed(pod.template)
        if pod.nominated and pod.nominated != node:
            self._queue.note(Event.POD_DELETED)

    def _fail(self, plan: Plan, pod: Pod, verdict: Verdict) -> None:
        remedy, rank = verdict.remedy, self._state.rank(pod.template)
        if remedy.node:
            self._make_room(pod, remedy)
        if remedy.node is not None and remedy.node != pod.nominated:
            self._informer.replace(pod, replace(pod, nominated=remedy.node))
        if remedy.victims:
            self._queue.push(pod.key, rank, ahead=True)
        else:
            self._queue.park(pod.key, rank, {name: plan.plugins[name] for name in verdict.plugins})

    def _make_room(self, preemptor: Pod, remedy: Remedy) -> None:
        for victim in [self.cluster.pods[key] for key in remedy.victims]:
            self.cluster.disrupt(victim)
            self._informer.replace(victim, None)
        for other in list(self._state.nominated.values()):
            if other.nominated == remedy.node and other.template.priority < preemptor.template.priority:
                self._informer.replace(other, replace(other, nominated=""))

    def _cycle(self, plan: Plan, pod: Pod) -> Cycle:
        return Cycle(plan, pod, self._state.nominees(pod) if self._state.nominated else {}, self._release)

    def _unbound(self) -> Iterator[Pod]:
        return (pod for pod in self.cluster.pods.values() if not pod.node)

    def _pending(self, key: str) -> Pod:
        pod = self.cluster.pods.get(key)
        if pod is None or pod.node:
            raise InputError(f"{key} is not a pending pod")
        return pod
