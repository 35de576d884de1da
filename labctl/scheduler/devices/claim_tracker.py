"""Tracks which claims hold which devices, including the allocations that the scheduler has yet to write."""

from collections import defaultdict
from itertools import takewhile

from msgspec import Struct

from labctl.kube.cluster import Cluster
from labctl.kube.devices.types import Allocation, ClaimState, DeviceClaim, DeviceId, DeviceResult, ResourceClaim
from labctl.kube.objects.claims import CLAIM, ENTRY_ANNOTATION, EXTENDED_ANNOTATION
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Template
from labctl.kube.objects.quantity import milli
from labctl.kube.objects.types import PodResourceClaim
from labctl.scheduler.devices.inventory import PoolId
from labctl.scheduler.devices.reading import decoded


class AssumedAllocation(Struct, frozen=True):
    """An allocation that Reserve chose, and that is not in the claim's status yet."""

    allocation: Allocation
    as_json: Object
    pods: set[str]  # the keys of the pods that rely on it


class ClaimTracker:
    """The claims of one cluster. Call `sync` before reading it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.claims: dict[str, ClaimState] = {}
        self.assumed: dict[str, AssumedAllocation] = {}
        self.timed_out: set[str] = set()  # the claims whose devices did not meet their binding conditions in time
        self.left_over: set[str] = set()  # the claims for extended resources whose pods were not bound after all
        self.taken: dict[DeviceId, list[str]] = {}  # the claims that hold each device for themselves alone
        self.shares: dict[DeviceId, list[tuple[str, DeviceResult]]] = {}  # the claims that hold a share of each device
        self.version = 0  # rises with each change of a claim or an assumption
        self._made_for: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)  # by the pod's key and its entry
        self._counted: dict[str, tuple[DeviceResult, ...]] = {}
        self._pool_changes: dict[PoolId, int] = {}  # the version at which each pool's use last changed, oldest first
        self._read = 0

    def sync(self) -> "ClaimTracker":
        cluster = self._cluster
        if self._read != cluster.version(CLAIM):
            objects = cluster.objects[CLAIM]
            for key in cluster.changed_since(CLAIM, self._read):
                self._update(key, objects.get(key))
            if len(self.claims) != len(objects):  # `Cluster.trim` forgets deletions
                for key in self.claims.keys() - objects.keys():
                    self._update(key, None)
            self._read = cluster.version(CLAIM)
        return self

    def claim_key(self, pod: Template, entry: PodResourceClaim) -> str | None:
        """Return the key of the claim for an entry of spec.resourceClaims, or None if it has not been created yet."""
        if name := entry.resource_claim_name:
            return f"{pod.namespace}/{name}"
        for key in self._made_for.get((f"{pod.namespace}/{pod.name}", entry.name), ()):
            if (owner := self.claims[key].metadata.controller) and (owner.uid == pod.uid or not owner.uid):
                return key
        return None

    def spec(self, key: str) -> DeviceClaim:
        """Return what a claim asks for. This raises NotModelled for a field or an API version that labctl lacks."""
        return decoded(self._cluster.objects[CLAIM][key], ResourceClaim).spec.devices

    def allocation(self, key: str) -> Allocation | None:
        if assumed := self.assumed.get(key):
            return assumed.allocation
        return self.claims[key].status.allocation if key in self.claims else None

    def consumed(self, device: DeviceId, capacity: str) -> int:
        """Return how much of one capacity the device's shares consume, in thousandths."""
        return sum(milli(share.consumed_capacity.get(capacity, 0)) for _, share in self.shares.get(device, ()))

    def holders(self, device: DeviceId) -> list[str]:
        """Return the keys of the claims that hold the device or a share of it."""
        return [*self.taken.get(device, ()), *(key for key, _ in self.shares.get(device, ()))]

    def pools_changed_since(self, version: int) -> list[PoolId]:
        return [pool for pool, _ in takewhile(lambda each: each[1] > version, reversed(self._pool_changes.items()))]

    def assume(self, key: str, assumed: AssumedAllocation) -> None:
        self.assumed[key] = assumed
        self._count(key)

    def withdraw(self, key: str, pod: str) -> None:
        """Drop a pod from an assumed allocation. The last pod frees its devices."""
        if assumed := self.assumed.get(key):
            assumed.pods.discard(pod)
            if not assumed.pods:
                del self.assumed[key]
        self._count(key)

    def note_if_left_over(self, key: str) -> None:
        """Record a claim that an earlier attempt made for the extended resources of a pod that is still pending."""
        if (claim := self.claims.get(key)) and EXTENDED_ANNOTATION in claim.metadata.annotations:
            purpose = _purpose(key, claim)
            if purpose and (pod := self._cluster.pods.get(purpose[0])) and not pod.node:
                self.left_over.add(key)

    def _update(self, key: str, obj: Object | None) -> None:
        new = convert(obj, ClaimState) if obj else None
        if (old := self.claims.pop(key, None)) and (purpose := _purpose(key, old)):
            del self._made_for[purpose][key]
            if not self._made_for[purpose]:
                del self._made_for[purpose]
        if new:
            self.claims[key] = new
            if purpose := _purpose(key, new):
                self._made_for[purpose][key] = None
        if new is None:
            self.left_over.discard(key)
        elif not old and key not in self.assumed:
            self.note_if_left_over(key)
        if new is None or new.status.allocation:
            self.assumed.pop(key, None)
        if new is None or not new.status.allocation:
            self.timed_out.discard(key)
        self._count(key)

    def _count(self, key: str) -> None:
        """Bring `taken` and `shares` up to date with one claim. A device is not used up by admin access."""
        self.version += 1
        allocation, old = self.allocation(key), self._counted.pop(key, ())
        new = tuple([each for each in allocation.devices.results if not each.admin_access]) if allocation else ()
        if new:
            self._counted[key] = new
        if new == old:
            return
        for each in old:
            holders = self.shares if each.share_id else self.taken
            holders[each.id].remove((key, each) if each.share_id else key)  # type: ignore[arg-type]
            if not holders[each.id]:
                del holders[each.id]
        for each in new:
            if each.share_id:
                self.shares.setdefault(each.id, []).append((key, each))
            else:
                self.taken.setdefault(each.id, []).append(key)
        for each in (*old, *new):
            self._pool_changes.pop((each.driver, each.pool), None)
            self._pool_changes[each.driver, each.pool] = self.version


def _purpose(key: str, claim: ClaimState) -> tuple[str, str] | None:
    """Return the key of the pod that a claim was generated for, and the entry of spec.resourceClaims that it serves."""
    owner, annotations = claim.metadata.controller, claim.metadata.annotations
    if owner is None or owner.kind != "Pod":
        return None
    return f"{key.partition('/')[0]}/{owner.name}", annotations.get(ENTRY_ANNOTATION, "")
