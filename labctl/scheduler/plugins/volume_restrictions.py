"""VolumeRestrictions rejects nodes that already mount an inline disk of the pod, and enforces ReadWriteOncePod."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from labctl.kube.objects.storage import PodVolume
from labctl.scheduler.cache.running_totals import Tally
from labctl.scheduler.cache.table import PodChange
from labctl.scheduler.framework.causes import Cause, Causes, named, occupants, references
from labctl.scheduler.framework.interface import (
    SKIP,
    Event,
    Filter,
    Handle,
    Mask,
    Plugin,
    PreFilter,
    Status,
    Template,
    View,
    unresolvable,
    unschedulable,
)
from labctl.scheduler.plugins.volumes import causes
from labctl.scheduler.plugins.volumes.storage import Storage, not_found


def _disk_name(source: PodVolume) -> str | None:
    """Return the identifier of an inline disk, or None for other volumes.

    Only disks with equal identifiers conflict.
    """
    if source.aws_elastic_block_store:
        return source.aws_elastic_block_store.volume_id
    if source.gce_persistent_disk:
        return source.gce_persistent_disk.pd_name
    return source.iscsi.iqn if source.iscsi else source.rbd.image if source.rbd else None


def clash(one: PodVolume, other: PodVolume) -> bool:
    """Whether two inline disks conflict. A disk can be shared only if both mounts are read-only, and EBS never."""
    if one.aws_elastic_block_store:
        return one.aws_elastic_block_store == other.aws_elastic_block_store
    if (ours := one.gce_persistent_disk) and (theirs := other.gce_persistent_disk):
        return ours.pd_name == theirs.pd_name and not (ours.read_only and theirs.read_only)
    if one.iscsi and other.iscsi:
        return one.iscsi.iqn == other.iscsi.iqn and not (one.iscsi.read_only and other.iscsi.read_only)
    if one.rbd and other.rbd:
        same = (one.rbd.pool, one.rbd.image) == (other.rbd.pool, other.rbd.image)
        return same and bool(one.rbd.monitors & other.rbd.monitors) and not (one.rbd.read_only and other.rbd.read_only)
    return False


def _claim_names(storage: Storage, pod: Template) -> list[str]:
    return [use.name for use in storage.uses(pod) if not use.ephemeral]


class _Users:
    """The number of placed pods that use each claim, and a log of the pod changes for each inline disk."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._read = storage, 0
        self.of_claims: Counter[tuple[str, str]] = Counter()  # by namespace and name
        self.of_disks: dict[str | None, list[PodChange]] = defaultdict(list)

    def catch_up(self) -> bool:
        storage, changes = self._storage, self._storage.table.changes
        for change in (change for change in changes[self._read :] if change.template.spec.volumes):
            _, pod, sign = change
            for name in _claim_names(storage, pod):
                self.of_claims[pod.namespace, name] += sign
            for disk in set(map(_disk_name, storage.sources(pod))) - {None}:
                self.of_disks[disk].append(change)
        self._read = len(changes)
        return True


class VolumeRestrictions(Plugin, PreFilter, Filter):
    disk_reason = "node(s) had no available disk"
    claim_reason = (
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
        " already in-use by another pod"
    )
    old_claim_reason = "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"
    events = Event.STORAGE | Event.NODE_ADDED | Event.POD_DELETED

    def __init__(self, pod: Template, handle: Handle) -> None:
        self._storage = storage = Storage.for_pod(pod, handle)
        self._disks = tuple(source for source in storage.sources(pod) if _disk_name(source) is not None)
        uses = [use for use in storage.uses(pod) if not use.ephemeral and handle.release.read_write_once_pod]
        self._missing = [use.name for use in uses if use.claim is None]
        self._exclusive = {name for name, _, claim in uses if claim and "ReadWriteOncePod" in claim.spec.access_modes}

    def pre_filter(self, pod: Template, nodes: View) -> Status | None:
        if self._missing:
            return unresolvable(not_found("persistentvolumeclaim", self._missing[0]))
        return None if self._disks or self._exclusive else SKIP

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        storage, table = self._storage, nodes.table
        users = storage.followed(_Users, lambda: _Users(storage))
        in_use = sum(users.of_claims[pod.namespace, name] > 0 for name in self._exclusive)
        if not in_use and not self._disks:  # kube-scheduler skips the filter, so nominated pods do not count
            return []
        mounted = nodes.nothing()
        for disk in self._disks:
            log = users.of_disks[_disk_name(disk)]
            mounted |= nodes.any(
                table.cached((users, disk), partial(Tally, table, log, partial(self._clashes, [disk])))
            )
        taken = in_use + nodes.change(Tally(table, table.changes, self._same_named_claims)) > 0
        reason = self.claim_reason if storage.release.claim_in_use_reworded else self.old_claim_reason
        return [(mounted, unschedulable(self.disk_reason)), (taken & ~mounted, unschedulable(reason))]

    def causes(self, pod: Template, nodes: View) -> Causes:
        storage, table, everywhere = self._storage, nodes.table, nodes.rows.tolist()
        for name in self._missing:
            yield everywhere, causes.missing_claim(pod.namespace, name)
        if self._disks:
            rule = f"the disk of the volume {' or '.join(disk.name for disk in self._disks)} cannot be shared"
            for rows, users in occupants(Tally(table, table.changes, partial(self._clashes, self._disks)), nodes):
                yield rows, Cause("disk", rule, f"mounted by {named(users)}", references(users))
        placed = [other for pods in table.pods for other in pods.values() if other.template.namespace == pod.namespace]
        for name in sorted(self._exclusive):
            if users := [other for other in placed if name in _claim_names(storage, other.template)]:
                claim, found = storage.claims[f"{pod.namespace}/{name}"], f"in use by {named(users, with_node=True)}"
                yield everywhere, causes.of_claim("claimInUse", claim, "is ReadWriteOncePod", found, *references(users))

    def _clashes(self, disks: Sequence[PodVolume], other: Template) -> bool:
        return any(clash(disk, source) for source in self._storage.sources(other) for disk in disks)

    def _same_named_claims(self, other: Template) -> int:
        """Count another pod's claims that have the name of one of this pod's ReadWriteOncePod claims.

        For hypothetically added or removed pods, kube-scheduler compares names only, and ignores the namespace.
        """
        return sum(name in self._exclusive for name in _claim_names(self._storage, other))
