"""Converts the simulator's pods and nodes back to Kubernetes objects, so that they can be edited or copied."""

import msgspec

from labctl.cluster.controllers.daemon_set import node_of
from labctl.cluster.drain import is_workload
from labctl.kube.cluster import Cluster
from labctl.kube.objects.claims import SLICE
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import HOSTNAME

# The prefixes of taints that report a node's temporary state, such as not-ready, and do not reserve it for some pods.
STATE_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/agent-not-ready",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
)


def pod_object(pod: Pod) -> Object:
    """Return the pod as a Kubernetes object with only the fields that affect scheduling, and without its node."""
    template = pod.template
    metadata = {"name": pod.key.partition("/")[2], "namespace": template.namespace, "labels": dict(template.labels)}
    if template.owner:
        metadata["ownerReferences"] = [plain(template.owner)]
    if pod.annotations:
        metadata["annotations"] = msgspec.json.decode(pod.annotations)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": plain(template.spec)}


def node_object(node: Node) -> Object:
    allocatable = {name: f"{amount}m" if name == "cpu" else str(amount) for name, amount in node.allocatable.items()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": dict(node.labels), "annotations": dict(node.annotations)},
        "spec": {"taints": plain(node.taints), "unschedulable": node.unschedulable},
        "status": {"capacity": allocatable, "allocatable": allocatable},
    }


def node_like(cluster: Cluster, model: str, number: int = 1) -> list[Object]:
    """Return a new, healthy copy of the node named `model`, followed by copies of its CSINode and ResourceSlices."""
    name = f"{model}-new-{number}"
    while name in cluster.nodes:
        name += "x"
    node = node_object(cluster.nodes[model])
    labels = {
        key: name if key == HOSTNAME or value == model else value for key, value in node["metadata"]["labels"].items()
    }
    taints = [taint for taint in node["spec"]["taints"] if not taint["key"].startswith(STATE_TAINTS)]
    metadata = node["metadata"] | {"name": name, "labels": {key: _label(value) for key, value in labels.items()}}
    made = [node | {"metadata": metadata, "spec": {"taints": taints}}]
    if csi_node := cluster.objects["CSINode"].get(model):
        made.append(csi_node | {"metadata": {"name": name, "annotations": csi_node["metadata"].get("annotations", {})}})
    return made + _slices_like(cluster, model, name)


def _slices_like(cluster: Cluster, model: str, name: str) -> list[Object]:
    """Return copies, for the node `name`, of the slices that belong to the node `model`, in pools of their own."""
    copies = []
    for key, obj in cluster.objects[SLICE].items():
        if (spec := obj.get("spec") or {}).get("nodeName") == model:
            pool = spec.get("pool") or {}
            spec = spec | {"nodeName": name, "pool": pool | {"name": f"{name}/{pool.get('name')}"}}
            copies.append(obj | {"metadata": {"name": f"{name}-{key}"}, "spec": spec})
    return copies


def daemons_of(cluster: Cluster, node: str) -> list[Pod]:
    """Return a node's DaemonSet pods and static pods, pending ones included. A copy of the node would get them too."""
    pods = (pod for pod in cluster.pods.values() if pod.node in (node, "") and not pod.template.terminating)
    return [pod for pod in pods if not is_workload(pod) and node_of(pod) == node]


def _label(value: str) -> str:
    """Shorten a value to the 63 characters that a label allows. A node's name can be longer."""
    return value if len(value) <= 63 else value[-63:].lstrip("-._")
