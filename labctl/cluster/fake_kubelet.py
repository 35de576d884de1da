"""A fake kubelet for every node of the simulated cluster."""

from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from labctl.cluster.api.store import Store
from labctl.cluster.latency import POD_REMOVAL, POD_START, SHUTDOWN
from labctl.cluster.obstacles import claims_of, is_unreachable
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"  # makes the pod garbage collector remove the node's pods


class FakeKubelet:
    """Starts the pods that are bound, and removes deleted pods once they have ended, if their node is reachable.

    With `meets_obstacles`, a pod stays in phase Pending for as long as `store.obstacles` has a reason.
    """

    def __init__(self, store: Store, *, meets_obstacles: bool) -> None:
        self._meets_obstacles = meets_obstacles
        self._store, self._clock, draw = store, store.clock, store.clock.latencies.draw
        self._start_time, self._shutdown_time, self._removal_time = draw(POD_START), draw(SHUTDOWN), draw(POD_REMOVAL)
        self.stranded: dict[str, list[str]] = {}  # by unreachable node, the pods that would have gone by now
        self._due: dict[float, list[Pod]] = {}  # the starting pods, by the time at which they are Ready
        self._blocked: dict[str, dict[str, None]] = defaultdict(dict)  # pods that cannot start, by node and by claim
        store.on_bound.append(self._start_pod)
        store.on_pod.append(self._pod_changed)
        store.cluster.on_pod.append(self._track_blocked)
        store.cluster.on_node.append(self._node_changed)

    def start(self) -> None:
        """Begin to shut down the pods that were terminating before the run began, and watch those that cannot start."""
        for pod in list(self._store.cluster.pods.values()):
            if pod.template.terminating:
                self._pod_changed(None, pod)
            elif pod.unstarted and self._is_blocked(pod):
                self._block(pod)

    def _start_pod(self, pod: Pod) -> None:
        """Keep a newly bound pod in `store.starting`, and among its controller's unready pods, until it has started.

        The pod itself is Ready from its binding, which saves a write for each pod.
        """
        if pod.template.terminating:
            return
        if (due := self._clock.now + self._start_time) not in self._due:
            self._due[due] = []
            self._clock.after(self._start_time, partial(self._started, due), "")
        self._due[due].append(pod)
        self._store.starting[pod.key] = pod
        if pod.template.owner:
            self._store.owners.of_pod(pod.template).unready[pod.key] = pod

    def _started(self, due: float, _: str) -> None:
        store, owners = self._store, dict[Ref, None]()
        for pod in self._due.pop(due):
            if store.starting.get(pod.key) is not pod:
                continue
            del store.starting[pod.key]
            if self._is_blocked(pod):
                self._block(pod)
                continue
            if pod.template.owner:
                owned = store.owners.of_pod(pod.template)
                owners[owned.ref] = None
                owned.unready.pop(pod.key, None)
                if owned.changed is not None:
                    owned.changed[pod.key] = pod
            for handler in store.on_started:
                handler(pod)
        for ref in owners:
            store.enqueue(ref)

    def _is_blocked(self, pod: Pod) -> bool:
        return self._meets_obstacles and self._store.obstacles.to_starting(pod) is not None

    def _block(self, pod: Pod) -> None:
        self._store.cluster.set_pod(pod, replace(pod, ready=False, unstarted=True))

    def _retry_blocked(self, cause: str) -> None:
        """Start the pods that were waiting for this node or claim, if nothing is in their way any more."""
        cluster = self._store.cluster
        for key in list(self._blocked[cause]):
            pod = cluster.pods.get(key)
            if not (pod and pod.unstarted and pod.node in cluster.nodes) or pod.template.terminating:
                del self._blocked[cause][key]
            elif not self._is_blocked(pod):
                del self._blocked[cause][key]
                cluster.set_pod(pod, replace(pod, ready=True, unstarted=False))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.template.terminating and not (old and old.template.terminating):
            exits_in = min(new.template.spec.termination_grace_period_seconds, self._shutdown_time)
            self._clock.after(exits_in + self._removal_time * self._store.random.random(), self._end, new.key)

    def _track_blocked(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.unstarted and self._is_blocked(new):
            for cause in (new.node, *claims_of(new.template)):
                self._blocked[cause][new.key] = None
        for claim in claims_of(old.template) if old and old.node and self._blocked else ():
            if self._blocked.get(claim):
                self._clock.soon(self._retry_blocked, claim)

    def _end(self, key: str) -> None:
        if (pod := self._store.cluster.pods.get(key)) and pod.template.terminating:
            node = self._store.cluster.nodes.get(pod.node)
            if node and is_unreachable(node) and all(each.key != OUT_OF_SERVICE for each in node.taints):
                self.stranded.setdefault(pod.node, []).append(key)
            else:
                self._store.remove_pod(pod)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        for key in self.stranded.pop(old.name, ()) if old else ():
            self._clock.soon(self._end, key)
        if new and self._blocked.get(new.name):
            self._clock.soon(self._retry_blocked, new.name)
