"""The volume limit plugins for in-tree cloud disks, which exist up to 1.31.

Each rejects nodes that would have too many of one cloud's disks, except nodes that have migrated to the CSI driver.
"""

import re
from collections.abc import Iterator

import numpy as np

from labctl.kube import migration
from labctl.kube.migration import InTreePlugin
from labctl.kube.objects.nodes import Node
from labctl.scheduler.framework.interface import Event, Ints, Mask, Template
from labctl.scheduler.plugins.node_volume_limits import NO_LIMIT, Disk, VolumeLimits
from labctl.scheduler.plugins.volumes.storage import Storage


class InTreeLimits(VolumeLimits):
    """The base class of these plugins. A node over its limit is rejected even if the pod adds no new disk to it."""

    events = Event.STORAGE | Event.NODE_ADDED | Event.POD_DELETED
    least_added = 0
    plugin: InTreePlugin
    resource: str  # the allocatable resource by which a node can give its own limit
    default: int

    @classmethod
    def disks(cls, storage: Storage, pod: Template) -> Iterator[tuple[Disk, Mask | None]]:
        disks = [migration.cloud_disk(source, {}) for source in storage.sources(pod)]
        for claim in (use.claim for use in storage.uses(pod) if use.claim):
            if volume := storage.volumes.get(claim.spec.volume_name):
                disks.append(migration.cloud_disk(volume.spec, {}))
            elif (made_by := storage.class_in_spec(claim)) and made_by.provisioner == cls.plugin.name:
                yield (cls.plugin.name, f"claim {claim.key}"), None
        yield from (((cls.plugin.name, disk.name), None) for disk in disks if disk and disk.plugin is cls.plugin)

    @classmethod
    def limits(cls, storage: Storage, driver: str) -> Ints:
        own = [node.allocatable.get(cls.resource, cls.default_for(node)) for node in storage.table.nodes]
        return np.where(storage.migrated(cls.plugin), NO_LIMIT, np.array(own, np.int64))

    @classmethod
    def default_for(cls, node: Node) -> int:
        return cls.default


class EBSLimits(InTreeLimits):
    plugin, resource, default = migration.EBS, "attachable-volumes-aws-ebs", 39

    @classmethod
    def default_for(cls, node: Node) -> int:
        """Return the node's default limit, which is lower for Nitro instance types."""
        labels = node.labels
        kind = labels.get("node.kubernetes.io/instance-type", labels.get("beta.kubernetes.io/instance-type", ""))
        return 25 if re.search(r"^[cmr]5|t3|z1d", kind) else cls.default


class GCEPDLimits(InTreeLimits):
    plugin, resource, default = migration.GCE_PD, "attachable-volumes-gce-pd", 16


class AzureDiskLimits(InTreeLimits):
    plugin, resource, default = migration.AZURE_DISK, "attachable-volumes-azure-disk", 16


class CinderLimits(InTreeLimits):
    plugin, resource, default = migration.CINDER, "attachable-volumes-cinder", 256
