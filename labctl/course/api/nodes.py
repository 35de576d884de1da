"""The summary of each node that exercises use to choose nodes and size their pods."""

from typing import NamedTuple

from labctl.kube.objects.kinds import Object
from labctl.kube.versions.releases import Release
from labctl.targets.base import Api

HOSTNAME = "kubernetes.io/hostname"
CONTROL_PLANE_TAINTS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
MIB = 1 << 20


class Node(NamedTuple):
    """A node's labels and capacity. CPU is in millicores and memory in MiB.

    `cpu` and `memory` are the allocatable amounts. `free_cpu` and `free_memory` are what no pod has requested.
    """

    name: str
    labels: dict[str, str]
    usable: bool  # not cordoned, and with no taint but the control plane's
    cpu: int
    memory: int
    free_cpu: int
    free_memory: int

    @property
    def control_plane(self) -> bool:
        return any(role in self.labels for role in CONTROL_PLANE_TAINTS)


def of(api: Api, release: Release) -> list[Node]:
    """Return a summary of every node in the cluster."""
    from labctl.kube.objects.resources import pod_requests

    requests: dict[str, list[dict[str, int]]] = {}
    for pod in api.list("Pod"):
        if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed"):
            requests.setdefault(pod["spec"].get("nodeName", ""), []).append(pod_requests(pod, release))
    return [_describe(node, requests.get(node["metadata"]["name"], [])) for node in api.list("Node")]


def _describe(node: Object, requests: list[dict[str, int]]) -> Node:
    from labctl.kube.objects import quantity

    spec, labels = node.get("spec", {}), node["metadata"].get("labels", {})
    allocatable = node.get("status", {}).get("allocatable", {})
    cpu, memory = quantity.milli(allocatable.get("cpu", "0")), quantity.value(allocatable.get("memory", "0"))
    foreign_taints = [taint for taint in spec.get("taints") or [] if taint["key"] not in CONTROL_PLANE_TAINTS]
    return Node(
        node["metadata"]["name"],
        labels,
        usable=HOSTNAME in labels and not spec.get("unschedulable") and not foreign_taints,
        cpu=cpu,
        memory=memory // MIB,
        free_cpu=cpu - sum(request.get("cpu", 0) for request in requests),
        free_memory=(memory - sum(request.get("memory", 0) for request in requests)) // MIB,
    )
