"""What the four volume plugins share: the cluster's claims, volumes and classes, and which of them a pod uses."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from labctl.errors import NotModelled
from labctl.kube.objects import storage
from labctl.kube.objects.storage import Claim, PodVolume, StorageClass, Volume
from labctl.scheduler.framework.interface import Handle, Mask, Template

T = TypeVar("T")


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


class Storage:
    """Good for as long as no node and no storage object changes."""

    def __init__(self, handle: Handle, objects: tuple[Any, ...]) -> None:
        self.table, self.release, self._objects = handle.nodes, handle.release, objects
        self.claims: dict[str, Claim] = objects[0]
        self.volumes: dict[str, Volume] = objects[1]
        self.classes: dict[str, StorageClass] = objects[2]
        self.drivers: dict[str, storage.Driver] = objects[3]
        self.capacities: dict[str, storage.Capacity] = objects[4]
        self.csi_nodes: dict[str, storage.CsiNode] = objects[5]
        self.attachments: dict[str, storage.Attachment] = objects[6]
        self._cache: dict[Hashable, Any] = {}
        # Of several defaults, the newest wins, and then the first by name.
        defaults = [each.metadata for _, each in sorted(self.classes.items()) if each.is_default]
        self._default_class = max(defaults, key=lambda each: each.creation_timestamp or "").name if defaults else ""

    @classmethod
    def for_pod(cls, pod: Template, handle: Handle) -> "Storage":
        typed = handle.cluster.typed
        objects = (
            typed("PersistentVolumeClaim", Claim),
            typed("PersistentVolume", Volume),
            typed("StorageClass", StorageClass),
            typed("CSIDriver", storage.Driver),
            typed("CSIStorageCapacity", storage.Capacity),
            typed("CSINode", storage.CsiNode),
            typed("VolumeAttachment", storage.Attachment),
        )
        known: Storage | None = handle.shared.get(cls)
        if not known or known.table is not handle.nodes or list(map(id, objects)) != list(map(id, known._objects)):
            known = handle.shared[cls] = cls(handle, objects)
        if cloud := known.cloud_volume(pod):
            raise NotModelled(f"in-tree cloud volumes ({cloud})")
        return known

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = make()
        found: T = self._cache[key]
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
        """Admission gives the default class to a new claim that does not mention one."""
        name = claim.metadata.annotations.get(storage.OLD_CLASS, claim.spec.storage_class_name)
        if name is None:
            return "" if claim.metadata.uid else self._default_class
        return str(name)

    def class_of(self, claim: Claim) -> StorageClass | None:
        return self.classes.get(self.class_name(claim))

    def cloud_volume(self, pod: Template) -> str | None:
        """Words for the pod's first in-tree cloud volume, if it has one."""
        for source in self.sources(pod):
            if kind := source.cloud_source:
                return f"volume {source.name} is {kind}"
        for claim in (use.claim for use in self.uses(pod) if use.claim):
            volume, storage_class = self.volumes.get(claim.spec.volume_name), self.class_of(claim)
            if volume and (kind := volume.spec.cloud_source):
                return f"PersistentVolume {volume.metadata.name} is {kind}"
            if not volume and storage_class and storage_class.provisioner in storage.CLOUD_PROVISIONERS:
                return f"StorageClass {storage_class.metadata.name} has the provisioner {storage_class.provisioner}"
        return None

    def everywhere(self) -> Mask:
        return np.ones(self.table.size, np.bool_)

    def reach(self, volume: Volume) -> Mask:
        """A volume is matched against a node's labels alone, so any `matchFields` holds."""
        if volume.terms is None:
            return self.everywhere()
        reached = ~self.everywhere()
        for term in volume.terms:
            if term.match_expressions or term.match_fields:
                reached |= self.table.matching(term.match_expressions)
        return reached
