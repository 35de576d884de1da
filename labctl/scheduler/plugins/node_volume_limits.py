"""NodeVolumeLimits rejects nodes that would have more volumes of a CSI driver attached than the driver allows."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube import migration
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import NodeTable, PodChange
from labctl.scheduler.cache.view import WhatIf
from labctl.scheduler.framework.causes import Cause, Causes, grouped_rows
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
from labctl.scheduler.plugins.volumes.storage import CLAIM, VOLUME, Storage, is_owner

Disk = tuple[str, str]  # the name of a driver, and that driver's handle for one volume

NO_LIMIT = np.iinfo(np.int64).max


def _allocatable_name(driver: str) -> str:
    """Return the allocatable resource that holds a driver's limit.

    A long name is shortened with a hash to 63 characters.
    """
    name = f"attachable-volumes-csi-{driver}"
    if len(name) < 63:
        return name
    return name[:46] + hashlib.sha1(driver.encode()).hexdigest()[:16]


class _Attached:
    """Counts the distinct volumes on each node: those of its pods, and those that a VolumeAttachment still holds."""

    def __init__(self, storage: Storage, counter: "type[VolumeLimits]") -> None:
        self._storage, self._counter, self._read = storage, counter, 0
        self._versions = {kind: storage.cluster.version(kind) for kind in (CLAIM, VOLUME)}
        self.counts: dict[str, Ints] = defaultdict(lambda: np.zeros(storage.table.size, np.int64))
        # The number of pods that use each volume, by node row.
        self.users: dict[Disk, Counter[int]] = defaultdict(Counter)
        # Ephemeral claims not owned by their pod, an error in kube-scheduler.
        self.stray_claims: dict[Template, str] = {}
        self._placed: dict[Template, Counter[int]] = defaultdict(Counter)
        self._disks: dict[Template, list[tuple[Disk, Mask | None]]] = {}
        # The templates whose volumes depend on each claim or PersistentVolume.
        self._readers: dict[tuple[str, str], set[Template]] = defaultdict(set)
        self._held_volumes = {each.spec.source.volume for each in storage.attachments.values()}
        self._held = set(counter.held(storage))
        for (driver, _), row in self._held:
            self.counts[driver][row] += 1

    def catch_up(self) -> bool:
        """Apply the changes since the last call. Return False if a rebuild is needed because an attached PV changed."""
        versions = {kind: self._storage.cluster.version(kind) for kind in self._versions}
        if versions != self._versions and not self._follow_objects():
            return False
        self._versions, log = versions, self._storage.table.changes
        if self._read < len(log):
            changes, self._read = log[self._read :], len(log)
            self._place(change for change in changes if change.template.spec.volumes)
        return True

    def _follow_objects(self) -> bool:
        cluster = self._storage.cluster
        changed = [(kind, key) for kind, since in self._versions.items() for key in cluster.changed_since(kind, since)]
        if any(kind == VOLUME and key in self._held_volumes for kind, key in changed):
            return False
        for pod in {pod for ref in changed for pod in self._readers.pop(ref, ())}:
            placed = [PodChange(row, pod, count) for row, count in self._placed[pod].items() if count]
            self._place(PodChange(row, pod, -count) for row, _, count in placed)
            self._disks.pop(pod, None)
            self._place(placed)
        return True

    def _place(self, changes: Iterable[PodChange]) -> None:
        for change in changes:
            self.apply([change])
            row, pod, sign = change
            self._placed[pod][row] += sign
            self.stray_claims.pop(pod, None)
            for _, ephemeral, claim in self._storage.uses(pod):
                if ephemeral and claim and not is_owner(pod, claim) and self._placed[pod].total():
                    self.stray_claims[pod] = claim.key

    def apply(self, changes: Iterable[PodChange]) -> None:
        for row, pod, sign in changes:
            for driver, handle in {disk for disk, on in self._disks_of(pod) if on is None or on[row]}:
                users = self.users[disk := (driver, handle)]
                before = users[row]
                users[row] += sign
                if (disk, row) not in self._held:
                    self.counts[driver][row] += (users[row] > 0) - (before > 0)

    def _disks_of(self, pod: Template) -> list[tuple[Disk, Mask | None]]:
        if pod not in self._disks:
            self._disks[pod] = list(self._counter.disks(self._storage, pod))
            for name, _, claim in self._storage.uses(pod):
                self._readers[CLAIM, f"{pod.namespace}/{name}"].add(pod)
                if claim and claim.spec.volume_name:
                    self._readers[VOLUME, claim.spec.volume_name].add(pod)
        return self._disks[pod]


def _volumes_of_pods(table: NodeTable) -> Tally:
    return Tally(table, table.changes, lambda pod: len(pod.spec.volumes))


def _hypothetical_changes(nodes: View, spare: Ints) -> list[PodChange]:
    """Return the view's hypothetical pod changes, but only on nodes where added volumes exceed the `spare` slots."""
    if not isinstance(nodes, WhatIf):
        return []
    table, rows = nodes.table, nodes.rows
    volumes = table.lasting(_volumes_of_pods).weights(nodes.numbers)
    tight = np.vecdot(volumes, nodes.signs > 0) > spare
    places = np.argwhere(nodes.signs * volumes * tight[:, None]).tolist()
    return [
        PodChange(rows.item(i), table.templates[nodes.numbers.item(i, j) - 1], nodes.signs.item(i, j))
        for i, j in places
    ]


