"""The scheduler: it keeps its own copy of a cluster, hears of changes to it, and runs cycles for the pending pods."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from random import Random
from typing import Any

from msgspec.structs import replace

from labctl.errors import InputError, NotModelled
from labctl.kube import kinds
from labctl.kube.cluster import Cluster, bears_on_scheduling
from labctl.kube.config import Config
from labctl.kube.controllers import CONTROLLERS
from labctl.kube.kinds import Object
from labctl.kube.pods import Pod, Template
from labctl.kube.releases import Release
from labctl.scheduler import events
from labctl.scheduler.cycle import Cycle, Verdict
from labctl.scheduler.explanation import explain
from labctl.scheduler.framework import Event, Remedy
from labctl.scheduler.plan import Plan
from labctl.scheduler.profiles import Profile
from labctl.scheduler.queue import Queue
from labctl.scheduler.results import Attempt, Explanation
from labctl.scheduler.state import State

__all__ = ["Attempt", "Explanation", "Scheduler"]

_NOT_STORAGE = (
    "Namespace",
    "Service",
    "PodDisruptionBudget",
    "PriorityClass",
    "RuntimeClass",
    "LimitRange",
    *CONTROLLERS,
)
_REPORT_EVERY = 256


class Scheduler:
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
        self._profiles = {each.scheduler_name: Profile(each, config, plugins or {}) for each in config.profiles}
        self._rank = next(iter(self._profiles.values())).queue_sort  # all profiles share one queue
        self._state = State(self.cluster, self._profiles)
        self._queue = Queue()
        self._random = Random(seed)
        self._start = 0  # where the next search begins
        self._node_events: dict[str, Event] = {}
        self._refused: dict[Template, Verdict] = {}  # good until anything changes
        self._holds: dict[Template, str | None] = {}
        for pod in self.cluster.pods.values():
            self._enqueue(pod)

    def pending(self) -> list[str]:
        """The keys of all pods without a node, in queue order."""
        waiting = [pod for pod in self.cluster.pods.values() if not pod.node]
        return [pod.key for pod in sorted(waiting, key=lambda pod: self._rank(pod.template))]

    def held(self) -> dict[str, str]:
        """The pending pods that get no cycle, each with the reason."""
        return {
            key: why for key, pod in self.cluster.pods.items() if not pod.node and (why := self._hold(pod.template))
        }

    def unmodelled(self) -> dict[str, str]:
        """The pending pods for which `explain` and `run` would raise NotModelled, each with the cause."""
        causes: dict[Template, str | None] = {}
        waiting = [pod for pod in self.cluster.pods.values() if not pod.node and not self._hold(pod.template)]
        for template in {pod.template: None for pod in waiting}:
            try:
                self._state.plans().of(template)
            except NotModelled as error:
                causes[template] = error.cause
        return {pod.key: cause for pod in waiting if (cause := causes.get(pod.template))}

    def explain(self, key: str) -> Explanation:
        """Judge a pending pod against every node, and change nothing."""
        pod = self._pending(key)
        if why := self._hold(pod.template):
            return Explanation(message=why)
        return explain(self._cycle(self._plan(pod), pod), self._state.table().names)

    def place(self, key: str, node: str) -> None:
        """Bind a pending pod, whatever the plugins would say."""
        pod = self._pending(key)
        if node not in self.cluster.nodes:
            raise InputError(f"there is no node {node} to place {key} on")
        self._queue.discard(key)
        if not self._hold(pod.template):
            with suppress(NotModelled):
                return self._bind(self._plan(pod), pod, node)
        return self._replace(pod, replace(pod, node=node))

    def run(self, advance: Callable[[int], None] | None = None) -> list[Attempt]:
        """Run cycles until every pending pod is refused or held. `advance` hears how many more pods had a first turn.

        Victims go at once, and their preemptor is tried again next. So a pod can have several attempts.
        """
        self._wake_for_nodes()
        attempts: list[Attempt] = []
        while True:
            self._queue.wake()
            waiting = Counter(id(self.cluster.pods[key].template.spec) for key in self._queue.active())
            if not waiting:
                return attempts
            self._drain(waiting, attempts, advance if not attempts else None)

    def update(self, obj: Object) -> None:
        """An object was created or changed."""
        if not bears_on_scheduling(obj):
            return
        key = kinds.key(obj)
        if obj["kind"] == "Pod":
            self._pod_changed(key, self.cluster.pod_from(obj))
            return
        old = self.cluster.nodes.get(key)
        self.cluster.put(obj)
        self._object_changed(obj["kind"], key, old)

    def remove(self, obj: Object) -> None:
        if not bears_on_scheduling(obj):
            return
        key = kinds.key(obj)
        if obj["kind"] == "Pod":
            self._pod_changed(key, None)
            return
        old = self.cluster.nodes.get(key)
        self.cluster.drop(obj["kind"], key)
        self._object_changed(obj["kind"], key, old)

    def _drain(self, waiting: Counter[int], attempts: list[Attempt], advance: Callable[[int], None] | None) -> None:
        unreported = 0
        while (key := self._queue.pop()) is not None:
            pod = self.cluster.pods[key]
            attempt = self._attempt(pod)
            attempts.append(attempt)
            if attempt.nominated:
                continue
            spec = id(pod.template.spec)
            waiting[spec] -= 1
            if not waiting[spec]:
                self._state.plans().forget(pod.template)
            unreported += 1
            if advance and unreported == _REPORT_EVERY:
                advance(unreported)
                unreported = 0
        if advance:
            advance(unreported)

    def _attempt(self, pod: Pod) -> Attempt:
        plan = self._plan(pod)
        names = plan.everywhere.table.names
        verdict = self._refused.get(pod.template) if self._refused else None
        if verdict is None or self._state.nominated:
            cycle = self._cycle(plan, pod)
            rows, evaluated, local_points = cycle.search(self._start)
            if names:
                self._start = (self._start + evaluated) % len(names)
            if len(rows):
                best = cycle.best(rows, local_points)
                node = names[best.item(int(self._random.random() * len(best)))]
                self._bind(plan, pod, node)
                return Attempt(pod.key, node, None, evaluated, len(rows), plan.profile.name)
            verdict = cycle.verdict(self._random)
            if not self._state.nominated:
                self._refused[pod.template] = verdict
        self._fail(plan, pod, verdict)
        remedy = verdict.remedy
        return Attempt(
            pod.key, None, verdict.message, len(names), 0, plan.profile.name, remedy.node or None, remedy.victims
        )

    def _bind(self, plan: Plan, pod: Pod, node: str) -> None:
        for reserve in plan.reserves:
            reserve(pod.template, node)
        self._state.replace(pod, plan.profile.bind(pod, node))
        self._queue.note(Event.POD_ADDED)
        if pod.nominated and pod.nominated != node:
            self._queue.note(Event.POD_DELETED)
        self._refused.clear()

    def _fail(self, plan: Plan, pod: Pod, verdict: Verdict) -> None:
        remedy, rank = verdict.remedy, self._rank(pod.template)
        if remedy.node:
            self._make_room(pod, remedy)
        if remedy.node is not None and remedy.node != pod.nominated:
            self._replace(pod, replace(pod, nominated=remedy.node))
        if remedy.node and remedy.victims:
            self._queue.push(pod.key, rank, ahead=True)
        else:
            listening = {name: getattr(plan.plugins[name], "events", events.ANYTHING) for name in verdict.plugins}
            self._queue.park(pod.key, rank, listening)

    def _make_room(self, preemptor: Pod, remedy: Remedy) -> None:
        for key in remedy.victims:
            self.cluster.disrupt(self.cluster.pods[key])
            self._replace(self.cluster.pods[key], None)
        for other in list(self._state.nominated.values()):
            if other.nominated == remedy.node and other.template.priority < preemptor.template.priority:
                self._replace(other, replace(other, nominated=""))

    def _replace(self, old: Pod | None, new: Pod | None) -> None:
        self._state.replace(old, new)
        self._refused.clear()
        for event in events.of_pod(old, new):
            self._queue.note(event)

    def _pod_changed(self, key: str, new: Pod | None) -> None:
        old = self.cluster.pods.get(key)
        if old == new:
            return
        self._replace(old, new)
        if old and new and not old.node and not new.node and _alike(old.template, new.template):
            return
        self._queue.discard(key)
        if new:
            self._enqueue(new)

    def _object_changed(self, kind: str, key: str, old_node: Any) -> None:
        self._refused.clear()
        if kind != "Node":
            self._state.objects_changed()
            if kind not in _NOT_STORAGE:
                self._queue.note(Event.STORAGE)
        elif old_node != (new_node := self.cluster.nodes.get(key)):
            self._state.nodes_changed()
            self._node_events[key] = self._node_events.get(key, events.NOTHING) | events.of_node(old_node, new_node)

    def _wake_for_nodes(self) -> None:
        changes = [(node, event) for node, event in self._node_events.items() if event]
        self._node_events = {}
        for key, parked in list(self._queue.parked.items()) if changes else ():
            plan = self._plan(self.cluster.pods[key])
            if any(events.node_may_help(plan, parked.plugins, *change, self._release) for change in changes):
                self._queue.push(key, parked.rank)

    def _enqueue(self, pod: Pod) -> None:
        if not pod.node and not self._hold(pod.template):
            self._queue.push(pod.key, self._rank(pod.template))

    def _hold(self, pod: Template) -> str | None:
        if pod not in self._holds:
            if (profile := self._profiles.get(pod.spec.scheduler_name)) is None:
                self._holds[pod] = (
                    f'no profile has the schedulerName "{pod.spec.scheduler_name}", so the pod is ignored'
                )
            else:
                self._holds[pod] = "the pod is being deleted" if pod.terminating else profile.holds_back(pod)
        return self._holds[pod]

    def _pending(self, key: str) -> Pod:
        pod = self.cluster.pods.get(key)
        if pod is None or pod.node:
            raise InputError(f"{key} is not a pending pod")
        return pod

    def _plan(self, pod: Pod) -> Plan:
        try:
            return self._state.plans().of(pod.template)
        except NotModelled as error:
            raise NotModelled(f"pod {pod.key}: {error.cause}") from None

    def _cycle(self, plan: Plan, pod: Pod) -> Cycle:
        return Cycle(plan, pod, self._state.nominees(pod) if self._state.nominated else {}, self._release)


def _alike(old: Template, new: Template) -> bool:
    return (old.spec, old.labels, old.terminating) == (new.spec, new.labels, new.terminating)
