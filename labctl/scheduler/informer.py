"""The scheduler's event handlers, which update its cache, queue pending pods and requeue unschedulable pods."""

from labctl.common.errors import NotModelled
from labctl.kube.cluster import SPREAD_OWNERS
from labctl.kube.objects.claims import CLAIM, DEVICE_CLASS, SLICE, status_of
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.cache import Cache
from labctl.scheduler.cycle.profiles import Profiles
from labctl.scheduler.framework.interface import Event, PluginError
from labctl.scheduler.queue import events
from labctl.scheduler.queue.blocked_pods import DEVICES, SELECTORS, VOLUMES, BlockedPods
from labctl.scheduler.queue.scheduling_queue import Queue

STORAGE_KINDS = (
    *("PersistentVolumeClaim", "PersistentVolume", "StorageClass"),
    *("CSIDriver", "CSINode", "CSIStorageCapacity", "VolumeAttachment"),
)


class Informer:
    """Receives the cluster's changes and passes them on to the cache, the profiles and the queue."""

    def __init__(self, cache: Cache, profiles: Profiles, queue: Queue) -> None:
        self._cache, self._profiles, self._queue = cache, profiles, queue
        self.blocked = BlockedPods(cache, profiles, queue)
        self._node_events: dict[str, Event] = {}
        self._updated: dict[str, None] = {}  # the unschedulable pods that have themselves been updated
        self._awaiting_claim: dict[str, dict[str, None]] = {}  # the gated pods that name each claim
        self.objects_seen = 0  # counts changes of nodes and of the other objects that plugins read
        self.pods_seen = 0  # counts changes of pods, except status updates and bindings of assumed pods
        self.loosened = 0  # the value of `queue.latest` at the last change that might let an unschedulable pod fit

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.node and self._cache.confirm(new):
            self._queue.bound(new.key)
            return
        was = self._cache.pod_changed(old, new)
        if was is new:
            return
        self.pods_seen += not (was and new and was.template is new.template and was.node == new.node)
        for event in events.of_pod(was, new):
            self.note(event)
        if new and new.node and not (was and was.node):
            self._queue.note_placed(new.template)
        if new and not new.node and self._profiles.responsible_for(new.template):
            self._pending_changed(old, new)
        elif old and not old.node:
            self._queue.remove(old.key)
            if old.key in self._cache.nominator.nodes:
                self._cache.nominate(old, "")

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        self._cache.node_changed(old, new)
        self._profiles.nodes_changed()
        self.blocked.unblock_all()
        self.objects_seen += 1
        self.loosened = self._queue.latest
        if node := new or old:
            self._node_events[node.name] = self._node_events.get(node.name, events.NOTHING) | events.of_node(old, new)

    def object_changed(self, kind: str, key: str, old: Object | None, new: Object | None) -> None:
        """Handle a change of an object other than a pod or a node.

        Updates of a controller are ignored, because plugins read only its selector, which is immutable.
        """
        if kind == CLAIM:
            self._claim_changed(key, old, new)
            return
        if kind in (DEVICE_CLASS, SLICE):
            self.note(Event.DEVICES)
            self.blocked.note_change(DEVICES)
            if kind == DEVICE_CLASS:  # it may back an extended resource
                self._profiles.nodes_changed()
                self.blocked.unblock_all()
        elif kind in STORAGE_KINDS:
            self.note(Event.STORAGE)
            self.blocked.note_change(VOLUMES)
        elif kind == "PodDisruptionBudget":  # it decides which pods are preempted, but not whether any are
            self.loosened = self._queue.latest
        elif kind in ("Namespace", "Service"):
            self.loosened = self._queue.latest
            self.blocked.note_change(SELECTORS)
        elif kind in SPREAD_OWNERS and not (old and new):
            self.blocked.note_change(SELECTORS)
        else:
            return
        self.objects_seen += 1
        self._profiles.objects_changed()

    def _claim_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        """Requeue the pods that wait for this claim, or for the devices that it gave up.

        The pipelines are kept, because DynamicResources reads the claims again in each cycle.
        """
        self.objects_seen += 1
        self.blocked.note_change(DEVICES)
        if old and status_of(old).get("allocation") and not (new and status_of(new).get("allocation")):
            self.note(Event.DEVICES)
        if new and not old:
            namespace, owners = key.partition("/")[0], new["metadata"].get("ownerReferences") or ()
            for waiting in (*self._awaiting_claim.pop(key, ()), *(f"{namespace}/{each['name']}" for each in owners)):
                if waiting in self._queue.gated or waiting in self._queue.unschedulable:
                    self._pending_changed(None, self._cache.pending(waiting))

    def note(self, event: Event) -> None:
        self._queue.note(event)
        self.loosened = self._queue.latest

    def wake(self, now: float) -> None:
        """Requeue the unschedulable pods that were updated, or that a change since the last call might help."""
        if self.blocked.update(now):
            self.loosened = self._queue.latest
        changes = [(node, event) for node, event in self._node_events.items() if event]
        updated, self._node_events, self._updated = self._updated, {}, {}
        for key in filter(self._queue.unschedulable.__contains__, updated):
            self._queue.move(key, now, "PodUpdate")
        for key, failed in list(self._queue.unschedulable.items()) if changes else ():
            if event := next((event for node, event in changes if self._helps(key, failed.plugins, node, event)), None):
                self._queue.move(key, now, event)
        self._queue.wake(now)

    def _helps(self, key: str, refusers: dict[str, Event], node: str, event: Event) -> bool:
        """Whether a node's change should requeue this pod. As in kube-scheduler, an error in the hint counts as yes."""
        pod = self._cache.cluster.pods[key]
        try:
            pipeline = self._profiles.pipeline(pod.template)
            pipeline.set_pod(pod)
            return events.node_may_help(pipeline, refusers, node, event, self._cache.cluster.release)
        except (PluginError, NotModelled):
            return True

    def _pending_changed(self, old: Pod | None, new: Pod) -> None:
        queue, nominated = self._queue, self._cache.nominator.nodes.get(new.key, "")
        node = new.nominated if new.nominated != (old.nominated if old else "") else nominated
        if node != nominated or (node and old and old.template is not new.template):
            self._cache.nominate(new, node)
        if old and not old.node and _same_for_scheduling(old.template, new.template) and not self._annotated(old, new):
            return  # a status update is no reason to retry the pod
        if self._profiles.hold(new.template):
            queue.gate(new.key)
            for name in filter(None, (entry.resource_claim_name for entry in new.template.spec.resource_claims)):
                self._awaiting_claim.setdefault(f"{new.template.namespace}/{name}", {})[new.key] = None
        elif new.key in queue.unschedulable:
            self._updated[new.key] = None
        elif new.key not in queue.active and new.key not in queue.backoff:
            queue.add(new.key, self._profiles.rank(new.template), "PodUpdate" if old else "PodAdd")

    def _annotated(self, old: Pod, new: Pod) -> bool:
        """Whether the pod's annotations changed and its profile has a user's plugin. No built-in plugin reads them."""
        profile = self._profiles.by_name[new.template.spec.scheduler_name]
        return old.annotations != new.annotations and bool(profile.users)

    def enqueue_all(self) -> None:
        """Add all pending pods to the queue, which must be empty.

        Consecutive pods of one template share the PreEnqueue check and the rank of the first.
        """
        queue, last_queued, rank = self._queue, None, None
        for pod in self._cache.cluster.pods.values():
            if pod.node:
                continue
            if pod.template is last_queued and not pod.nominated:
                queue.add(pod.key, rank)
            elif self._profiles.responsible_for(pod.template):
                self._pending_changed(None, pod)
                if pod.key in queue.active:
                    last_queued, rank = pod.template, self._profiles.rank(pod.template)


def _same_for_scheduling(old: Template, new: Template) -> bool:
    return old is new or (old.spec, old.labels, old.terminating) == (new.spec, new.labels, new.terminating)
