"""Which existing volume each node would give a claim that waits for its pod, and what was promised to earlier pods."""

from collections import defaultdict

import msgspec
import numpy as np

from labctl.kube.objects.storage import SELECTED_NODE, BindVolume, Claim, ClaimRef, Volume
from labctl.scheduler.framework.interface import Ints, Mask
from labctl.scheduler.plugins.volumes.storage import Storage

NO_VOLUME = 2**31  # above every volume's number


class Promises:
    """What the scheduler has told the volume controllers to do. It outlasts any change to the cluster's objects."""

    def __init__(self) -> None:
        self.volumes: dict[str, ClaimRef] = {}
        self.by_claim: dict[ClaimRef, str] = {}
        self.nodes: dict[ClaimRef, str] = {}  # where each claim's volume is to be provisioned

    def node_for(self, claim: Claim) -> str | None:
        return claim.metadata.annotations.get(SELECTED_NODE, self.nodes.get(reference(claim)))

    def binding(self, claim: Claim) -> BindVolume:
        held = reference(claim)
        return BindVolume(held, self.by_claim.get(held), None if held in self.by_claim else self.node_for(claim))

    def withdraw(self, claims: list[Claim]) -> None:
        for held in map(reference, claims):
            self.nodes.pop(held, None)
            self.volumes.pop(self.by_claim.pop(held, ""), None)


def reference(claim: Claim) -> ClaimRef:
    return ClaimRef(claim.metadata.name, claim.metadata.namespace or "default", claim.metadata.uid)


class VolumeIndex:
    """The volumes, numbered from the smallest. Of equal ones, the real scheduler takes any, and this the first."""

    def __init__(self, storage: Storage, promises: Promises) -> None:
        self._storage, self._promises = storage, promises
        self._volumes = sorted(storage.volumes.values(), key=lambda volume: (volume.size, volume.metadata.name))
        self._free = np.zeros(len(self._volumes), np.bool_)
        self._reserved: dict[ClaimRef, list[int]] = defaultdict(list)
        for number, volume in enumerate(self._volumes):
            if held_by := volume.spec.claim_ref or promises.volumes.get(volume.metadata.name):
                self._reserved[held_by].append(number)
            else:
                self._free[number] = volume.status.phase in ("", "Available")
        # Volumes of equal affinity form a group. A pair is a group and a node that can use its volumes.
        examples = {volume.terms: volume for volume in self._volumes}
        groups = {terms: group for group, terms in enumerate(examples)}
        reached = [storage.reach(volume).nonzero()[0] for volume in examples.values()]
        self._groups = np.array([groups[volume.terms] for volume in self._volumes], np.int64)
        self._pair_groups = np.repeat(np.arange(len(reached)), np.array([len(rows) for rows in reached], np.int64))
        self._pair_rows = np.concatenate([np.empty(0, np.int64), *reached])

    def match(self, claim: Claim, earlier: list[Ints]) -> Ints:
        """A volume's number for each node. `earlier` are the matches of the pod's other claims."""
        chosen = self._smallest((self._suitable(claim) & self._free).nonzero()[0], earlier)
        # A volume that names the claim is the only one for it, even on nodes that cannot reach that volume.
        for number in reversed(self._reserved_for(claim)):
            open_here = self._storage.everywhere()
            for taken in earlier:
                open_here &= taken != number
            reached = self._storage.reach(self._volumes[number])
            chosen = np.where(open_here, np.where(reached, number, NO_VOLUME), chosen)
        return chosen

    def promise(self, number: int, claim: Claim) -> None:
        self._promises.by_claim[reference(claim)] = self._volumes[number].metadata.name
        if self._free[number]:
            self._free[number] = False
            self._reserved[reference(claim)].append(number)
            self._promises.volumes[self._volumes[number].metadata.name] = reference(claim)

    def _smallest(self, numbers: Ints, earlier: list[Ints]) -> Ints:
        """Each earlier claim can have taken one of a group's smallest, so that many more are looked at."""
        smallest = np.full(self._storage.table.size, NO_VOLUME)
        for _ in range(len(earlier) + 1):
            by_group = np.full(len(self._volumes), NO_VOLUME)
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
        numbers = sorted(number for each in references for number in self._reserved.get(each, ()))
        return [number for number in numbers if self._holds(self._volumes[number], claim)]

    def _holds(self, volume: Volume, claim: Claim) -> bool:
        attributes = volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        alike = attributes or not self._storage.release.volume_attributes_classes
        return alike and volume.serves(claim, self._storage.class_name(claim))

    def _suitable(self, claim: Claim) -> Mask:
        def suits(volume: Volume) -> bool:
            return volume.selected_by(claim) and self._holds(volume, claim)

        alike = self._storage.class_name(claim), msgspec.json.encode(claim.spec)
        return self._storage.cached(alike, lambda: np.array([suits(volume) for volume in self._volumes], np.bool_))
