"""What the volume plugins share: the cluster's claims, volumes and classes, and which of them a pod uses."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube import migration
from labctl.kube.cluster import Cluster, Gaps
from labctl.kube.migration import InTreePlugin
from labctl.kube.objects import storage
from labctl.kube.objects.kinds import KINDS
from labctl.kube.objects.selectors import NodeSelectorTerm
from labctl.kube.objects.storage import Claim, PodVolume, StorageClass, Volume
from labctl.scheduler.framework.interface import Handle, Mask, Template


class Follower(Protocol):
    def catch_up(self) -> bool:
        """Says whether it could."""


F = TypeVar("F", bound=Follower)
T = TypeVar("T")
Terms = tuple[NodeSelectorTerm, ...] | None

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
_SETTINGS = "StorageClass", "CSIDriver", "CSIStorageCapacity", "CSINode", "VolumeAttachment"


class Use(NamedTuple):
    """A pod's use of a claim, which may not exist."""

    name: str
    ephemeral: bool
    claim: Claim | None


def not_found(resource: str, name: str) -> str:
    return f'{resource} "{name}" not found'


def is_owner(pod: Template, claim: Claim) -> bool:
    """A claim that was not read from a cluster can name its owner without a UID."""
    owner = claim.metadata.controller
    if owner is None:
        return False
    return owner.uid == pod.uid if owner.uid else (owner.kind, owner.name) == ("Pod", pod.name)


def _versions(cluster: Cluster) -> list[int]:
    return [cluster.version(kind) for kind in _SETTINGS]


