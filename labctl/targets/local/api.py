"""The real API, and what the nodes' kubelets would do to it.

The resident kubelet does that as pods change. labctl does it too whenever it looks at pods, so as not to wait.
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


class TendingApi(RestApi):
    def create(self, obj: Object) -> Object:
        return self.follow_cordon(super().create(obj))

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        if kind == "Pod":
            self.tend()
        return super().get(kind, name, namespace)

    def list(
        self, kind: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> builtins.list[Object]:
        if kind == "Pod":
            self.tend()
        return super().list(kind, namespace, labels)

    def patch(self, kind: str, name: str, namespace: str | None, patch: Object, *, status: bool = False) -> Object:
        return self.follow_cordon(super().patch(kind, name, namespace, patch, status=status))

    def tend(self) -> None:
        """Bound pods start to run, and deleted ones go."""
        exists = cache(self._exists)
        for pod in super().list("Pod"):
            self.tend_pod(pod, exists)

    def tend_pod(self, pod: Object, exists: Callable[[str], bool] | None = None) -> None:
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        with suppress(ApiError):  # it has changed meanwhile, and the next look will see to it
            if metadata.get("deletionGracePeriodSeconds"):
                if lingers(pod):
                    return
                self.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
            elif fake_nodes.awaits_kubelet(pod) and (exists or self._exists)(pod["spec"]["nodeName"]):
                same = {"resourceVersion": metadata["resourceVersion"]}
                now = time.time()
                status = fake_nodes.started(pod, now) | fake_nodes.container_statuses(pod, now)
                self.request("PATCH", f"{path}/status", {"metadata": same, "status": status})

    def follow_cordon(self, obj: Object) -> Object:
        if obj["kind"] == "Node" and (taints := fake_nodes.cordon_taints(obj, time.time())) is not None:
            same = {"resourceVersion": obj["metadata"]["resourceVersion"]}
            with suppress(ApiError):  # likewise
                super().patch("Node", obj["metadata"]["name"], None, {"metadata": same, "spec": {"taints": taints}})
        return obj

    def _exists(self, node: str) -> bool:
        return self.get("Node", node) is not None


def lingers(pod: Object) -> float:
    """The seconds left to a deleted pod. As with the pause image, only a preStop hook keeps one from ending at once."""
    if not any("preStop" in each.get("lifecycle", {}) for each in pod["spec"]["containers"]):
        return 0
    deadline = pod["metadata"].get("deletionTimestamp")
    return max(datetime.fromisoformat(deadline).timestamp() - time.time(), 0) if deadline else 0


class TendingClock(RealClock):
    def __init__(self, api: TendingApi) -> None:
        self._api = api

    def sleep(self, seconds: float) -> None:
        with suppress(TargetError):  # one may be waiting for the API itself
            self._api.tend()
        super().sleep(seconds)
