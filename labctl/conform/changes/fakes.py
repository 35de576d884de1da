"""Fakes for what a bare control plane lacks: kubelets, a storage driver and `kubectl drain`."""

import time
from collections.abc import Iterable
from contextlib import suppress
from random import Random

from labctl.common.errors import ApiError
from labctl.conform.changes.cases import Action, Pace
from labctl.conform.changes.generate import ATTACHED_BY_CONTROLLER, PROVISIONER, only_on
from labctl.conform.changes.mirror import WatchedObjects, path_of
from labctl.conform.changes.pod_counts import evictable, is_active, is_silent, is_unstarted, owner_of
from labctl.conform.generate.choices import ZONE, make, present
from labctl.kube.objects.kinds import Object
from labctl.targets import fake_nodes
from labctl.targets.rest import RestApi

SELECTED_NODE = "volume.kubernetes.io/selected-node"
WANTED_PROVISIONER = "volume.kubernetes.io/storage-provisioner"


def try_request(api: RestApi, method: str, path: str, body: Object | None = None) -> None:
    """Send a request, and ignore Not Found and Conflict.

    The watched copy of an object may be out of date, and the caller will look at it again.
    """
    try:
        api.request(method, path, body)
    except ApiError as error:
        if error.status not in (404, 409):
            raise


class ApiKubelet:
    """A fake kubelet that starts and ends pods through the API.

    Grace periods pass on a virtual clock, `now`, which jumps ahead once the cluster has nothing else to do.
    """

    def __init__(
        self, api: RestApi, mirror: WatchedObjects, pace: Pace, random: Random, long_ago: bool = False
    ) -> None:
        self._api = api
        self._mirror = mirror
        self._random = random
        self._due: dict[str, float] = {}
        self._long_ago = long_ago
        self.pace = pace
        self.now = 0.0

    def start_pods(self) -> bool:
        """Start bound pods, end those that the pace allows to end early, and return whether there were any."""
        orphans = [pod for pod in self._mirror.of("Pod") if self._ends_at_once(pod)]
        self._random.shuffle(orphans)
        self._end(orphans)  # as the pod garbage collector or a kubelet would
        waiting = [pod for pod in self._reachable() if is_unstarted(pod) and is_active(pod) and self._has_volumes(pod)]
        if self.pace is Pace.ERRATIC and (choices := waiting + self._terminating()):
            chosen = self._random.choice(choices)
            self._start([chosen]) if chosen in waiting else self._end([chosen])
            return True
        ending = self._terminating() if self.pace is Pace.HASTY else []
        self._start(waiting)
        self._end(ending)
        return bool(orphans or waiting or ending)

    def next_end(self) -> float | None:
        """Return the virtual time at which the first grace period ends, or None if no pod is terminating."""
        return min((self._due_of(pod) for pod in self._terminating()), default=None)

    def end_pods(self, at: float) -> None:
        due = [pod for pod in self._terminating() if self._due_of(pod) <= at]
        self.now = max(self.now, at)
        self._random.shuffle(due)
        self._end(due)

    def act(self, action: Action, pods: list[Object]) -> None:
        """Have a workload's running pods finish, or one of them crash or hang."""
        running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        phase = {Action.FINISH: "Succeeded", Action.CRASH: "Running", Action.HANG: "Pending"}[action]
        for pod in running if action is Action.FINISH else self._random.sample(running, min(len(running), 1)):
            unready = fake_nodes.with_conditions(pod, {"type": "Ready", "status": "False"})
            self._api.request("PATCH", f"{path_of(pod)}/status", {"status": {"phase": phase, "conditions": unready}})

    def _reachable(self) -> list[Object]:
        """Return the pods that are not on an unreachable node."""
        silent = {node["metadata"]["name"] for node in self._mirror.of("Node") if is_silent(node)}
        return [pod for pod in self._mirror.of("Pod") if pod["spec"].get("nodeName") not in silent]

    def _has_volumes(self, pod: Object) -> bool:
        """Whether the attach-detach controller has reported all the pod's volumes as attached to its node."""
        node = self._mirror.named("Node", pod["spec"]["nodeName"])
        return node is not None and _to_attach(self._mirror, pod) <= _attached(node)

    def _ends_at_once(self, pod: Object) -> bool:
        """Whether the pod's node is deleted, or the pod was deleted with no grace period and has no final phase yet.

        A Job's finalizer keeps a pod of the second kind until its phase is Failed.
        """
        if is_over(pod):
            return pod["status"]["phase"] not in ("Failed", "Succeeded")
        return "nodeName" in pod["spec"] and not self._mirror.named("Node", pod["spec"]["nodeName"])

    def _terminating(self) -> list[Object]:
        return [pod for pod in self._reachable() if pod["metadata"].get("deletionGracePeriodSeconds")]

    def _due_of(self, pod: Object) -> float:
        return self._due.setdefault(pod["metadata"]["uid"], self.now + pod["metadata"]["deletionGracePeriodSeconds"])

    def _start(self, pods: Iterable[Object]) -> None:
        for pod in pods:
            # Preemption compares start times, which are rarely equal in a cluster that has run for a while.
            age = self._random.randrange(80_000, 90_000) if self._long_ago else 0
            same = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            # The attach-detach controller leaves a terminating pod its volumes only while a container runs.
            status = fake_nodes.started(pod, time.time() - age) | fake_nodes.container_statuses(pod, time.time() - age)
            body = {"metadata": same, "status": status}
            try_request(self._api, "PATCH", f"{path_of(pod)}/status", body)

    def _end(self, pods: Iterable[Object]) -> None:
        for pod in pods:
            # The Job controller may wait for the pod's final phase, and read why it failed.
            if owner_of(pod).get("kind") == "Job" and pod["status"]["phase"] != "Succeeded":
                lost = "nodeName" in pod["spec"] and not self._mirror.named("Node", pod["spec"]["nodeName"])
                cause = [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}] if lost else []
                status = {"phase": "Failed", "conditions": fake_nodes.with_conditions(pod, *cause)}
                try_request(self._api, "PATCH", f"{path_of(pod)}/status", {"status": status})
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            try_request(self._api, "DELETE", path_of(pod), options)


