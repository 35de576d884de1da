"""What the files leave out. Where they hold nothing of a kind, the cluster may still have what a pod needs."""

import re
from collections.abc import Iterable, Iterator

from labctl.analysis.inputs.snapshot_file import Header
from labctl.common.errors import NotModelled
from labctl.kube.cluster import Cluster, Gaps
from labctl.kube.objects.kinds import Object, is_stored

CLAIM, VOLUME, CLASS = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"
# The real scheduler's words, in a pending pod's status, that show that the object is missing from the cluster too.
_TRULY_MISSING = {
    CLAIM: r'persistentvolumeclaim "[^"]*" not found',
    VOLUME: r"non-existent p|didn't find available persistent volumes",
    CLASS: r"unbound immediate PersistentVolumeClaims",
}
# These kinds bear only on pods that have such a field. The others can bear on any.
_NEEDED_BY = {
    **dict.fromkeys(
        (CLAIM, VOLUME, CLASS, "CSIDriver", "CSINode", "CSIStorageCapacity", "VolumeAttachment"),
        r"'(persistentVolumeClaim|volumeClaimTemplates?|volumeID|pdName|diskName)'",
    ),
    "RuntimeClass": "'runtimeClassName'",
}


class Census:
    """Looks at each object as it is read."""

    def __init__(self, header: Header | None) -> None:
        self._is_snapshot = header is not None
        self._unread = header.unread if header else {}
        self._unneeded = {kind: _NEEDED_BY[kind] for kind in self._unread if kind in _NEEDED_BY}
        self._truly_missing: set[str] = set()

    def of(self, objects: Iterable[Object]) -> Iterator[Object]:
        for obj in objects:
            if self._unneeded and obj["kind"] not in _NEEDED_BY:
                text = str(obj.get("spec"))
                self._unneeded = {kind: field for kind, field in self._unneeded.items() if not re.search(field, text)}
            if "status" in obj and obj["kind"] == "Pod" and _is_pending(obj.get("spec")):
                said = _messages(obj)
                self._truly_missing |= {kind for kind, words in _TRULY_MISSING.items() if re.search(words, said)}
            yield obj

    def gaps(self, cluster: Cluster) -> Gaps:
        """A snapshot has every kind that it does not name as unread."""
        if "Node" in self._unread and not cluster.nodes:
            raise NotModelled(f"the snapshot has no Node ({self._unread['Node']}). Add a file of them, or --topology")
        lacking = (
            [] if self._is_snapshot else [kind for kind in (*_TRULY_MISSING, "Namespace") if not cluster.objects[kind]]
        )
        absent = {*self._unread, *(kind for kind in lacking if kind not in self._truly_missing)}
        unread = {kind: why for kind, why in self._unread.items() if kind not in self._unneeded}
        claims = cluster.objects[CLAIM]
        has_its_claims = CLAIM not in self._unread if self._is_snapshot else any(map(is_stored, claims.values()))
        return Gaps(frozenset(absent), unread, frozenset() if has_its_claims else _in_use(cluster) - claims.keys())


def _is_pending(spec: object) -> bool:
    return isinstance(spec, dict) and not spec.get("nodeName")


def _messages(pod: Object) -> str:
    status = pod.get("status")
    conditions = status.get("conditions") if isinstance(status, dict) else None
    listed = conditions if isinstance(conditions, list) else []
    return " ".join(str(each.get("message")) for each in listed if isinstance(each, dict))


def _in_use(cluster: Cluster) -> frozenset[str]:
    """The claims that placed pods mount."""
    return frozenset(
        f"{template.namespace}/{source.get('claimName')}"
        for template in {pod.template for pod in cluster.pods.values() if pod.node}
        for volume in template.spec.volumes
        if isinstance(source := volume.get("persistentVolumeClaim"), dict)
    )
