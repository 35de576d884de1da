"""Works out which kinds the files leave out. If they hold no object of a kind, the real cluster may still have some."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from labctl.analysis.inputs.snapshot_file import Header, Simulated
from labctl.cluster.files import autoscalers
from labctl.common.errors import NotModelled
from labctl.kube.cluster import Cluster, Gaps
from labctl.kube.objects import claims as device_claims
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import maps_at
from labctl.kube.objects.kinds import Object, Ref, is_stored

CLAIM, VOLUME, CLASS = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"
BUDGET = "PodDisruptionBudget"
# If a pending pod's status has one of these scheduler messages, the object is missing from the real cluster too.
_TRULY_MISSING = {
    CLAIM: r'persistentvolumeclaim "[^"]*" not found',
    VOLUME: r"non-existent p|didn't find available persistent volumes",
    CLASS: r"unbound immediate PersistentVolumeClaims",
}
# These kinds affect only pods whose spec has a matching field. Other kinds can affect any pod.
_NEEDED_BY = {
    **dict.fromkeys(
        (CLAIM, VOLUME, CLASS, "CSIDriver", "CSINode", "CSIStorageCapacity", "VolumeAttachment"),
        r"'(persistentVolumeClaim|volumeClaimTemplates?|volumeID|pdName|diskName)'",
    ),
    "RuntimeClass": "'runtimeClassName'",
    **dict.fromkeys(device_claims.DEVICE_KINDS, "'resourceClaims'"),
    "ControllerRevision": r"'type': 'OnDelete'|'partition': [1-9]",  # otherwise pods soon have the current template
}


class Census:
    """Inspects objects as they are read, to work out which missing kinds could change the answer."""

    def __init__(self, header: Header | None) -> None:
        self._is_snapshot = header is not None
        self._earlier = (header and header.simulated) or Simulated()
        self._is_old_snapshot = header is not None and (header.version <= 2 or self._earlier.from_old_snapshot)
        self._unread = header.unread if header else {}
        self._unneeded = {kind: _NEEDED_BY[kind] for kind in self._unread if kind in _NEEDED_BY}
        self._truly_missing: set[str] = set()
        self._has_controlled_pod = False  # whether a pod with a uid belongs to a workload

    def of(self, objects: Iterable[Object]) -> Iterator[Object]:
        """Yield the objects unchanged, noting which kinds they refer to."""
        for obj in objects:
            if self._unneeded and obj["kind"] not in _NEEDED_BY:
                text = str(obj.get("spec"))
                self._unneeded = {kind: field for kind, field in self._unneeded.items() if not re.search(field, text)}
            if "status" in obj and obj["kind"] == "Pod" and _is_pending(obj.get("spec")):
                said = _messages(obj)
                self._truly_missing |= {kind for kind, words in _TRULY_MISSING.items() if re.search(words, said)}
            if not self._has_controlled_pod and obj["kind"] == "Pod" and is_stored(obj):
                owners = maps_at(obj, "metadata", "ownerReferences")
                self._has_controlled_pod = any(str(each.get("kind")) in CONTROLLERS for each in owners)
            yield obj

    def gaps(self, cluster: Cluster) -> Gaps:
        """Return what the files leave out.

        A snapshot is complete, except for the kinds that its header lists as unread.
        """
        if "Node" in self._unread and not cluster.nodes:
            raise NotModelled(f"the snapshot has no Node ({self._unread['Node']}). Add a file of them, or --topology")
        empty_kinds = (
            [] if self._is_snapshot else [kind for kind in (*_TRULY_MISSING, "Namespace") if not cluster.objects[kind]]
        )
        absent = {*self._unread, *(kind for kind in empty_kinds if kind not in self._truly_missing)}
        absent |= {kind for kind in self._earlier.absent_kinds if not cluster.objects[kind]}
        if self._has_controlled_pod and not self._is_snapshot and _has_only_pods(cluster):
            absent.add(BUDGET)
        # Earlier snapshots lack these kinds without saying so.
        absent |= {kind for kind in device_claims.DEVICE_KINDS if not cluster.objects[kind]}
        if cluster.release.devices_back_extended_resources:  # a class then matters to pods without claims too
            self._unneeded.pop(device_claims.DEVICE_CLASS, None)
        unread = {kind: why for kind, why in self._unread.items() if kind not in self._unneeded}
        no_autoscalers = unread.pop(autoscalers.KIND, "")
        claims = cluster.objects[CLAIM]
        has_its_claims = CLAIM not in self._unread if self._is_snapshot else any(map(is_stored, claims.values()))
        missing_claims = frozenset() if has_its_claims else _in_use(cluster) - claims.keys()
        missing_claims |= set(self._earlier.absent_claims) - claims.keys()
        return Gaps(
            frozenset(absent),
            unread,
            missing_claims,
            self._is_old_snapshot,
            _holder_of_unknown_devices(cluster),
            no_autoscalers,
        )


def _has_only_pods(cluster: Cluster) -> bool:
    """Whether the files have no budget, and none of the objects that any cluster with workloads has."""
    kinds = ("Namespace", "Service", *CONTROLLERS)
    dumped = (Ref(kind, key) for kind in kinds for key, obj in cluster.objects[kind].items() if is_stored(obj))
    return not cluster.objects[BUDGET] and all(cluster.inferred[ref].assumed for ref in dumped)


def _holder_of_unknown_devices(cluster: Cluster) -> str:
    """Return a pod on a node that has more resource claims than the files show to be reserved for it, if any."""
    if not cluster.objects[device_claims.SLICE]:
        return ""
    claims = cluster.objects[device_claims.CLAIM].values()
    reserved = Counter(pod for claim in claims for pod in device_claims.consumers(claim))
    for pod in cluster.pods.values():
        if node := cluster.nodes.get(pod.node):
            own = len(pod.template.spec.resource_claims) if pod.template.uid else 0
            # An extended resource that the node lacks comes from a claim that the scheduler made.
            lacking = (name for name in pod.template.demand.requests if "/" in name and name not in node.allocatable)
            if own + (cluster.release.devices_back_extended_resources and any(lacking)) > reserved[pod.key]:
                return pod.key
    return ""


def _is_pending(spec: object) -> bool:
    return isinstance(spec, dict) and not spec.get("nodeName")


def _messages(pod: Object) -> str:
    status = pod.get("status")
    conditions = status.get("conditions") if isinstance(status, dict) else None
    listed = conditions if isinstance(conditions, list) else []
    return " ".join(str(each.get("message")) for each in listed if isinstance(each, dict))


def _in_use(cluster: Cluster) -> frozenset[str]:
    """Return the keys of the claims that are mounted by pods bound to a node."""
    return frozenset(
        f"{template.namespace}/{source.get('claimName')}"
        for template in {pod.template for pod in cluster.pods.values() if pod.node}
        for volume in template.spec.volumes
        if isinstance(source := volume.get("persistentVolumeClaim"), dict)
    )
