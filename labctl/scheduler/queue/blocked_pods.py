"""Skips the retries of Pending pods that are certain to fail.

kube-scheduler retries most unschedulable pods after every deletion of a pod, and all of them every five minutes. So a
long rollout costs an attempt for each of its steps and each Pending pod. Here, a pod that keeps failing is "blocked":
it leaves the queue until something changes that one of its refusals depends on.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube.objects.pods import Pod, Role, Template
from labctl.kube.objects.selectors import anchors
from labctl.scheduler.cache.cache import Cache
from labctl.scheduler.cache.table import Ints, Mask
from labctl.scheduler.cache.view import View
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.cycle.profiles import Profiles
from labctl.scheduler.cycle.schedule_one import Cycle
from labctl.scheduler.framework.refusals import refused
from labctl.scheduler.plugins import FOR_VOLUMES
from labctl.scheduler.plugins.default_preemption import without_lower_priority
from labctl.scheduler.plugins.node_resources_fit import resource_of
from labctl.scheduler.queue.scheduling_queue import Queue

FAILURES = 5  # finding what blocks a pod costs about one attempt, so it is done only after every so many
FIT = "NodeResourcesFit"
# A topic is something that a filter reads: one of these, or a host port or label of other pods. None means any pod.
VOLUMES, DEVICES, _ANTI_AFFINITY = "volumes", "devices", "anti-affinity"
SELECTORS = "selectors"  # the Namespaces, Services and controllers that decide which pods a rule counts
_NEVER_PREEMPTS = -(2**31)  # no pod has a lower priority


class _Obstacle(NamedTuple):
    """What keeps the pods of one template off every node, even with preemption."""

    topics: set[Hashable]  # what the refusals depend on, other than free resources
    too_full: Mask  # the nodes that refuse the pods only for lack of free resources
    requests: dict[str, int]
    priority: int  # pods below this may be preempted, so their requests count as free


class _WaitingForCapacity:
    """The blocked templates that have the same priority and request the same resources, in any amounts."""

    def __init__(self, priority: int, resources: tuple[str, ...]) -> None:
        self._priority, self._resources = priority, resources
        self._obstacles: dict[Template, _Obstacle] = {}
        self._arrays: tuple[list[Template], Ints, Mask] | None = None

    def add(self, pod: Template, obstacle: _Obstacle) -> None:
        self._obstacles[pod], self._arrays = obstacle, None

    def remove(self, pod: Template) -> None:
        del self._obstacles[pod]
        self._arrays = None

    def fitting(self, nodes: View) -> Iterator[Template]:
        """Yield the templates for which one of these nodes was too full, and is no longer."""
        if not self._obstacles:
            return
        if self._arrays is None:
            obstacles = self._obstacles.values()
            amounts = np.array([list(each.requests.values()) for each in obstacles])
            self._arrays = list(self._obstacles), amounts, np.array([each.too_full for each in obstacles])
        templates, amounts, too_full = self._arrays
        nodes, fits = _after_preemption(nodes, self._priority), too_full[:, nodes.rows]
        for name, wanted in zip(self._resources, amounts.T, strict=True):
            fits &= wanted[:, None] <= nodes.count(resource_of(nodes.table, name).free)
        yield from (templates[line] for line in np.flatnonzero(fits.any(axis=1)).tolist())


class BlockedPods:
    """Takes pods that cannot be placed out of the queue, and returns them when that may have changed."""

    def __init__(self, cache: Cache, profiles: Profiles, queue: Queue) -> None:
        self._cache, self._profiles, self._queue = cache, profiles, queue
        self._candidates: list[str] = []
        self._obstacles: dict[Template, _Obstacle] = {}
        self._keys: dict[Template, list[str]] = defaultdict(list)
        self._by_topic: dict[Hashable, dict[Template, None]] = defaultdict(dict)
        self._by_resources: dict[tuple[int, tuple[str, ...]], _WaitingForCapacity] = {}
        self._unblocked: list[str] = []  # the pods that the next `update` returns to the queue
        self._read = 0  # how many of the node table's pod changes have been read

    def note_failure(self, key: str) -> None:
        if self._queue.unschedulable[key].refusals % FAILURES == 0:
            self._candidates.append(key)

    def note_change(self, topic: Hashable) -> None:
        """Unblock the pods whose refusals depend on this topic."""
        if templates := self._by_topic.get(topic):
            self._unblock(templates)

    def unblock_all(self) -> None:
        self._unblock(self._obstacles)

    def update(self, now: float) -> bool:
        """Apply the changes and failures since the last call, and return whether any pod went back to the queue."""
        if self._obstacles:
            self._follow_pods()
        if not (self._unblocked or self._candidates):
            return False
        unblocked, candidates, self._unblocked, self._candidates = self._unblocked, self._candidates, [], []
        for key in unblocked:
            self._queue.unblock(key, now)
        for key in filter(self._queue.unschedulable.__contains__, candidates):
            self._block(self._cache.pending(key))
        return bool(unblocked)

    def _follow_pods(self) -> None:
        table = self._cache.table()
        changes, self._read = table.changes[self._read :], len(table.changes)
        for template in {each.template: None for each in changes} if self._by_topic else ():
            for topic in _topics_affected_by(template):
                self.note_change(topic)
        if rows := {each.row for each in changes if each.sign < 0}:
            nodes = View(table, np.array(list(rows)))
            for group in self._by_resources.values():
                self._unblock(group.fitting(nodes))

    def _block(self, pod: Pod) -> None:
        if pod.nominated:
            return
        if (template := pod.template) not in self._obstacles:
            try:
                obstacle = _find_obstacle(self._profiles.pipeline(template), pod, self._cache)
            except NotModelled:  # the pod's next attempt reports it
                return
            if obstacle is None:
                return
            self._obstacles[template], self._read = obstacle, len(self._cache.table().changes)
            for topic in obstacle.topics:
                self._by_topic[topic][template] = None
            self._group_of(obstacle).add(template, obstacle)
        self._keys[template].append(pod.key)
        self._queue.block(pod.key)

    def _unblock(self, templates: Iterable[Template]) -> None:
        for template in list(templates):
            obstacle = self._obstacles.pop(template)
            for topic in obstacle.topics:
                del self._by_topic[topic][template]
            self._group_of(obstacle).remove(template)
            self._unblocked += self._keys.pop(template)

    def _group_of(self, obstacle: _Obstacle) -> _WaitingForCapacity:
        if (key := (obstacle.priority, tuple(obstacle.requests))) not in self._by_resources:
            self._by_resources[key] = _WaitingForCapacity(*key)
        return self._by_resources[key]


def _find_obstacle(pipeline: Pipeline, pod: Pod, cache: Cache) -> _Obstacle | None:
    """Return what keeps the pod off every node, or None if it is not certain that another attempt would fail.

    Nominated pods are left out, since they can only add refusals.
    """
    stages, nodes = pipeline.stages, pipeline.everywhere
    if stages.users or FIT not in stages.filters or not nodes.size:
        return None
    preempts = "DefaultPreemption" in stages.post_filters and pod.template.spec.preemption_policy != "Never"
    priority = pod.template.priority if preempts else _NEVER_PREEMPTS
    cycle, emptied = Cycle(pipeline, pod, None, cache.cluster.release), _after_preemption(nodes, priority)
    if refused(excluded := cycle.exclusions(), nodes.size).all():
        as_they_are = once_emptied = excluded
    else:
        as_they_are = excluded + cycle.refusals(nodes)
        once_emptied = as_they_are if emptied is nodes else excluded + cycle.refusals(emptied)
    lacking = refused((each for each in once_emptied if each.plugin == FIT), nodes.size)
    others = {each.plugin for each in as_they_are if each.nodes.any()} - {FIT}
    static = others.intersection(stages.static_filters)
    for plugins in (static, others):  # the fewer plugins it takes, the fewer changes can unblock the pod
        before, after = (
            refused((each for each in found if each.plugin in plugins), nodes.size)
            for found in (as_they_are, once_emptied)
        )
        if ((closed := before & after) | lacking).all():
            topics = {topic for name in plugins - static for topic in _topics_read_by(name, pipeline)}
            return _Obstacle(topics, ~closed, pipeline.plugins[FIT].required, priority)
    return None


def _after_preemption(nodes: View, priority: int) -> View:
    table = nodes.table
    return without_lower_priority(table, nodes.rows, priority) if table.lowest_priority < priority else nodes


def _topics_read_by(plugin: str, pipeline: Pipeline) -> list[Hashable]:
    """Return the topics on which this filter's answer depends, apart from the nodes themselves."""
    pod = pipeline.pod
    if plugin == "InterPodAffinity":
        sought = [label for term in pod.terms if term.role is not Role.PREFERRED for label in anchors(term.selector)]
        return [SELECTORS, *sought, *((_ANTI_AFFINITY, label) for label in (None, *pod.labels.items()))]
    if plugin == "PodTopologySpread":
        return [SELECTORS, *pipeline.plugins[plugin].awaited]
    if plugin == "NodePorts":
        return [port.host_port for port in pod.demand.host_ports]
    if plugin == "DynamicResources":
        return [DEVICES]
    return [VOLUMES] if plugin in FOR_VOLUMES else [None, SELECTORS, VOLUMES, DEVICES]


def _topics_affected_by(pod: Template) -> Iterator[Hashable]:
    """Yield the topics that change when a pod of this template is added to a node or removed from one."""
    yield from (None, *pod.labels.items(), *(port.host_port for port in pod.demand.host_ports))
    for term in pod.terms:
        if term.role is Role.FORBIDDEN:
            yield from ((_ANTI_AFFINITY, label) for label in anchors(term.selector))
    if pod.spec.volumes:
        yield VOLUMES
    if pod.spec.resource_claims or any("/" in name for name in pod.demand.requests):
        yield DEVICES
