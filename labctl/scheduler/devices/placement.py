"""The work of DynamicResources for a pod that needs devices, at each extension point."""

from collections.abc import Callable, Mapping
from functools import cache

import msgspec
import numpy as np

from labctl.common.errors import NotModelled
from labctl.kube.devices.types import MOST_CONSUMERS, Allocation, ClaimState, DeviceClaim
from labctl.kube.objects.claims import CLAIM, DEVICE_CLASS, SLICE
from labctl.kube.objects.fields import convert
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.selectors import NodeSelector
from labctl.scheduler.devices import binder, extended
from labctl.scheduler.devices.claim_tracker import AssumedAllocation
from labctl.scheduler.devices.fits import NO_FIT, Fits, Sites, preference
from labctl.scheduler.devices.inventory import Inventory
from labctl.scheduler.devices.pod_claims import claim_keys, tracker_of
from labctl.scheduler.devices.reading import check_features, check_in_files, missing
from labctl.scheduler.devices.requests import Requests
from labctl.scheduler.effects import PatchObject
from labctl.scheduler.framework.interface import (
    Handle,
    Ints,
    Mask,
    Status,
    Template,
    View,
    WaitUntil,
    error,
    normalized,
    unresolvable,
)

CANNOT_ALLOCATE = unresolvable("cannot allocate all claims")
INVALID_POOLS = unresolvable("invalid resource pools were encountered")
NOT_AVAILABLE = unresolvable("resourceclaim not available on the node")


