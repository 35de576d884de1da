"""Why a pod that has a node cannot run there: the node is unreachable, has another OS, or cannot attach a volume."""

import math
from collections import defaultdict
from functools import cached_property

from labctl.kube.cluster import Cluster
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.storage import Claim, Driver, Volume, pod_volumes

UNREACHABLE = "node.kubernetes.io/unreachable"
OS_LABEL = "kubernetes.io/os"
_ATTACHED_IN_TREE = (
    *("awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk"),
    *("fc", "iscsi", "photonPersistentDisk", "rbd", "vsphereVolume"),
)


def is_unreachable(node: Node | None) -> bool:
    return node is not None and any(taint.key == UNREACHABLE for taint in node.taints)


def claims_of(pod: Template) -> list[str]:
    """Return the keys of the claims that a pod names. No other pod can use the claim of an ephemeral volume."""
    sources = (each.persistent_volume_claim for each in pod_volumes(pod.spec.volumes)) if pod.spec.volumes else ()
    return [f"{pod.namespace}/{source.claim_name}" for source in sources if source]


class Obstacles:
    """Finds what keeps a bound pod from running. The answers follow from the cluster's present state alone."""

    def __init__(self, cluster: Cluster, now: float) -> None:
        self._cluster = cluster
        self._began = now

    def all(self) -> dict[str, str]:
        """Return, by key, why each bound pod that is not being deleted does not run."""
        suspects = (pod for pod in self._cluster.pods.values() if pod.unstarted or not pod.ready)
        return {pod.key: why for pod in suspects if not pod.template.terminating and (why := self.of(pod))}

    def of(self, pod: Pod) -> str | None:
        """Return why a bound pod does not run, or None if it runs or fails for a reason of its own."""
        if pod.unstarted:
            return self.to_starting(pod)
        lost_contact = not pod.ready and is_unreachable(self._cluster.nodes.get(pod.node))
        return "the node is unreachable" if lost_contact else None

    def to_starting(self, pod: Pod) -> str | None:
        """Return why the kubelet cannot start a pod, or None if it can."""
        if (node := self._cluster.nodes.get(pod.node)) is None:
            return None
        if node.taints and is_unreachable(node):
            return "the node is unreachable"
        return wrong_os(pod.template, node) or (self.attached_elsewhere(pod) if pod.template.spec.volumes else None)

    def attached_elsewhere(self, pod: Pod) -> str | None:
        """Return a message if one of the pod's volumes can be attached to only one node, and another node has it."""
        for claim in claims_of(pod.template):
            users = self._users[claim].values()
            if all(each.node == pod.node for each in users) or not (volume := self._exclusive_volume(claim)):
                continue
            if len({each.node for each in users if each.ready and each.started < self._began}) > 1:
                continue  # the dump shows that the volume works on several nodes
            holder = min(users, key=lambda each: (each.unstarted, each.started if each.started < math.inf else 0))
            if holder.node != pod.node:
                return (
                    f'Multi-Attach error for volume "{volume}": the claim {claim.partition("/")[2]} is ReadWriteOnce, '
                    f"and {holder.key.partition('/')[2]} uses it on {holder.node}"
                )
        return None

    def _exclusive_volume(self, key: str) -> str | None:
        """Return the name of a claim's volume, if the attach-detach controller attaches it to one node at a time."""
        claim = self._cluster.get("PersistentVolumeClaim", key, Claim)
        volume = self._cluster.get("PersistentVolume", claim.spec.volume_name, Volume) if claim else None
        if volume is None or volume.spec.access_modes & {"ReadWriteMany", "ReadOnlyMany"}:
            return None
        name = volume.metadata.name
        if csi := volume.spec.csi:
            driver = self._cluster.get("CSIDriver", csi.driver, Driver)
            # A name with a slash, such as rancher.io/local-path, belongs to a provisioner that is not a CSI driver.
            attaches = driver.spec.attach_required if driver else "/" not in csi.driver
        else:
            attaches = any(map(self._cluster.objects["PersistentVolume"][name]["spec"].get, _ATTACHED_IN_TREE))
        return name if attaches else None

    @cached_property
    def _users(self) -> dict[str, dict[str, Pod]]:
        """The bound pods that need each claim's volume attached, in the order of their arrival."""
        found: dict[str, dict[str, Pod]] = defaultdict(dict)

        def changed(old: Pod | None, new: Pod | None) -> None:
            if (pod := new or old) and pod.template.spec.volumes:
                for claim in claims_of(pod.template):
                    if new and new.node and not (new.unstarted and new.template.terminating):
                        found[claim][pod.key] = new
                    else:
                        found[claim].pop(pod.key, None)

        for pod in self._cluster.pods.values():
            changed(None, pod)
        self._cluster.on_pod.append(changed)
        return found


def wrong_os(pod: Template, node: Node) -> str | None:
    """Return the kubelet's refusal of a pod for another operating system. The scheduler does not read `spec.os`."""
    if (has := node.labels.get(OS_LABEL)) is None:
        return None
    if pod.labels.get(OS_LABEL, has) != has:
        return f"the kubelet rejects it, because its label {OS_LABEL} is {pod.labels[OS_LABEL]} and the node runs {has}"
    if pod.spec.os and pod.spec.os.name != has:
        return f"the kubelet rejects it, because its spec.os is {pod.spec.os.name} and the node runs {has}"
    return None
