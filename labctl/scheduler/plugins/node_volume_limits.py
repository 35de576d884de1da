"""Refuses nodes that would have more of a CSI driver's volumes attached than the driver allows."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from labctl.errors import NotModelled
from labctl.kube.objects.storage import Claim
from labctl.scheduler.cache.table import Change
from labctl.scheduler.cache.view import WhatIf
from labctl.scheduler.framework.causes import Cause, Causes, alike
from labctl.scheduler.framework.interface import (
    SKIP,
    Event,
    Filter,
    Handle,
    Ints,
    Mask,
    Plugin,
    PreFilter,
    Status,
    Template,
    View,
    unschedulable,
)
from labctl.scheduler.plugins.volumes.storage import Storage, is_owner

Disk = tuple[str, str]  # a driver, and its handle for a volume

NO_LIMIT = np.iinfo(np.int64).max
# In-tree cloud volumes are migrated to these, and count against their limits.
CLOUD_DRIVERS = (
    *("ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"),
    *("cinder.csi.openstack.org", "pxd.portworx.com"),
)


def _disk(storage: Storage, claim: Claim) -> Disk | None:
    """A claim with no volume yet is expected to get one from its class."""
    if volume := storage.volumes.get(claim.spec.volume_name):
        return (volume.spec.csi.driver, volume.spec.csi.volume_handle) if volume.spec.csi else None
    storage_class = storage.class_of(claim)
    return (storage_class.provisioner, f"claim {claim.key}") if storage_class else None


def _disks(storage: Storage, pod: Template) -> set[Disk]:
    return {disk for use in storage.uses(pod) if use.claim and (disk := _disk(storage, use.claim))}


def _allocatable_name(driver: str) -> str:
    """A resource's name has at most 63 characters, so a long driver's is cut short and hashed."""
    name = f"attachable-volumes-csi-{driver}"
    if len(name) < 63:
        return name
    import hashlib

    return name[:46] + hashlib.sha1(driver.encode()).hexdigest()[:16]


def _limits(storage: Storage, driver: str) -> Ints:
    table = storage.table
    limits = np.full(table.size, NO_LIMIT)
    if storage.release.volume_limits_in_allocatable:
        name = _allocatable_name(driver)
        limits[:] = [node.allocatable.get(name, NO_LIMIT) for node in table.nodes]
    for node, csi_node in storage.csi_nodes.items():
        for each in csi_node.spec.drivers:
            if each.name == driver and each.allocatable.count is not None and node in table.rows:
                limits[table.rows[node]] = each.allocatable.count
    return limits


class _Attached:
    """The distinct volumes on each node: those of its pods, and those that a VolumeAttachment still holds there."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._read = storage, 0
        self.counts: dict[str, Ints] = defaultdict(lambda: np.zeros(storage.table.size, np.int64))
        self.users: dict[Disk, Counter[int]] = defaultdict(Counter)  # how many pods, by row
        self.cloud_volume: str | None = None
        self.stray_claim: str | None = None  # an ephemeral claim that is not its pod's: upstream fails on it
        self._held: set[tuple[Disk, int]] = set()
        for attachment in storage.attachments.values() if storage.release.attachments_count else ():
            spec = attachment.spec
            volume, row = storage.volumes.get(spec.source.volume), storage.table.rows.get(spec.node_name)
            if volume and volume.spec.csi and row is not None:
                self._held.add(((spec.attacher, volume.spec.csi.volume_handle), row))
        for (driver, _), row in self._held:
            self.counts[driver][row] += 1

    def catch_up(self) -> None:
        storage = self._storage
        changes = [change for change in storage.table.changes[self._read :] if change[1].spec.volumes]
        self._read = len(storage.table.changes)
        self.apply(changes)
        for _, pod, _ in changes:
            self.cloud_volume = self.cloud_volume or storage.cloud_volume(pod)
            for _, ephemeral, claim in storage.uses(pod):
                if ephemeral and claim and not is_owner(pod, claim):
                    self.stray_claim = claim.key

    def apply(self, changes: Iterable[Change]) -> None:
        for row, pod, sign in changes:
            for disk in _disks(self._storage, pod):
                users = self.users[disk]
                before = users[row]
                users[row] += sign
                if (disk, row) not in self._held:
                    self.counts[disk[0]][row] += (users[row] > 0) - (before > 0)


def _supposed(nodes: View) -> list[Change]:
    if not isinstance(nodes, WhatIf):
        return []
    templates, rows = nodes.table.templates, nodes.rows.tolist()
    places = np.argwhere(nodes.signs).tolist()
    return [(rows[at[0]], templates[nodes.numbers.item(*at) - 1], nodes.signs.item(*at)) for at in places]


class NodeVolumeLimits(Plugin, PreFilter, Filter):
    reason = "node(s) exceed max volume count"
    events = Event.STORAGE | Event.POD_DELETED

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._wanted: dict[str, list[Disk]] = {}  # by driver, where some node has a limit for it
        if not pod.spec.volumes:
            return
        self._storage = storage = Storage.for_pod(pod, handle)
        for disk in _disks(storage, pod):
            if (self._limits(disk[0]) != NO_LIMIT).any():
                self._wanted.setdefault(disk[0], []).append(disk)

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if pod.spec.volumes else SKIP

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        if not pod.spec.volumes:
            return []
        for name, ephemeral, claim in self._storage.uses(pod):
            if claim is None or (ephemeral and not is_owner(pod, claim)):
                raise NotModelled(f"the claim {name} is missing or another pod's, and VolumeBinding is not enabled")
        if not self._wanted:
            return []
        over = nodes.nothing()
        for new, there, limit in self._counts(nodes).values():
            over |= (new > 0) & (there + new > limit)
        return [(over, unschedulable(self.reason))]

    def causes(self, pod: Template, nodes: View) -> Causes:
        for driver, (new, there, limit) in self._counts(nodes).items():
            rule = f"the driver {driver} limits the volumes on a node"
            for (more, count, most), rows in alike(nodes, (new > 0) & (there + new > limit), new, there, limit):
                found = f"{count} attached of at most {most}, and the pod adds {more}"
                facts = {"driver": driver, "attached": count, "limit": most, "wanted": more}
                yield rows, Cause("volumeLimit", rule, found, facts=facts)

    def _counts(self, nodes: View) -> dict[str, tuple[Ints, Ints, Ints]]:
        """By driver: the volumes that the pod would add to each node, those that are there, and the limit."""
        attached, supposed, counts = self._attached(), _supposed(nodes), {}
        attached.apply(supposed)
        for driver, disks in self._wanted.items():
            new = np.full(nodes.table.size, len(disks))
            for disk in disks:
                new[list(+attached.users[disk])] -= 1
            counts[driver] = nodes.of(new), nodes.of(attached.counts[driver]).copy(), nodes.of(self._limits(driver))
        attached.apply((row, template, -sign) for row, template, sign in supposed)
        return counts

    def _limits(self, driver: str) -> Ints:
        return self._storage.cached((NodeVolumeLimits, driver), lambda: _limits(self._storage, driver))

    def _attached(self) -> _Attached:
        attached = self._storage.cached(_Attached, lambda: _Attached(self._storage))
        attached.catch_up()
        if attached.cloud_volume and any(driver in CLOUD_DRIVERS for driver in self._wanted):
            raise NotModelled(f"in-tree cloud volumes count against this pod's limit ({attached.cloud_volume})")
        if attached.stray_claim:
            raise NotModelled(f"the claim {attached.stray_claim} does not belong to the placed pod that uses it")
        return attached
