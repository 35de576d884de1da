"""The volume plugins' shared access to the cluster's claims, volumes and classes, and to those that a pod uses."""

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
    """Derived data that updates itself incrementally as the cluster changes."""

    def catch_up(self) -> bool:
        """Apply the changes since the last call. Return False if the data must be rebuilt instead."""


F = TypeVar("F", bound=Follower)
T = TypeVar("T")
Terms = tuple[NodeSelectorTerm, ...] | None

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
_SETTINGS = "StorageClass", "CSIDriver", "CSIStorageCapacity", "CSINode", "VolumeAttachment"


class Use(NamedTuple):
    """A pod's reference to a claim. `claim` is None if the claim does not exist."""

    name: str
    ephemeral: bool
    claim: Claim | None


def not_found(resource: str, name: str) -> str:
    return f'{resource} "{name}" not found'


def is_owner(pod: Template, claim: Claim) -> bool:
    """Whether the pod owns the claim.

    Names are compared if the owner reference has no UID, as in a hand-written file.
    """
    owner = claim.metadata.controller
    if owner is None:
        return False
    return owner.uid == pod.uid if owner.uid else (owner.kind, owner.name) == ("Pod", pod.name)


def _versions(cluster: Cluster) -> list[int]:
    return [cluster.version(kind) for kind in _SETTINGS]


class Storage:
    """The cluster's storage objects, with values cached from them.

    An instance follows changes of claims and volumes. It is replaced when a node or any other storage object changes.
    """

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
        """Return the current Storage.

        Raise NotModelled if the input files omit an object that the pod's claims need.
        """
        known: Storage | None = handle.shared.get(cls)
        if not (known and known.table is handle.nodes and known._versions == _versions(handle.cluster)):
            known = handle.shared[cls] = cls(handle)
        known._catch_up()
        gaps = handle.cluster.gaps
        for use in known.uses(pod) if gaps.kinds or gaps.claims else ():
            in_use = use.claim is None and f"{pod.namespace}/{use.name}" in gaps.claims
            if kind := "PersistentVolumeClaim" if in_use else known._missing_kind(use, gaps):
                lack = f"hold no {kind}" if kind in gaps.kinds else "do not contain that claim"
                cure = f"Add the output of `kubectl get -A -o json {KINDS[kind].plural}`"
                raise NotModelled(f"it has the claim {use.name}, and the files {lack}. {cure}")
        return known

    def _missing_kind(self, use: Use, gaps: Gaps) -> str | None:
        """Return the kind of object that the claim depends on, if the files have none of it but the cluster may."""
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
        """Return the class names of statically provisioned volumes, for which no StorageClass object has to exist."""
        made = "pv.kubernetes.io/provisioned-by"
        return {each.storage_class for each in self.volumes.values() if made not in each.metadata.annotations}

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = make()
        found: T = self._cache[key]
        return found

    def followed(self, key: Hashable, make: Callable[[], F]) -> F:
        """Return the up-to-date Follower for the key, or a new one from `make` if the old one cannot be updated."""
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
        """Return the claim's StorageClass while ignoring the beta storage-class annotation, as some plugins do."""
        annotated = storage.OLD_CLASS in claim.metadata.annotations
        return self.classes.get(claim.spec.storage_class_name or "") if annotated else self.class_of(claim)

    def migrated(self, plugin: InTreePlugin) -> Mask:
        """Return the mask of the nodes on which this in-tree plugin's disks are handled by its CSI driver."""
        return self._with_csi_node(plugin, lambda each: migration.is_migrated(plugin, each, self.release))

    def _with_csi_node(self, key: Hashable, test: Callable[[storage.CsiNode], bool]) -> Mask:
        found = (node.name in self.csi_nodes and test(self.csi_nodes[node.name]) for node in self.table.nodes)
        return self.cached(key, lambda: np.fromiter(found, np.bool_))

    def everywhere(self) -> Mask:
        return np.ones(self.table.size, np.bool_)

    def reach(self, volume: Volume) -> Mask:
        """Return the mask of the nodes that match the volume's node affinity."""
        return self.selected_by(volume.terms)

    def reach_when_bound(self, volume: Volume) -> Mask:
        reached = ~self.everywhere()
        for terms, nodes in self.affinities(volume):
            reached |= nodes & self.selected_by(terms)
        return reached

    def affinities(self, volume: Volume) -> list[tuple[Terms, Mask]]:
        """Return a bound volume's node affinities, each with the nodes to which it applies.

        An in-tree cloud disk has a second, translated affinity, which applies to the nodes that have migrated to CSI.
        """
        disk = migration.cloud_disk(volume.spec, volume.metadata.labels)
        if disk is None or disk.plugin is migration.PORTWORX:
            return [(volume.terms, self.everywhere())]
        plugin = disk.plugin
        listed = self._with_csi_node((plugin, "listed"), lambda each: migration.is_listed(plugin, each))
        if disk.handle is None and listed.any():
            raise NotModelled(
                f"kube-scheduler fails on the volume {volume.metadata.name}, which cannot be migrated to CSI"
            )
        translated = migration.translated_terms(volume, plugin.zone_key) if plugin.zone_key else volume.terms
        return [(volume.terms, ~listed), (translated, listed)]

    def selected_by(self, terms: Terms) -> Mask:
        """Return the mask of the nodes that match a volume's affinity terms.

        As in kube-scheduler, matchFields is ignored.
        """
        if terms is None:
            return self.everywhere()
        reached = ~self.everywhere()
        for term in terms:
            if term.match_expressions or term.match_fields:
                reached |= self.table.matching(term.match_expressions)
        return reached
