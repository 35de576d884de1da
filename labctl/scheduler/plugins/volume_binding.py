"""VolumeBinding rejects nodes that cannot reach the pod's bound volumes, or cannot get volumes for its other claims."""

from collections.abc import Iterator

import numpy as np

from labctl.kube.objects.selectors import Requirement, Selector, flatten, written
from labctl.kube.objects.storage import NO_PROVISIONER, Claim, StorageClass, Volume
from labctl.kube.objects.types import HOSTNAME
from labctl.scheduler.framework.causes import Causes
from labctl.scheduler.framework.interface import (
    SKIP,
    Event,
    Filter,
    Handle,
    Ints,
    Mask,
    Plugin,
    PreBind,
    PreFilter,
    Reserve,
    Status,
    Template,
    Unreserve,
    View,
    WaitUntil,
    unresolvable,
)
from labctl.scheduler.plugins.volumes import causes
from labctl.scheduler.plugins.volumes.binder import bind_claims
from labctl.scheduler.plugins.volumes.index import NO_VOLUME, AssumedBindings, VolumeIndex, reference
from labctl.scheduler.plugins.volumes.storage import Storage, Use, is_owner, not_found

LARGEST = 2**63 - 1  # the largest size that fits in an int64 array


def _unusable(pod: Template, use: Use) -> str | None:
    """Return kube-scheduler's reason why the pod cannot use this claim on any node, or None."""
    name, claim = use.name, use.claim
    if claim is None and use.ephemeral:
        return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    if claim is None:
        return not_found("persistentvolumeclaim", name)
    if claim.status.phase == "Lost":
        return f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{claim.spec.volume_name}"'
    if claim.metadata.deletion_timestamp is not None:
        return f'persistentvolumeclaim "{name}" is being deleted'
    if use.ephemeral and not is_owner(pod, claim):
        return f"PVC {claim.key} was not created for pod {pod.namespace}/{pod.name} (pod is not owner)"
    return None


def _hostnames(volume: Volume) -> set[str]:
    """Return the hostname label values in a volume's node affinity, which kube-scheduler treats as node names.

    Terms without a hostname requirement are ignored.
    """
    names: set[str] = set()
    for term in volume.terms or ():
        lists = [set(each.values) for each in term.match_expressions if (each.key, each.operator) == (HOSTNAME, "In")]
        names |= set.intersection(*lists) if lists else set()
    return names


def _misnamed(claim: Claim, volume: Volume, nodes: View, reached: Mask) -> Causes:
    """Yield causes for nodes that can reach the volume, but that PreFilter excludes as their name is not their
    hostname.
    """
    if names := _hostnames(volume):
        other = nodes.of(reached) & nodes.each(lambda node: node.name not in names)
        yield from causes.out_of_reach(claim, volume, f"a node named {' or '.join(sorted(names))}", [], nodes, other)


def _topologies(storage_class: StorageClass) -> list[Selector]:
    terms = (term.match_label_expressions for term in storage_class.allowed_topologies)
    return [tuple(Requirement(each.key, "In", each.values) for each in term) for term in terms if term]