class VolumeLimits(Plugin, PreFilter, Filter):
    """The base class of NodeVolumeLimits and the in-tree limit plugins, which differ in the volumes that they count."""

    reason = "node(s) exceed max volume count"
    least_added: int  # a node is rejected only if the pod adds at least this many volumes to it

    @classmethod
    def disks(cls, storage: Storage, pod: Template) -> Iterator[tuple[Disk, Mask | None]]:
        """Yield the pod's volumes, each with the mask of the nodes on which it counts, or None for all nodes."""
        raise NotImplementedError

    @classmethod
    def limits(cls, storage: Storage, driver: str) -> Ints:
        """Return each node's limit on the volumes of this driver, or NO_LIMIT."""
        raise NotImplementedError

    @classmethod
    def held(cls, storage: Storage) -> Iterator[tuple[Disk, int]]:
        """Yield the volumes that count against a node even if no pod there uses them, each with the node's row."""
        return iter(())

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._wanted: dict[str, dict[Disk, Mask]] = {}  # by driver, if any node has a limit for it
        self._unknown: list[str] = []
        self._storage = storage = Storage.for_pod(pod, handle)
        for disk, on in self.disks(storage, pod):
            driver, _ = disk
            if (self._limits(driver) != NO_LIMIT).any():
                wanted = self._wanted.setdefault(driver, {})
                wanted[disk] = storage.everywhere() if on is None else on | wanted.get(disk, False)
        for name, ephemeral, claim in storage.uses(pod):
            if claim is None or (ephemeral and not is_owner(pod, claim)):
                self._unknown.append(name)

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if self._wanted or self._unknown else SKIP

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        for name in self._unknown:
            raise NotModelled(
                f"the claim {name} is missing or belongs to another pod, and VolumeBinding is not enabled"
            )
        if not self._wanted:
            return []
        over = nodes.nothing()
        for counts in self._counts(nodes).values():
            over |= self._over(*counts)
        return [(over, unschedulable(self.reason))]

    def causes(self, pod: Template, nodes: View) -> Causes:
        for driver, (new, there, limit) in self._counts(nodes).items():
            rule = f"the driver {driver} limits the volumes on a node"
            for (more, count, most), rows in grouped_rows(nodes, self._over(new, there, limit), new, there, limit):
                found = f"the node has {count} attached, its limit is {most}, and the pod adds {more}"
                facts = {"driver": driver, "attached": count, "limit": most, "wanted": more}
                yield rows, Cause("volumeLimit", rule, found, facts=facts)

    def _over(self, new: Ints, there: Ints, limit: Ints) -> Mask:
        return (new >= self.least_added) & (there + new > limit)

    def _counts(self, nodes: View) -> dict[str, tuple[Ints, Ints, Ints]]:
        """Return, by driver, per-node arrays of the volumes that the pod would add, those attached, and the limit."""
        attached, counts = self._attached(), {}
        spare = [self._limits(name) - attached.counts[name] - len(disks) for name, disks in self._wanted.items()]
        trial = _hypothetical_changes(nodes, nodes.of(np.minimum.reduce(spare))) if spare else []
        attached.apply(trial)
        for driver, disks in self._wanted.items():
            new = np.zeros(nodes.table.size, np.int64)
            for disk, on in disks.items():
                absent = on.copy()
                absent[list(+attached.users[disk])] = False
                new += absent
            counts[driver] = nodes.of(new), nodes.of(attached.counts[driver]).copy(), nodes.of(self._limits(driver))
        attached.apply(PodChange(row, template, -sign) for row, template, sign in trial)
        return counts

    def _limits(self, driver: str) -> Ints:
        return self._storage.cached((type(self), driver), lambda: self.limits(self._storage, driver))

    def _attached(self) -> _Attached:
        attached = self._storage.followed(type(self), lambda: _Attached(self._storage, type(self)))
        for claim in attached.stray_claims.values():
            raise NotModelled(f"the claim {claim} does not belong to the placed pod that uses it")
        return attached


class NodeVolumeLimits(VolumeLimits):
    events = Event.STORAGE | Event.POD_DELETED
    least_added = 1

    @classmethod
    def disks(cls, storage: Storage, pod: Template) -> Iterator[tuple[Disk, Mask | None]]:
        """Yield the pod's CSI volumes. An unbound claim counts as one volume of its StorageClass's provisioner."""
        for source in storage.sources(pod):
            if disk := migration.cloud_disk(source, {}):
                if disk.handle:
                    yield (disk.plugin.driver, disk.handle), storage.migrated(disk.plugin)
                elif storage.migrated(disk.plugin).any():
                    raise NotModelled(
                        f"kube-scheduler fails on a pod's disk {disk.name}, which cannot be migrated to CSI"
                    )
        for claim in (use.claim for use in storage.uses(pod) if use.claim):
            if volume := storage.volumes.get(claim.spec.volume_name):
                if csi := volume.spec.csi:
                    yield (csi.driver, csi.volume_handle), None
                elif (disk := migration.cloud_disk(volume.spec, volume.metadata.labels)) and disk.handle:
                    yield (disk.plugin.driver, disk.handle), storage.migrated(disk.plugin)
            elif made_by := storage.class_of(claim):
                plugin, handle = migration.IN_TREE.get(made_by.provisioner), f"claim {claim.key}"
                yield (
                    ((plugin.driver, handle), storage.migrated(plugin))
                    if plugin
                    else ((made_by.provisioner, handle), None)
                )

    @classmethod
    def limits(cls, storage: Storage, driver: str) -> Ints:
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

    @classmethod
    def held(cls, storage: Storage) -> Iterator[tuple[Disk, int]]:
        for attachment in storage.attachments.values() if storage.release.attachments_count else ():
            spec = attachment.spec
            volume, row = storage.volumes.get(spec.source.volume), storage.table.rows.get(spec.node_name)
            if volume and volume.spec.csi and row is not None:
                yield (spec.attacher, volume.spec.csi.volume_handle), row
