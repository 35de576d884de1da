"""The local cluster's API client, which also does the work of the kubelets that its fake nodes lack.

The background fake kubelet does the same work as pods change. This client does it before each read of pods, so that
labctl need not wait.
"""

import builtins
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache

from labctl.common.errors import ApiError, TargetError
from labctl.kube.objects.kinds import Object
from labctl.targets import fake_nodes
from labctl.targets.rest import RealClock, RestApi


class FakeKubeletApi(RestApi):
    """An API client that starts bound pods, finishes deleting terminating pods, and taints cordoned nodes."""

    def create(self, obj: Object) -> Object:
        return self.follow_cordon(super().create(obj))

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        if kind == "Pod":
            self.sync_pods()
        return super().get(kind, name, namespace)

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        if kind == "Pod":
            self.sync_pods()
        return super().list(kind, namespace, labels)

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        return self.follow_cordon(super().patch(kind, name, namespace, patch, status=status))

    def sync_pods(self) -> None:
        """Mark every bound pod as running, and finish deleting every terminating pod."""
        node_named = cache(self._node_named)
        for pod in super().list("Pod"):
            self.sync_pod(pod, node_named)

    def sync_pod(self, pod: Object, node_named: Callable[[str], Object | None] | None = None) -> None:
        """Mark a bound pod as running if its node exists, or finish deleting a pod if its node is reachable."""
        node_named = node_named or self._node_named
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        with suppress(ApiError):  # The pod has changed since it was read. The next sync handles it.
            if metadata.get("deletionGracePeriodSeconds"):
                if seconds_to_terminate(pod) or fake_nodes.is_unreachable(node_named(pod["spec"]["nodeName"]) or {}):
                    return
                self.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
            elif fake_nodes.awaits_kubelet(pod) and node_named(pod["spec"]["nodeName"]):
                same = {"resourceVersion": metadata["resourceVersion"]}
                now = time.time()
                status = fake_nodes.started(pod, now) | fake_nodes.container_statuses(pod, now)
                self.request("PATCH", f"{path}/status", {"metadata": same, "status": status})

    def follow_cordon(self, obj: Object) -> Object:
        """Add or remove a node's unschedulable taint to match its cordon. Return `obj` unchanged."""
        if obj["kind"] == "Node" and (taints := fake_nodes.cordon_taints(obj, time.time())) is not None:
            same = {"resourceVersion": obj["metadata"]["resourceVersion"]}
            with suppress(ApiError):  # The node has changed since it was read. The next sync handles it.
                super().patch("Node", obj["metadata"]["name"], None, {"metadata": same, "spec": {"taints": taints}})
        return obj

    def _node_named(self, name: str) -> Object | None:
        return self.get("Node", name)


def seconds_to_terminate(pod: Object) -> float:
    """Return how many more seconds a deleted pod takes to terminate. Only a pod with a preStop hook takes any."""
    if not any("preStop" in each.get("lifecycle", {}) for each in pod["spec"]["containers"]):
        return 0
    deadline = pod["metadata"].get("deletionTimestamp")
    return max(datetime.fromisoformat(deadline).timestamp() - time.time(), 0) if deadline else 0


class FakeKubeletClock(RealClock):
    """A real clock that does the kubelets' work before each sleep."""

    def __init__(self, api: FakeKubeletApi) -> None:
        self._api = api

    def sleep(self, seconds: float) -> None:
        with suppress(TargetError):  # The caller may be waiting for the API server itself to start.
            self._api.sync_pods()
        super().sleep(seconds)