def is_over(pod: Object) -> bool:
    """Whether the pod is deleted, and remains only because of a finalizer."""
    return bool(pod["metadata"].get("deletionGracePeriodSeconds") == 0)


def provision(api: RestApi, mirror: WatchedObjects) -> bool:
    """Create a volume for each claim that asks, delete released volumes, and return whether there were any.

    A volume is tied to the selected node's zone, or to no zone under Immediate binding.
    """
    acted = False
    for claim in mirror.of("PersistentVolumeClaim"):
        metadata = claim["metadata"]
        notes, name = metadata.get("annotations", {}), f"pvc-{metadata['uid']}"
        if notes.get(WANTED_PROVISIONER) != PROVISIONER or mirror.named("PersistentVolume", name):
            continue
        if claim["spec"].get("volumeName") or "deletionTimestamp" in metadata:
            continue
        node = mirror.named("Node", notes.get(SELECTED_NODE, ""))
        spec = present(
            capacity=claim["spec"]["resources"]["requests"],
            accessModes=claim["spec"]["accessModes"],
            storageClassName=claim["spec"]["storageClassName"],
            persistentVolumeReclaimPolicy="Delete",
            csi={"driver": PROVISIONER, "volumeHandle": name},
            claimRef={field: metadata[field] for field in ("namespace", "name", "uid")},
            nodeAffinity=node and only_on(ZONE, node["metadata"]["labels"][ZONE]),
        )
        annotations = {"pv.kubernetes.io/provisioned-by": PROVISIONER}
        volume = make("PersistentVolume", name, metadata={"annotations": annotations}, spec=spec)
        try_request(api, "POST", "/api/v1/persistentvolumes", volume)
        acted = True
    for volume in mirror.of("PersistentVolume"):
        released = volume["status"].get("phase") == "Released" and "deletionTimestamp" not in volume["metadata"]
        if released and "csi" in volume["spec"]:
            try_request(api, "DELETE", path_of(volume))
            acted = True
    return acted