class Storage:
    """It follows the claims and volumes. It is good for as long as no node and no other storage object changes."""

    def __init__(self, handle: Handle) -> None:
        self.table, self.release, self.cluster = handle.nodes, handle.release, handle.cluster
        typed = self.cluster.typed
        self._catch_up()
        self.classes = typed("StorageClass", StorageClass)
        self.drivers = typed("CSIDriver", storage.Driver)
        self.capacities = typed("CSIStorageCapacity", storage.Capacity)
        self.csi_nodes = typed("CSINode", storage.CsiNode)
        self.attachments = typed("VolumeAttachment", storage.Attachment)
        self._versions = _versions(self.cluster)
        self._cache: dict[Hashable, Any] = {}

    def _catch_up(self) -> None:
        self.claims, self.volumes = self.cluster.typed(CLAIM, Claim), self.cluster.typed(VOLUME, Volume)

    @classmethod
    def for_pod(cls, pod: Template, handle: Handle) -> "Storage":
        known: Storage | None = handle.shared.get(cls)
        if not (known and known.table is handle.nodes and known._versions == _versions(handle.cluster)):
            known = handle.shared[cls] = cls(handle)
        known._catch_up()
        gaps = handle.cluster.gaps
        for use in known.uses(pod) if gaps.kinds or gaps.claims else ():
            in_use = use.claim is None and f"{pod.namespace}/{use.name}" in gaps.claims
            if kind := "PersistentVolumeClaim" if in_use else known._lacking(use, gaps):
                lack = f"hold no {kind}" if kind in gaps.kinds else "lack it"
                cure = f"Add `kubectl get -A -o json {KINDS[kind].plural}`"
                raise NotModelled(f"it has the claim {use.name}, and the files {lack}. {cure}")
        return known

    def _lacking(self, use: Use, gaps: Gaps) -> str | None:
        """The kind of the object that a claim needs next, if the files hold none and the cluster may."""
        claim, kind = use.claim, None
        if claim is None:
            kind = None if use.ephemeral else "PersistentVolumeClaim"
        elif claim.spec.volume_name:
            if claim.spec.volume_name not in self.volumes and claim.status.phase != "Lost":
                kind = "PersistentVolume"
        elif storage_class := self.class_of(claim):
            if storage_class.provisioner == storage.NO_PROVISIONER and "PersistentVolume" in gaps.unread:
                kind = "PersistentVolume"
        elif (name := self.class_name(claim)) or (claim.spec.storage_class_name is None and not claim.metadata.uid):
            static = self.cached(("static classes", self.cluster.version(VOLUME)), self._static_classes)
            kind = None if name in static else "StorageClass"
        return kind if kind in gaps.kinds else None

    def _static_classes(self) -> set[str]:
        """A volume that was written by hand can name a class that does not exist."""
        made = "pv.kubernetes.io/provisioned-by"
        return {each.storage_class for each in self.volumes.values() if made not in each.metadata.annotations}

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = make()
        found: T = self._cache[key]
        return found

    def followed(self, key: Hashable, make: Callable[[], F]) -> F:
        """The same for something that follows changes, and is made anew when it cannot."""
        self._catch_up()
        found: F | None = self._cache.get(key)
        while not (found and found.catch_up()):
            found = self._cache[key] = make()
        return found

    def sources(self, pod: Template) -> tuple[PodVolume, ...]:
        return self.cached(pod, lambda: storage.pod_volumes(pod.spec.volumes)) if pod.spec.volumes else ()

    def uses(self, pod: Template) -> list[Use]:
        names = [
            (source.persistent_volume_claim.claim_name, False)
            if source.persistent_volume_claim
            else (f"{pod.name}-{source.name}", True)
            for source in self.sources(pod)
            if source.persistent_volume_claim or source.ephemeral is not None
        ]
        return [Use(name, ephemeral, self.claims.get(f"{pod.namespace}/{name}")) for name, ephemeral in names]

    def class_name(self, claim: Claim) -> str:
        return storage.class_name(claim, self.classes)

    def class_of(self, claim: Claim) -> StorageClass | None:
        return self.classes.get(self.class_name(claim))

    def class_in_spec(self, claim: Claim) -> StorageClass | None:
        """Some plugins overlook the old annotation."""
        annotated = storage.OLD_CLASS in claim.metadata.annotations
        return self.classes.get(claim.spec.storage_class_name or "") if annotated else self.class_of(claim)

    def migrated(self, plugin: InTreePlugin) -> Mask:
        """The nodes on which the plugin's disks count as its CSI driver's."""
        return self._with_csi_node(plugin, lambda each: migration.is_migrated(plugin, each, self.release))

    def _with_csi_node(self, key: Hashable, test: Callable[[storage.CsiNode], bool]) -> Mask:
        found = (node.name in self.csi_nodes and test(self.csi_nodes[node.name]) for node in self.table.nodes)
        return self.cached(key, lambda: np.fromiter(found, np.bool_))

    def everywhere(self) -> Mask:
        return np.ones(self.table.size, np.bool_)

    def reach(self, volume: Volume) -> Mask:
        return self.selected_by(volume.terms)

    def reach_when_bound(self, volume: Volume) -> Mask:
        reached = ~self.everywhere()
        for terms, nodes in self.affinities(volume):
            reached |= nodes & self.selected_by(terms)
        return reached

    def affinities(self, volume: Volume) -> list[tuple[Terms, Mask]]:
        """A bound volume's affinity, and the nodes that are held to it. Migration gives a cloud disk a second one."""
        disk = migration.cloud_disk(volume.spec, volume.metadata.labels)
        if disk is None or disk.plugin is migration.PORTWORX:
            return [(volume.terms, self.everywhere())]
        plugin = disk.plugin
        listed = self._with_csi_node((plugin, "listed"), lambda each: migration.is_listed(plugin, each))
        if disk.handle is None and listed.any():
            raise NotModelled(f"the scheduler fails on PersistentVolume {volume.metadata.name}: it cannot be migrated")
        translated = migration.translated_terms(volume, plugin.zone_key) if plugin.zone_key else volume.terms
        return [(volume.terms, ~listed), (translated, listed)]

    def selected_by(self, terms: Terms) -> Mask:
        """A volume is matched against a node's labels alone, so any `matchFields` holds."""
        if terms is None:
            return self.everywhere()
        reached = ~self.everywhere()
        for term in terms:
            if term.match_expressions or term.match_fields:
                reached |= self.table.matching(term.match_expressions)
        return reached
