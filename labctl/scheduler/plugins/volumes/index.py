"""Finds the existing volume that a WaitForFirstConsumer claim would get on each node, and tracks earlier choices."""

from collections import defaultdict

import msgspec
import numpy as np

from labctl.kube.cluster import Cluster
from labctl.kube.objects.storage import SELECTED_NODE, Claim, ClaimRef, Volume
from labctl.scheduler.framework.interface import Ints, Mask
from labctl.scheduler.plugins.volumes.storage import VOLUME, Storage

NO_VOLUME = 2**31  # means no match, and is higher than every volume's number


class AssumedBindings:
    """The volumes and nodes that Reserve has chosen for claims, like kube-scheduler's assume cache.

    They are kept for the scheduler's lifetime, even when plugins are set up again.
    """

    def __init__(self) -> None:
        self.volumes: dict[str, ClaimRef] = {}
        self.by_claim: dict[ClaimRef, str] = {}
        self.nodes: dict[ClaimRef, str] = {}  # where each claim's volume is to be provisioned
        self.reservations = self.withdrawals = 0  # how many times Reserve and Unreserve have run
        self._version = 0

    def catch_up(self, cluster: Cluster) -> None:
        """Drop the assumptions about volumes that have since been updated, as kube-scheduler's assume cache does."""
        for name in cluster.changed_since(VOLUME, self._version):
            self.volumes.pop(name, None)
        self._version = cluster.version(VOLUME)

    def node_for(self, claim: Claim) -> str | None:
        return claim.metadata.annotations.get(SELECTED_NODE, self.nodes.get(reference(claim)))

    def withdraw(self, claims: list[Claim]) -> None:
        self.withdrawals += 1
        for held in map(reference, claims):
            self.nodes.pop(held, None)
            self.volumes.pop(self.by_claim.pop(held, ""), None)


def reference(claim: Claim) -> ClaimRef:
    return ClaimRef(claim.metadata.name, claim.metadata.namespace or "default", claim.metadata.uid)


def _rank(volume: Volume) -> tuple[int, str]:
    return volume.size, volume.metadata.name


