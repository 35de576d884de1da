"""Takes in changes to the cluster: it keeps the state true, queues pending pods, and wakes the refused ones."""

from labctl.kube.cluster import POLICY_KINDS, bears_on_scheduling
from labctl.kube.objects import kinds
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.cache import Cache
from labctl.scheduler.framework.interface import Event
from labctl.scheduler.queue import events
from labctl.scheduler.queue.scheduling_queue import Queue

_NOT_STORAGE = ("Namespace", "Service", "PodDisruptionBudget", *POLICY_KINDS, *CONTROLLERS)


class Informer:
    def __init__(self, cache: Cache, queue: Queue) -> None:
        self._cache, self._cluster, self._queue = cache, cache.cluster, queue
        self._node_events: dict[str, Event] = {}
        for pod in self._cluster.pods.values():
            self._enqueue(pod)

    def changed(self, obj: Object, *, deleted: bool) -> None:
        if not bears_on_scheduling(obj):
            return
        kind, key = obj["kind"], kinds.key(obj)
        if kind == "Pod":
            self._pod_changed(key, None if deleted else self._cluster.pod_from(obj))
            return
        old_node = self._cluster.nodes.get(key)
        if deleted:
            self._cluster.drop(kind, key)
        else:
            self._cluster.put(obj)
        if kind != "Node":
            self._cache.objects_changed()
            if kind not in _NOT_STORAGE:
                self._queue.note(Event.STORAGE)
        elif old_node != (new_node := self._cluster.nodes.get(key)):
            self._cache.nodes_changed()
            self._node_events[key] = self._node_events.get(key, events.NOTHING) | events.of_node(old_node, new_node)

    def replace(self, old: Pod | None, new: Pod | None) -> None:
        self._cache.replace(old, new)
        for event in events.of_pod(old, new):
            self._queue.note(event)
        if new and new.node and not (old and old.node):
            self._queue.note_placed(new.template)

    def wake(self) -> None:
        """Activate the refused pods that something has happened for."""
        changes = [(node, event) for node, event in self._node_events.items() if event]
        self._node_events = {}
        for key, unschedulable in list(self._queue.unschedulable.items()) if changes else ():
            pipeline = self._cache.pipeline(self._cluster.pods[key])
            if any(
                events.node_may_help(pipeline, unschedulable.plugins, *change, self._cluster.release)
                for change in changes
            ):
                self._queue.push(key, unschedulable.rank)
        self._queue.wake()

    def _pod_changed(self, key: str, new: Pod | None) -> None:
        old = self._cluster.pods.get(key)
        if old == new:
            return
        self.replace(old, new)
        if old and new and not old.node and not new.node and _alike(old.template, new.template):
            return  # only its status changed, which is no reason to try it again
        self._queue.discard(key)
        if new:
            self._enqueue(new)

    def _enqueue(self, pod: Pod) -> None:
        if not pod.node and not self._cache.hold(pod.template):
            self._queue.push(pod.key, self._cache.rank(pod.template))


def _alike(old: Template, new: Template) -> bool:
    return (old.spec, old.labels, old.terminating) == (new.spec, new.labels, new.terminating)
