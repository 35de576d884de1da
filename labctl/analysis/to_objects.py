"""The model's pods and nodes as objects again, so that a question can be put about a changed or a further one."""

import msgspec

from labctl.cluster.controllers.daemon_set import node_of
from labctl.cluster.drain import is_workload
from labctl.kube.cluster import Cluster
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import HOSTNAME

# Taints that say what state a node is in, and not what it is for.
STATE_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/agent-not-ready",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
)


def pod_object(pod: Pod) -> Object:
    """As far as scheduling reads it, and without a node."""
    template = pod.template
    metadata = {"name": pod.key.partition("/")[2], "namespace": template.namespace, "labels": dict(template.labels)}
    if template.owner:
        metadata["ownerReferences"] = [plain(template.owner)]
    if pod.annotations:
        metadata["annotations"] = msgspec.json.decode(pod.annotations)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": plain(template.spec)}


def node_object(node: Node) -> Object:
    room = {name: f"{amount}m" if name == "cpu" else str(amount) for name, amount in node.allocatable.items()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": dict(node.labels), "annotations": dict(node.annotations)},
        "spec": {"taints": plain(node.taints), "unschedulable": node.unschedulable},
        "status": {"capacity": room, "allocatable": room},
    }


def node_like(cluster: Cluster, model: str, number: int = 1) -> list[Object]:
    """A new and healthy node of the model's kind, and then its CSINode, if the model has one."""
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
    return made


def daemons_of(cluster: Cluster, node: str) -> list[Pod]:
    """The DaemonSet and static pods, of which a further such node would get its own. Some may be pending."""
    pods = (pod for pod in cluster.pods.values() if pod.node in (node, "") and not pod.template.terminating)
    return [pod for pod in pods if not is_workload(pod) and node_of(pod) == node]


def _label(value: str) -> str:
    """A node's name can be longer than a label's value."""
    return value if len(value) <= 63 else value[-63:].lstrip("-._")