def attach(api: RestApi, mirror: WatchedObjects) -> bool:
    """Carry out each new VolumeAttachment, as a CSI driver does, and return whether there were any."""
    new = [each for each in mirror.of("VolumeAttachment") if not each["status"]["attached"]]
    for each in new:
        try_request(api, "PATCH", f"{path_of(each)}/status", {"status": {"attached": True}})
    return bool(new)


def attachments_behind(mirror: WatchedObjects) -> bool:
    """Whether a volume is attached where no pod needs it, or nowhere although one does, or is not yet reported."""
    pods = [pod for pod in mirror.of("Pod") if pod["status"]["phase"] == "Running" or is_active(pod)]
    if any(not mirror.named("Node", pod["spec"]["nodeName"]) for pod in pods if "nodeName" in pod["spec"]):
        return False  # a deleted node keeps its volumes until the fake kubelet has removed its pods
    needed = {(pod["spec"]["nodeName"], volume) for pod in pods for volume in _to_attach(mirror, pod)}
    attached = {(node["metadata"]["name"], volume) for node in mirror.of("Node") for volume in _attached(node)}
    all_served = {volume for _, volume in needed} <= {volume for _, volume in attached}
    return not (all_served and attached <= needed and len(attached) == len(mirror.of("VolumeAttachment")))


def _attached(node: Object) -> set[str]:
    return {each["name"].rpartition("^")[2] for each in node["status"].get("volumesAttached") or ()}


def _to_attach(mirror: WatchedObjects, pod: Object) -> set[str]:
    """Return the handles of the volumes that the attach-detach controller must attach to a pod's node."""
    node = mirror.named("Node", pod["spec"].get("nodeName", ""))
    if node is None or ATTACHED_BY_CONTROLLER not in node["metadata"].get("annotations", {}):
        return set()
    names = (
        each.get("persistentVolumeClaim", {}).get("claimName", f"{pod['metadata']['name']}-{each['name']}")
        for each in pod["spec"].get("volumes", ())
    )
    claims = filter(None, (mirror.named("PersistentVolumeClaim", name) for name in names))
    volumes = filter(None, (mirror.named("PersistentVolume", each["spec"].get("volumeName", "")) for each in claims))
    return {each["spec"]["csi"]["volumeHandle"] for each in volumes if "csi" in each["spec"]}


class KubectlDrain:
    """A fake `kubectl drain --ignore-daemonsets --force`. It lists the pods once, and retries each eviction."""

    def __init__(self, api: RestApi, mirror: WatchedObjects, drained: Iterable[Object], random: Random) -> None:
        self._api = api
        names = []
        for node in drained:
            cordoned = {"unschedulable": True}
            taints = fake_nodes.cordon_taints(node | {"spec": node["spec"] | cordoned}, time.time())
            api.request("PATCH", path_of(node), {"spec": cordoned | present(taints=taints)})
            names.append(node["metadata"]["name"])
        self._mirror = mirror
        self.left = [pod for pod in mirror.of("Pod") if evictable(pod, names)]
        random.shuffle(self.left)  # kubectl asks for them all at once

    def evict(self) -> bool:
        """Try to evict each remaining pod, and return whether any has gone."""
        asked, self.left = self.left, []
        for pod in asked:
            latest = self._mirror.named("Pod", pod["metadata"]["name"])
            if latest and latest["metadata"]["uid"] == pod["metadata"]["uid"] and not self._evicted(pod):
                self.left.append(pod)
        return len(self.left) < len(asked)

    def _evicted(self, pod: Object) -> bool:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
        with suppress(ApiError):  # a budget's refusal
            try_request(self._api, "POST", f"{path_of(pod)}/eviction", eviction)
            return True
        return False