class VolumeIndex:
    """Matches claims to existing PersistentVolumes on all nodes at once.

    Free volumes are numbered in order of size, and volumes reserved for a claim get the numbers after them. Among
    volumes of equal size, kube-scheduler takes any, and this index takes the first by name.
    """

    def __init__(self, storage: Storage, assumed: AssumedBindings) -> None:
        self._storage, self._assumed = storage, assumed
        assumed.catch_up(storage.cluster)
        self._version, self._withdrawals = storage.cluster.version(VOLUME), assumed.withdrawals
        self._volumes = sorted(filter(self._is_free, storage.volumes.values()), key=_rank)
        self._numbers = {volume.metadata.name: number for number, volume in enumerate(self._volumes)}
        self._free = np.ones(len(self._volumes), np.bool_)
        self._reserved: dict[ClaimRef, set[int]] = defaultdict(set)
        self._suitables: dict[tuple[str, bytes], Mask] = {}
        # Volumes with the same node affinity form a group. The pair arrays list each group with each node that can
        # reach it.
        examples = {volume.terms: volume for volume in self._volumes}
        groups = {terms: group for group, terms in enumerate(examples)}
        reached = [storage.reach(volume).nonzero()[0] for volume in examples.values()]
        self._groups = np.array([groups[volume.terms] for volume in self._volumes], np.int64)
        self._pair_groups = np.repeat(np.arange(len(reached)), np.array([len(rows) for rows in reached], np.int64))
        self._pair_rows = np.concatenate([np.empty(0, np.int64), *reached])
        for name in storage.volumes:
            if name not in self._numbers:
                self._mark_taken(name)

    def catch_up(self) -> bool:
        """Apply the volume changes since the last call.

        Return False if a rebuild is needed because a volume is free again.
        """
        cluster, volumes = self._storage.cluster, self._storage.volumes
        self._assumed.catch_up(cluster)
        for name in cluster.changed_since(VOLUME, self._version):
            if name in volumes and self._is_free(volumes[name]):
                return False
            self._mark_taken(name)
        self._version = cluster.version(VOLUME)
        return self._withdrawals == self._assumed.withdrawals

    def _holder(self, volume: Volume) -> ClaimRef | None:
        return volume.spec.claim_ref or self._assumed.volumes.get(volume.metadata.name)

    def _is_free(self, volume: Volume) -> bool:
        return not self._holder(volume) and volume.status.phase in ("", "Available")

    def _mark_taken(self, name: str) -> None:
        """Record that a volume is deleted or not free.

        A reserved volume gets a new number, which replaces its old one.
        """
        if (number := self._numbers.pop(name, NO_VOLUME)) < len(self._free):
            self._free[number] = False
        if (volume := self._storage.volumes.get(name)) and (holder := self._holder(volume)):
            self._numbers[name] = len(self._volumes)
            self._reserved[holder].add(len(self._volumes))
            self._volumes.append(volume)

    def match(self, claim: Claim, earlier: list[Ints]) -> Ints:
        """Return the number of the claim's volume on each node. `earlier` has the matches of the pod's other claims."""
        chosen = self._smallest((self._suitable(claim) & self._free).nonzero()[0], earlier)
        # A volume whose claimRef names the claim is its only choice, even on nodes that cannot reach that volume.
        for number in reversed(self._reserved_for(claim)):
            open_here = self._storage.everywhere()
            for taken in earlier:
                open_here &= taken != number
            reached = self._storage.reach(self._volumes[number])
            chosen = np.where(open_here, np.where(reached, number, NO_VOLUME), chosen)
        return chosen

    def assume(self, number: int, claim: Claim) -> None:
        volume = self._volumes[number]
        self._assumed.by_claim[reference(claim)] = volume.metadata.name
        if self._is_free(volume):
            self._assumed.volumes[volume.metadata.name] = reference(claim)
            self._mark_taken(volume.metadata.name)

    def _smallest(self, numbers: Ints, earlier: list[Ints]) -> Ints:
        """Return, for each node, the smallest of these volumes that it can reach and that no earlier claim has taken.

        Each earlier claim can take one volume of a group, so one more volume per group is examined for each.
        """
        smallest = np.full(self._storage.table.size, NO_VOLUME)
        for _ in range(len(earlier) + 1):
            by_group = np.full(len(self._free), NO_VOLUME)
            np.minimum.at(by_group, self._groups[numbers], numbers)
            offered = by_group[self._pair_groups]
            for taken in earlier:
                offered[offered == taken[self._pair_rows]] = NO_VOLUME
            np.minimum.at(smallest, self._pair_rows, offered)
            numbers = numbers[by_group[self._groups[numbers]] != numbers]
        return smallest

    def _reserved_for(self, claim: Claim) -> list[int]:
        exact = reference(claim)
        references = {exact, ClaimRef(exact.name, exact.namespace)}
        found = {number: self._volumes[number] for each in references for number in self._reserved.get(each, ())}
        current = (number for number, volume in found.items() if self._numbers.get(volume.metadata.name) == number)
        return sorted(
            (number for number in current if self._holds(found[number], claim)), key=lambda n: _rank(found[n])
        )

    def _holds(self, volume: Volume, claim: Claim) -> bool:
        attributes = volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        same = attributes or not self._storage.release.volume_attributes_classes
        return same and volume.serves(claim, self._storage.class_name(claim))

    def _suitable(self, claim: Claim) -> Mask:
        def suits(volume: Volume) -> bool:
            return volume.selected_by(claim) and self._holds(volume, claim)

        same = self._storage.class_name(claim), msgspec.json.encode(claim.spec)
        if same not in self._suitables:
            self._suitables[same] = np.array(list(map(suits, self._volumes[: len(self._free)])), np.bool_)
        return self._suitables[same]
