"""The nodes that `capacity --spare` never offers, even if their pods would fit elsewhere."""

from collections.abc import Iterator

import msgspec

from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base
from labctl.cluster.drain import is_workload
from labctl.cluster.obstacles import claims_of
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod

_CONTROL_PLANE_ROLES = {
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")
}
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
# The annotations with which users keep the Cluster Autoscaler and Karpenter from removing a node or a pod.
_KEEP = {
    _SAFE_TO_EVICT: "false",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
    "karpenter.sh/do-not-disrupt": "true",
}


def protected_nodes(store: Store, config: Config) -> dict[str, str]:
    """Return the nodes that must stay whatever a drain would show, each with the first reason."""
    schedulers = {profile.scheduler_name for profile in config.profiles}
    found = {name: why for name, node in store.cluster.nodes.items() if (why := _of_node(node))}
    for pod in store.cluster.pods.values():
        if pod.node and pod.node not in found and (why := _of_pod(store, pod, schedulers)):
            found[pod.node] = f"its pod {pod.key} {why}"
    return dict(_with_local_volumes(store.cluster)) | found


def _of_node(node: Node) -> str | None:
    if not _CONTROL_PLANE_ROLES.isdisjoint([*node.labels, *(taint.key for taint in node.taints)]):
        return "it is a control-plane node"
    return (kept := _keep_annotation(node.annotations)) and f"it {kept}"


def _of_pod(store: Store, pod: Pod, schedulers: set[str]) -> str | None:
    template = pod.template
    if not is_workload(pod):
        is_control_plane = template.labels.get("component") in ("kube-apiserver", "etcd")
        return "is part of the control plane" if is_control_plane else None
    if template.terminating:
        return None
    if not template.owner:
        return "has no controller to replace it"
    if (owner := store.owners.of_pod(template).ref).kind not in CONTROLLERS:
        return f"is not modelled: labctl cannot tell whether its owner, a {owner.kind}, replaces it"
    if template.not_modelled:
        return f"is not modelled: {template.not_modelled}"
    if template.spec.scheduler_name not in schedulers:
        return f'is not modelled: it is for the scheduler "{template.spec.scheduler_name}"'
    controller = store.cluster.objects[owner.kind].get(owner.key)
    annotations = (controller and base.template_in(controller).get("metadata", {}).get("annotations")) or {}
    annotations = annotations | msgspec.json.decode(pod.annotations or b"{}")
    if template.local_volumes and annotations.get(_SAFE_TO_EVICT) != "true":
        return "would lose the data in its {} volume {}".format(*template.local_volumes[0])
    return _keep_annotation(annotations)


def _keep_annotation(annotations: Object) -> str | None:
    found = (f"has the annotation {name}={value}" for name, value in _KEEP.items() if annotations.get(name) == value)
    return next(found, None)


def _with_local_volumes(cluster: Cluster) -> Iterator[tuple[str, str]]:
    """Yield each node that holds the data of a claim, whether or not a pod uses the claim now."""
    by_label: dict[tuple[str, str], list[str]] = {}
    for node in cluster.nodes.values():
        for label in (*node.labels.items(), ("metadata.name", node.name)):
            by_label.setdefault(label, []).append(node.name)
    unpinned = {}
    for name, volume in cluster.objects["PersistentVolume"].items():
        spec = volume.get("spec") or {}
        if not (claim := spec.get("claimRef")):
            continue
        why = f"it holds the data of the PersistentVolume {name}"
        terms = ((spec.get("nodeAffinity") or {}).get("required") or {}).get("nodeSelectorTerms") or ()
        if not terms and spec.get("hostPath"):
            unpinned[f"{claim.get('namespace')}/{claim.get('name')}"] = why
        rules = (
            rule for term in terms for field in ("matchExpressions", "matchFields") for rule in term.get(field) or ()
        )
        for rule in (rule for rule in rules if rule.get("operator") == "In"):
            nodes = [node for value in rule.get("values") or () for node in by_label.get((rule["key"], value), ())]
            # A network disk names a zone, which may have only one node.
            if len(nodes) == 1 and not rule["key"].endswith(("zone", "region")):
                yield nodes[0], why
    for pod in cluster.pods.values() if unpinned else ():
        yield from ((pod.node, unpinned[claim]) for claim in claims_of(pod.template) if claim in unpinned)