class DevicePlacement:
    """Places the devices of one pod template. Call `prepare` before the other methods, in each cycle.

    `backed` has the name of the DeviceClass behind each extended resource that the pod requests.
    """

    def __init__(self, pod: Template, handle: Handle, backed: Mapping[str, str]) -> None:
        self._pod, self._handle, self._backed = pod, handle, backed
        self.tracker = tracker_of(handle.cluster, handle.shared)
        self._version = -1
        self.rejection: Status | None = None  # PreFilter's answer
        self.keys: list[str] = []  # all the pod's claims
        # These are in the order of `Requests.claims`, which may end with a claim for extended resources.
        self.unallocated: dict[str, DeviceClaim] = {}
        self.unavailable: dict[str, Mask] = {}  # for each allocated claim, the nodes that cannot use it
        self.fits: Fits | None = None  # None if there is nothing to allocate

    def prepare(self) -> Status | None:
        if self._version != self.tracker.sync().version:
            self.keys, self.unallocated, self.unavailable, self.fits = [], {}, {}, None
            self.rejection = self._read_claims() or self._find_fits()
            self._version = self.tracker.version
        if self.fits:
            self.fits.refresh()
        return self.rejection

    def refusals(self, nodes: View) -> list[tuple[Mask, Status]]:
        found, unfit = [], nodes.nothing()
        if fits := self.fits:
            refused = unfit = nodes.of(fits.points) == NO_FIT
            failing: dict[str, list[int]] = {}
            for row, problem in fits.errors.items():
                failing.setdefault(problem.message(self.claim_names), []).append(row)
            for message, rows in failing.items():
                found.append((mask := np.isin(nodes.rows, rows), error(message)))
                refused = refused & ~mask
            if nodes.needs_reasons and self._handle.release.skips_unusable_pools:
                found.append((invalid := refused & nodes.of(fits.sites.has_invalid_pool), INVALID_POOLS))
                refused = refused & ~invalid
            found.append((refused, CANNOT_ALLOCATE))
        if self.unavailable:
            found.append((nodes.of(np.logical_or.reduce(list(self.unavailable.values()))) & ~unfit, NOT_AVAILABLE))
        return found

    @property
    def claim_names(self) -> list[str]:
        return [*self.unallocated, f"{self._pod.namespace}/{extended.UNNAMED}"]

    def scores(self, nodes: View) -> Ints:
        """Score the feasible nodes by how early in their `firstAvailable` lists the satisfied subrequests are."""
        if self.fits is None:
            return np.zeros(nodes.size, np.int64)
        settled = sum(self._preference(key) for key in self.keys if key not in self.unallocated)
        return normalized(np.maximum(nodes.of(self.fits.points), 0) + settled)

    def deallocation(self, refused: Mask) -> PatchObject | None:
        """Return the patch that frees a claim which keeps the pod off one of these nodes, and has no other consumer."""
        for key, nodes in self.unavailable.items():
            claim = self.tracker.claims[key]
            is_unused = all(each.name == self._pod.name for each in claim.status.reserved_for)
            if is_unused and key not in self.tracker.assumed and (nodes & refused).any():
                return binder.deallocation(key, claim)
        return None

    def reserve(self, pod: str, node: str) -> Status | None:
        """Assume the devices that the search finds on this node, for the pod with this key."""
        if rejection := self.prepare():
            return rejection
        if self.fits:
            row = self._handle.nodes.rows[node]
            if self.fits.points[row] == NO_FIT:
                return CANNOT_ALLOCATE
            picks, claims = self.fits.search(row).run() or [], self.fits.requests_on(self._node(node)).claims
            for index, (key, claim) in enumerate(
                zip([*self.unallocated, extended.claim_key(pod)], claims, strict=False)
            ):
                own = [pick for pick in picks if pick.option.claim == index]
                as_json = binder.allocation_json(f"{key}/{self.tracker.version}", claim, own, node)
                self.tracker.assume(key, AssumedAllocation(convert(as_json, Allocation), as_json, {pod}))
        for key in self.keys:
            if assumed := self.tracker.assumed.get(key):
                assumed.pods.add(pod)
        return None

    def unreserve(self, pod: str) -> None:
        for key in (*self.keys, extended.claim_key(pod)):
            self.tracker.sync().withdraw(key, pod)
            if (claim := self.tracker.claims.get(key)) and binder.unmet_condition(claim):
                self.tracker.timed_out.add(key)
        self.tracker.note_if_left_over(extended.claim_key(pod))

    def pre_bind(self, pod: str, node: str, timeout: float) -> WaitUntil | None:
        keys, created = list(dict.fromkeys(self.keys)), []
        if self._backed and extended.claim_key(pod) in self.tracker.assumed:
            keys.append(extended.claim_key(pod))
            created.append(
                extended.claim_object(pod, extended.claim_for(self._pod.spec, self._lacking(self._node(node))))
            )
        consumer = {"resource": "pods", "name": pod.partition("/")[2]} | (
            {"uid": self._pod.uid} if self._pod.uid else {}
        )
        return binder.bind_claims(self.tracker, keys, consumer, timeout, created) if keys else None

    def _node(self, name: str) -> Node:
        return self._handle.nodes.nodes[self._handle.nodes.rows[name]]

    def _lacking(self, node: Node) -> dict[str, str]:
        """Return the backed resources that the node does not offer through a device plugin, each with its class."""
        return {name: device_class for name, device_class in self._backed.items() if not node.allocatable.get(name)}

    def _read_claims(self) -> Status | None:
        cluster = self._handle.cluster
        if isinstance(keys := claim_keys(self._pod, cluster, self.tracker), str):
            return unresolvable(keys)
        if len(set(keys)) < len(keys):
            raise NotModelled("a pod that lists one ResourceClaim twice")
        self.keys = keys
        for key in keys:
            claim = self.tracker.claims[key]
            if allocation := self.tracker.allocation(key):
                self._note_allocated(key, claim, allocation)
                continue
            self.unallocated[key] = self.tracker.spec(key)
            for request in self.unallocated[key].requests:
                for name, query in request.queries().items():
                    if query.device_class_name not in cluster.objects[DEVICE_CLASS]:
                        check_in_files(cluster, DEVICE_CLASS)
                        return unresolvable(f"request {name}: device class {query.device_class_name} does not exist")
        return None

    def _note_allocated(self, key: str, claim: ClaimState, allocation: Allocation) -> None:
        assumed, table = self.tracker.assumed.get(key), self._handle.nodes
        if len(assumed.pods if assumed else claim.status.reserved_for) >= MOST_CONSUMERS:
            raise NotModelled(f"the ResourceClaim {key} already has the most consumers allowed, {MOST_CONSUMERS}")
        if (unmet := binder.unmet_condition(claim)) and (unmet.status or key in self.tracker.timed_out):
            self.unavailable[key] = np.ones(table.size, np.bool_)
        elif selector := allocation.node_selector:
            self.unavailable[key] = table.cached((DevicePlacement, selector), lambda: self._outside(selector))

    def _outside(self, selector: NodeSelector) -> Mask:
        return np.array([not selector.selects(each.name, each.labels) for each in self._handle.nodes.nodes], np.bool_)

    def _find_fits(self) -> Status | None:
        cluster, table = self._handle.cluster, self._handle.nodes
        if not (self.unallocated or self._backed):
            return None
        check_features(cluster, "a DeviceClass", extendedResourceName=self._backed)
        check_in_files(cluster, SLICE)
        if self._backed and self.tracker.left_over:
            raise NotModelled(f"deleting the ResourceClaim {min(self.tracker.left_over)}, which a failed binding left")
        if holder := cluster.gaps.device_holder:
            raise missing(CLAIM, f"resource claims: the files do not show which devices the running pod {holder} has")
        claims = list(self.unallocated.values())
        for_extended = extended.claim_for(self._pod.spec, self._backed) if self._backed else None
        versions = cluster.version(SLICE), cluster.version(DEVICE_CLASS)
        key = Fits, versions, msgspec.json.encode((claims, for_extended, list(self._backed)))
        self.fits = table.cached(
            key, lambda: Fits(self._requests_by_node(claims), self._sites(), self.tracker, self._handle.release)
        )
        return None

    def _requests_by_node(self, claims: list[DeviceClaim]) -> Callable[[Node], Requests]:
        @cache
        def requests(*lacking: tuple[str, str]) -> Requests:
            more = [extended.claim_for(self._pod.spec, dict(lacking))] if lacking else []
            return Requests.of(self._handle.cluster, claims + more)

        return lambda node: requests(*self._lacking(node).items()) if self._backed else requests()

    def _sites(self) -> Sites:
        cluster, table, shared = self._handle.cluster, self._handle.nodes, self._handle.shared
        version = cluster.version(SLICE)
        if shared.get(Inventory, (None,))[0] != version:
            shared[Inventory] = version, Inventory(cluster)
        return table.cached((Sites, version), lambda: Sites(table, shared[Inventory][1]))

    def _preference(self, key: str) -> int:
        allocation, requests = self.tracker.allocation(key), self.tracker.spec(key).requests
        chosen = {each.request for each in allocation.devices.results} if allocation else set()
        lists = (each.queries() for each in requests if each.first_available)
        return preference(rank for names in lists for rank, name in enumerate(names) if name in chosen)
