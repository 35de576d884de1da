"""Refuses nodes that would have more of a CSI driver's volumes attached than the driver allows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube import migration
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import Change, NodeTable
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
from labctl.scheduler.plugins.volumes.storage import CLAIM, VOLUME, Storage, is_owner

Disk = tuple[str, str]  # a driver, and its handle for a volume

NO_LIMIT = np.iinfo(np.int64).max


def _allocatable_name(driver: str) -> str:
    """A resource's name has at most 63 characters, so a long driver's is cut short and hashed."""
    name = f"attachable-volumes-csi-{driver}"
    if len(name) < 63:
        return name
    import hashlib

    return name[:46] + hashlib.sha1(driver.encode()).hexdigest()[:16]


class _Attached:
    """The distinct volumes on each node: those of its pods, and those that a VolumeAttachment still holds there."""

    def __init__(self, storage: Storage, counter: "type[VolumeLimits]") -> None:
        self._storage, self._counter, self._read = storage, counter, 0
        self._versions = {kind: storage.cluster.version(kind) for kind in (CLAIM, VOLUME)}
        self.counts: dict[str, Ints] = defaultdict(lambda: np.zeros(storage.table.size, np.int64))
        self.users: dict[Disk, Counter[int]] = defaultdict(Counter)  # how many pods, by row
        self.stray_claims: dict[Template, str] = {}  # ephemeral claims that are not their pods': upstream fails on them
        self._placed: dict[Template, Counter[int]] = defaultdict(Counter)
        self._disks: dict[Template, list[tuple[Disk, Mask | None]]] = {}
        self._readers: dict[tuple[str, str], set[Template]] = defaultdict(set)  # whose disks each object bears on
        self._held_volumes = {each.spec.source.volume for each in storage.attachments.values()}
        self._held = set(counter.held(storage))
        for (driver, _), row in self._held:
            self.counts[driver][row] += 1

    def catch_up(self) -> bool:
        """It can unless an attachment's volume has changed."""
        versions = {kind: self._storage.cluster.version(kind) for kind in self._versions}
        if versions != self._versions and not self._follow_objects():
            return False
        self._versions, log = versions, self._storage.table.changes
        if self._read < len(log):
            changes, self._read = log[self._read :], len(log)
            self._place(change for change in changes if change[1].spec.volumes)
        return True

    def _follow_objects(self) -> bool:
        cluster = self._storage.cluster
        changed = [(kind, key) for kind, since in self._versions.items() for key in cluster.changed_since(kind, since)]
        if any(kind == VOLUME and key in self._held_volumes for kind, key in changed):
            return False
        for pod in {pod for ref in changed for pod in self._readers.pop(ref, ())}:
            placed = [(row, pod, count) for row, count in self._placed[pod].items() if count]
            self._place((row, pod, -count) for row, _, count in placed)
            self._disks.pop(pod, None)
            self._place(placed)
        return True

    def _place(self, changes: Iterable[Change]) -> None:
        for row, pod, sign in changes:
            self.apply([(row, pod, sign)])
            self._placed[pod][row] += sign
            self.stray_claims.pop(pod, None)
            for _, ephemeral, claim in self._storage.uses(pod):
                if ephemeral and claim and not is_owner(pod, claim) and self._placed[pod].total():
                    self.stray_claims[pod] = claim.key

    def apply(self, changes: Iterable[Change]) -> None:
        for row, pod, sign in changes:
            for disk in {disk for disk, on in self._disks_of(pod) if on is None or on[row]}:
                users = self.users[disk]
                before = users[row]
                users[row] += sign
                if (disk, row) not in self._held:
                    self.counts[disk[0]][row] += (users[row] > 0) - (before > 0)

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


def _supposed(nodes: View, room: Ints) -> list[Change]:
    """Only on the nodes where they could matter: those with no `room` to spare for the volumes of added pods."""
    if not isinstance(nodes, WhatIf):
        return []
    table, rows = nodes.table, nodes.rows
    volumes = table.lasting(_volumes_of_pods).weights(nodes.numbers)
    tight = np.vecdot(volumes, nodes.signs > 0) > room
    places = np.argwhere(nodes.signs * volumes * tight[:, None]).tolist()
    return [(rows.item(at[0]), table.templates[nodes.numbers.item(*at) - 1], nodes.signs.item(*at)) for at in places]


