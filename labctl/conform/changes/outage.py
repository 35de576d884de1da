"""Makes nodes of a real control plane stop answering, and leaves the rest to the real node-lifecycle controller."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from labctl.cluster.obstacles import UNREACHABLE
from labctl.common.errors import TargetError
from labctl.conform.changes.fakes import try_request
from labctl.conform.changes.mirror import WatchedObjects, path_of
from labctl.conform.changes.pod_counts import is_silent
from labctl.conform.changes.settle import Settler
from labctl.kube.objects.kinds import Object
from labctl.targets import fake_nodes
from labctl.targets.local.control_plane import ControlPlane
from labctl.targets.rest import RestApi

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
# The controller's clocks run faster than usual. Its thresholds for an unhealthy zone are the defaults.
FLAGS = ("--node-monitor-period=500ms", "--node-monitor-grace-period=5s", "--node-eviction-rate=2")
TOLERATION_SECONDS = 3  # in place of the usual 300
TAINTING_SECONDS = 2  # how long a NoExecute taint may take to follow, with half a second more for each node


class Outage:
    """An outage of some nodes. The others renew their Leases for as long as `running` lasts."""

    def __init__(self, plane: ControlPlane, api: RestApi, mirror: WatchedObjects, names: Collection[str]) -> None:
        self._plane, self._api, self._mirror, self._names = plane, api, mirror, names

    @contextmanager
    def running(self, settler: Settler) -> Iterator[None]:
        """Run the node-lifecycle controller during the block, which begins once it has evicted what it will."""
        if not self._names:
            yield
            return
        self._shorten_tolerations()
        done = threading.Event()
        heartbeats = threading.Thread(target=self._renew_leases, args=(done,), daemon=True)
        heartbeats.start()
        try:
            with settler.also_running("--controllers=nodelifecycle", *FLAGS):
                self._await_evictions()
                yield
                if {node["metadata"]["name"] for node in self._mirror.of("Node") if is_silent(node)} - {*self._names}:
                    raise TargetError("a healthy node's heartbeats came too late, probably because the machine is busy")
        finally:
            done.set()
            heartbeats.join()

    def _shorten_tolerations(self) -> None:
        for pod in self._mirror.of("Pod"):
            tolerations = [
                each | {"tolerationSeconds": TOLERATION_SECONDS} if each.get("tolerationSeconds") else each
                for each in pod["spec"].get("tolerations", ())
            ]
            try_request(self._api, "PATCH", path_of(pod), {"spec": {"tolerations": tolerations}})

    def _renew_leases(self, done: threading.Event) -> None:
        alive = [name for node in self._mirror.of("Node") if (name := node["metadata"]["name"]) not in self._names]
        with closing(self._plane.api()) as api:
            for name in alive:
                try_request(api, "POST", LEASES, _lease(name))
            while not done.wait(0.5):
                for name in alive:
                    try_request(api, "PATCH", f"{LEASES}/{name}", _lease(name))

    def _await_evictions(self) -> None:
        def nodes() -> list[Object]:
            return [node for node in self._mirror.of("Node") if node["metadata"]["name"] in self._names]

        def awaited() -> list[Object]:
            names = {node["metadata"]["name"] for node in nodes() if _has_taint(node, "NoExecute")}
            return [pod for pod in self._mirror.of("Pod") if pod["spec"].get("nodeName") in names and _is_due(pod)]

        self._mirror.wait("the taints", lambda: all(is_silent(n) and _has_taint(n, "NoSchedule") for n in nodes()))
        time.sleep(TAINTING_SECONDS + len(self._names) / 2)
        self._mirror.wait("the taints' evictions", lambda: not awaited())


def _lease(node: str) -> Object:
    now = fake_nodes.timestamp(time.time()).replace("Z", ".000000Z")
    return {"metadata": {"name": node}, "spec": {"renewTime": now}}


def _has_taint(node: Object, effect: str) -> bool:
    return any((each["key"], each["effect"]) == (UNREACHABLE, effect) for each in node["spec"].get("taints", ()))


def _is_due(pod: Object) -> bool:
    """Whether a pod has a shortened toleration of an unreachable node, and is not being deleted yet."""
    limits = (each.get("tolerationSeconds") for each in pod["spec"]["tolerations"] if each.get("key") == UNREACHABLE)
    return TOLERATION_SECONDS in limits and "deletionTimestamp" not in pod["metadata"]