class VolumeBinding(Plugin, PreFilter, Filter, Reserve, Unreserve, PreBind):
    unbound_reason = "pod has unbound immediate PersistentVolumeClaims"
    affinity_reason = "node(s) didn't match PersistentVolume's node affinity"
    old_affinity_reason = "node(s) had volume node affinity conflict"
    no_volume_reason = "node(s) didn't find available persistent volumes to bind"
    no_space_reason = "node(s) did not have enough free storage"
    missing_volume_reason = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
    events = Event.STORAGE | Event.NODE_ADDED | Event.NODE_LABEL

    def __init__(self, pod: Template, handle: Handle) -> None:
        self.timeout = handle.args["bindTimeoutSeconds"]
        self._storage = Storage.for_pod(pod, handle)
        self._assumed: AssumedBindings = handle.shared.setdefault(AssumedBindings, AssumedBindings())
        self._uses = self._storage.uses(pod)
        claims = [use.claim for use in self._uses if use.claim]
        self._bound = [self._storage.volumes.get(claim.spec.volume_name) for claim in claims if claim.bound]
        self._unbound = [claim for claim in claims if not claim.bound]
        self._refusals: list[tuple[Mask, Status]] = []
        self._checked_at: tuple[int, int] | None = None  # the counts of reservations and withdrawals at the last check

    def pre_filter(self, pod: Template, nodes: View) -> Status | set[str] | None:
        if not self._uses:
            return SKIP
        for use in self._uses:
            if reason := _unusable(pod, use):
                return unresolvable(reason)
        if not all(map(self._waits, self._unbound)):
            return unresolvable(self.unbound_reason)
        if not self._storage.release.local_volumes_name_nodes or None in self._bound:
            return None
        named = [names for volume in self._bound if volume and (names := _hostnames(volume))]
        return set.intersection(*named) if named else None

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        """Check the pod's volumes on each node.

        The result is reused until another pod reserves or releases a volume.
        """
        version = (self._assumed.reservations, self._assumed.withdrawals) if self._unbound else (0, 0)
        if self._checked_at != version:
            self._checked_at, self._refusals = version, self._check()
        return [(nodes.of(mask), status) for mask, status in self._refusals]

    def _check(self) -> list[tuple[Mask, Status]]:
        out_of_reach, missing = self._check_bound()
        no_volume, no_space = self._check_unbound()
        reworded = self._storage.release.volume_affinity_reworded
        refusals = (
            (out_of_reach, self.affinity_reason if reworded else self.old_affinity_reason),
            (no_volume, self.no_volume_reason),
            (no_space, self.no_space_reason),
            (missing, self.missing_volume_reason),
        )
        return [(mask, unresolvable(reason)) for mask, reason in refusals if np.count_nonzero(mask)]

    def causes(self, pod: Template, nodes: View) -> Causes:
        storage, everywhere = self._storage, nodes.rows.tolist()
        for use in self._uses:
            if (claim := use.claim) is None:
                yield everywhere, causes.missing_claim(pod.namespace, use.name)
            elif reason := _unusable(pod, use):
                yield everywhere, causes.of_claim("claim", claim, "cannot be used", reason)
            elif not claim.bound and not self._waits(claim):
                yield everywhere, causes.unbound(storage, claim)
            elif claim.bound and (volume := storage.volumes.get(claim.spec.volume_name)):
                yield from causes.unreachable(storage, claim, volume, nodes)
                if storage.release.local_volumes_name_nodes:
                    yield from _misnamed(claim, volume, nodes, storage.reach(volume))
            elif claim.bound:
                rule = f"is bound to the volume {claim.spec.volume_name}, which does not exist"
                yield everywhere, causes.of_claim("claim", claim, rule)
            elif (node := self._assumed.node_for(claim)) is not None:
                chosen = nodes.rows == storage.table.rows.get(node)
                rule = f"is being provisioned for the node {node}"
                yield nodes.rows[~chosen].tolist(), causes.of_claim("selectedNode", claim, rule, "", f"Node/{node}")
                yield from self._not_provisioned(claim, nodes, chosen)
        for claim, matched in self._matches():
            if self._waits(claim):
                yield from self._not_provisioned(claim, nodes, nodes.of(matched) == NO_VOLUME)

    def _not_provisioned(self, claim: Claim, nodes: View, needed: Mask) -> Causes:
        storage_class = self._storage.classes[self._storage.class_name(claim)]
        name, allowed = storage_class.metadata.name, nodes.of(self._provisions(storage_class))
        if storage_class.provisioner == NO_PROVISIONER:
            why = f"its class {name} does not provision volumes"
        else:
            why = (
                f"its class {name} provisions volumes only for {' or '.join(map(written, _topologies(storage_class)))}"
            )
        yield from causes.no_volume(self._storage, claim, why, nodes, needed & ~allowed)
        size, driver = claim.spec.resources.requests["storage"], storage_class.provisioner
        rule, found = (
            f"asks for {size} of the class {name}",
            f"{driver} publishes no CSIStorageCapacity that large here",
        )
        short = needed & allowed & ~nodes.of(self._has_space(storage_class, claim.size))
        cause = causes.of_claim("noSpace", claim, rule, found, f"StorageClass/{name}", driver=driver, size=str(size))
        yield nodes.rows[short].tolist(), cause

    def reserve(self, pod: Template, node: str) -> None:
        """Record the volume or node chosen for each claim, so that later pods respect that choice."""
        row = self._storage.table.rows[node]
        self._assumed.reservations += 1
        for claim, matched in list(self._matches()):
            if matched[row] == NO_VOLUME:
                self._assumed.nodes[reference(claim)] = node
            else:
                self._volumes().assume(int(matched[row]), claim)

    def unreserve(self, pod: Template, node: str) -> None:
        self._assumed.withdraw(self._unbound)

    def pre_bind(self, pod: Template, node: str) -> WaitUntil | None:
        return bind_claims(self._unbound, self._assumed, self.timeout) if self._unbound else None

    def _waits(self, claim: Claim) -> bool:
        """Whether the claim waits for its first consumer before it is bound."""
        storage_class = self._storage.class_of(claim)
        return storage_class is not None and storage_class.waits and not claim.spec.volume_name

    def _check_bound(self) -> tuple[Mask, Mask]:
        """Return the nodes that cannot reach a bound volume, and those rejected because a bound volume is missing.

        Each node is rejected only for the first volume that fails on it.
        """
        reached = self._storage.everywhere()
        for volume in self._bound:
            if volume is None:
                return ~reached, reached
            reached &= self._storage.reach_when_bound(volume)
        return ~reached, ~self._storage.everywhere()

    def _check_unbound(self) -> tuple[Mask, Mask]:
        """Return the nodes that can get no volume for some claim, and those with too little storage capacity.

        A claim with no existing volume on a node must be provisioned there. The first claim that fails decides the
        reason.
        """
        storage = self._storage
        passing, no_space = storage.everywhere(), ~storage.everywhere()
        needs: list[tuple[Claim, Mask]] = []
        for claim in self._unbound:
            if (node := self._assumed.node_for(claim)) is not None:
                passing &= View(storage.table).rows == storage.table.rows.get(node)
                needs.append((claim, storage.everywhere()))
        needs += [(claim, matched == NO_VOLUME) for claim, matched in self._matches()]
        for claim, needed in needs:
            storage_class = storage.classes[storage.class_name(claim)]
            passing &= ~needed | self._provisions(storage_class)
            no_space |= passing & needed & ~self._has_space(storage_class, claim.size)
            passing &= ~no_space
        return ~passing & ~no_space, no_space

    def _matches(self) -> Iterator[tuple[Claim, Ints]]:
        """Yield each unbound claim with the existing volume that it would get on each node, smallest claim first."""
        earlier: list[Ints] = []
        for claim in sorted(self._unbound, key=lambda claim: claim.size):
            if self._assumed.node_for(claim) is None:
                earlier.append(self._volumes().match(claim, earlier))
                yield claim, earlier[-1]

    def _volumes(self) -> VolumeIndex:
        return self._storage.followed(VolumeIndex, lambda: VolumeIndex(self._storage, self._assumed))

    def _provisions(self, storage_class: StorageClass) -> Mask:
        """Return the mask of the nodes for which the StorageClass can provision a volume."""
        allowed = ~self._storage.everywhere()
        if storage_class.provisioner == NO_PROVISIONER:
            return allowed
        for selector in _topologies(storage_class):
            allowed |= self._storage.table.matching(selector)
        return allowed if storage_class.allowed_topologies else ~allowed

    def _has_space(self, storage_class: StorageClass, size: int) -> Mask:
        """Return the mask of the nodes with a large enough CSIStorageCapacity, if the CSIDriver enables that check.

        Provisioning a volume does not reduce the published capacity.
        """
        storage, name = self._storage, storage_class.metadata.name
        driver = storage.drivers.get(storage_class.provisioner)
        if driver is None or not driver.spec.storage_capacity:
            return storage.everywhere()

        def largest() -> Ints:
            sizes = np.full(storage.table.size, -1)
            for capacity in storage.capacities.values():
                selector = flatten(capacity.node_topology)
                if capacity.storage_class_name == name and selector is not None:
                    np.maximum(sizes, min(capacity.largest, LARGEST), out=sizes, where=storage.table.matching(selector))
            return sizes

        return storage.cached(("capacity", name), largest) >= min(size, LARGEST)