class VolumeLimits(Plugin, PreFilter, Filter):
    """The counting that this plugin shares with those for in-tree disks. They differ in what they count."""

    reason = "node(s) exceed max volume count"
    least_added: int  # volumes that the pod must add to a node, for the node to be refused

    @classmethod
    def disks(cls, storage: Storage, pod: Template) -> Iterator[tuple[Disk, Mask | None]]:
        """Each with the nodes on which it counts, or None for all."""
        raise NotImplementedError

    @classmethod
    def limits(cls, storage: Storage, driver: str) -> Ints:
        raise NotImplementedError

    @classmethod
    def held(cls, storage: Storage) -> Iterator[tuple[Disk, int]]:
        """Volumes that count on a node's row with no pod there."""
        return iter(())

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._wanted: dict[str, dict[Disk, Mask]] = {}  # by driver, where some node has a limit for it
        self._unknown: list[str] = []
        self._storage = storage = Storage.for_pod(pod, handle)
        for disk, on in self.disks(storage, pod):
            if (self._limits(disk[0]) != NO_LIMIT).any():
                wanted = self._wanted.setdefault(disk[0], {})
                wanted[disk] = storage.everywhere() if on is None else on | wanted.get(disk, False)
        for name, ephemeral, claim in storage.uses(pod):
            if claim is None or (ephemeral and not is_owner(pod, claim)):
                self._unknown.append(name)

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        return None if self._wanted or self._unknown else SKIP

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        for name in self._unknown:
            raise NotModelled(f"the claim {name} is missing or another pod's, and VolumeBinding is not enabled")
        if not self._wanted:
            return []
        over = nodes.nothing()
        for counts in self._counts(nodes).values():
            over |= self._over(*counts)
        return [(over, unschedulable(self.reason))]

    def causes(self, pod: Template, nodes: View) -> Causes:
        for driver, (new, there, limit) in self._counts(nodes).items():
            rule = f"the driver {driver} limits the volumes on a node"
            for (more, count, most), rows in alike(nodes, self._over(new, there, limit), new, there, limit):
                found = f"{count} attached of at most {most}, and the pod adds {more}"
                facts = {"driver": driver, "attached": count, "limit": most, "wanted": more}
                yield rows, Cause("volumeLimit", rule, found, facts=facts)

    def _over(self, new: Ints, there: Ints, limit: Ints) -> Mask:
        return (new >= self.least_added) & (there + new > limit)

    def _counts(self, nodes: View) -> dict[str, tuple[Ints, Ints, Ints]]:
        """By driver: the volumes that the pod would add to each node, those that are there, and the limit."""
        attached, counts = self._attached(), {}
        rooms = [self._limits(name) - attached.counts[name] - len(disks) for name, disks in self._wanted.items()]
        supposed = _supposed(nodes, nodes.of(np.minimum.reduce(rooms))) if rooms else []
        attached.apply(supposed)
        for driver, disks in self._wanted.items():
            new = np.zeros(nodes.table.size, np.int64)
            for disk, on in disks.items():
                absent = on.copy()
                absent[list(+attached.users[disk])] = False
                new += absent
            counts[driver] = nodes.of(new), nodes.of(attached.counts[driver]).copy(), nodes.of(self._limits(driver))
        attached.apply((row, template, -sign) for row, template, sign in supposed)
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
        """A claim with no volume yet is expected to get one from its class."""
        for source in storage.sources(pod):
            if disk := migration.cloud_disk(source, {}):
                if disk.handle:
                    yield (disk.plugin.driver, disk.handle), storage.migrated(disk.plugin)
                elif storage.migrated(disk.plugin).any():
                    raise NotModelled(f"the scheduler fails on the disk {disk.name} of a pod: it cannot be migrated")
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
