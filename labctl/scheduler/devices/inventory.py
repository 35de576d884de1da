"""The devices that drivers publish in ResourceSlices, grouped into pools as each node sees them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

import msgspec
from msgspec import Struct

from labctl.kube.cluster import Cluster
from labctl.kube.devices.types import Attribute, Device, DeviceId, Reach, ResourceSlice, SliceSpec
from labctl.kube.objects.claims import SLICE
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.quantity import milli
from labctl.scheduler.devices.reading import check_features, decoded

PoolId = tuple[str, str]  # the driver and the pool's name
Counters = dict[tuple[str, str], int]  # in thousandths, by the names of the counter set and the counter


class PublishedDevice(Struct, frozen=True, eq=False, gc=False):
    id: DeviceId
    spec: Device
    reach: Reach  # the device itself with perDeviceNodeSelection, and otherwise its slice
    model: int  # devices that are equal in all but their names have the same number
    counters: Counters  # what the device consumes of its pool's counters

    def attribute(self, name: str) -> Attribute | None:
        """Look up a fully qualified attribute. A slice may leave out the domain where it is the driver's name."""
        attributes = self.spec.attributes
        return attributes.get(name) or attributes.get(name.removeprefix(f"{self.id.driver}/"))


class _Slice(Struct, frozen=True, eq=False):
    name: str
    spec: SliceSpec
    devices: list[PublishedDevice]


class Pool(Struct, frozen=True, eq=False):
    """The newest generation of a pool, as one node sees it."""

    id: PoolId
    devices: list[PublishedDevice] = []  # those in the slices that reach the node, in the order of the search
    counters: Counters = {}
    counted: list[PublishedDevice] = []  # the devices that consume counters, in any slice
    incomplete: bool = False  # the driver has not published all the slices yet
    fault: str = ""  # why the pool is invalid

    @property
    def name(self) -> str:
        return "/".join(self.id)


class NodeDevices(Struct, frozen=True, eq=False):
    """The pools that one node can use, in the order of the search."""

    node: Node
    pools: list[Pool]
    devices: list[PublishedDevice]
    is_simple: bool  # whether the pools are sound, and each device is either free or taken, whatever the others are


class Inventory:
    """All the cluster's slices. It must be built again when one changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._release = cluster, cluster.release
        self._models: dict[tuple[str, bytes], int] = {}
        self._slices: dict[PoolId, list[_Slice]] = defaultdict(list)
        self._by_node: dict[str, list[_Slice]] = defaultdict(list)
        self._selecting: list[tuple[_Slice, list[Reach]]] = []  # the slices that do not name all their nodes
        self._pools: dict[tuple[_Slice, ...], Pool | None] = {}
        self._nodes: dict[str, NodeDevices] = {}
        for name, obj in sorted(cluster.objects[SLICE].items()):
            self._add(name, decoded(obj, ResourceSlice).spec)
        # Every node sees a slice of counters, so a fault in its pool affects them all.
        with_counters = (self._pool(pool, ()) for pool, each in self._slices.items() if _counter_slices(each))
        self._faulty = {pool.id: pool for pool in with_counters if pool and (pool.incomplete or pool.fault)}

    def of(self, node: Node) -> NodeDevices:
        known = self._nodes.get(node.name)
        if known is None or known.node is not node:
            known = self._nodes[node.name] = self._gather(node)
        return known

    def _add(self, name: str, spec: SliceSpec) -> None:
        where, per_device = f"{SLICE} {name}", spec.per_device_node_selection
        check_features(self._cluster, where, sharedCounters=spec.shared_counters, perDeviceNodeSelection=per_device)
        made = _Slice(name, spec, [self._device(where, spec, device) for device in spec.devices])
        self._slices[spec.driver, spec.pool.name].append(made)
        reaches: list[Reach] = [] if spec.shared_counters else [*spec.devices] if per_device else [spec]
        if all(each.node_name for each in reaches):
            for node in {each.node_name for each in reaches}:
                self._by_node[node].append(made)
        else:
            self._selecting.append((made, reaches))

    def _device(self, where: str, spec: SliceSpec, device: Device) -> PublishedDevice:
        model = spec.driver, msgspec.json.encode(msgspec.structs.replace(device, name=""))
        if model not in self._models:
            check_features(
                self._cluster,
                where,
                taints=device.taints,
                consumesCounters=device.consumes_counters,
                allowMultipleAllocations=device.allow_multiple_allocations,
                bindingConditions=device.binding_conditions,
                bindsToNode=device.binds_to_node,
            )
        consumed = device.consumes_counters
        counters = {(use.counter_set, name): milli(c.value) for use in consumed for name, c in use.counters.items()}
        reach = device if spec.per_device_node_selection else spec
        identity = DeviceId(spec.driver, spec.pool.name, device.name)
        return PublishedDevice(identity, device, reach, self._models.setdefault(model, len(self._models)), counters)

    def _gather(self, node: Node) -> NodeDevices:
        selected = (each for each, by in self._selecting if any(one.reaches(node.name, node.labels) for one in by))
        reaching: dict[PoolId, list[_Slice]] = defaultdict(list)
        for each in chain(self._by_node.get(node.name, ()), selected):
            reaching[each.spec.driver, each.spec.pool.name].append(each)
        found = self._faulty | {pool: self._pool(pool, slices) for pool, slices in reaching.items()}
        pools = sorted(filter(None, found.values()), key=_search_order)
        devices = [device for pool in pools for device in pool.devices]
        is_simple = not any(pool.incomplete or pool.fault or pool.counters for pool in pools) and not any(
            each.spec.allow_multiple_allocations or each.reach is each.spec for each in devices
        )
        return NodeDevices(node, pools, devices, is_simple)

    def _pool(self, pool: PoolId, reaching: Iterable[_Slice]) -> Pool | None:
        """Return a pool as a node sees it that these slices reach, or None if they are obsolete."""
        seen = tuple(sorted((*reaching, *_counter_slices(self._slices[pool])), key=lambda each: each.name))
        if seen not in self._pools:
            self._pools[seen] = self._build(pool, seen)
        return self._pools[seen]

    def _build(self, pool: PoolId, seen: tuple[_Slice, ...]) -> Pool | None:
        generation = max(each.spec.pool.generation for each in seen)
        own = whole = [each for each in seen if each.spec.pool.generation == generation]
        expected = own[0].spec.pool.resource_slice_count
        if len(own) != expected and self._release.skips_unusable_pools:
            if any(each.spec.pool.generation > generation for each in self._slices[pool]):
                return None
            whole = [each for each in self._slices[pool] if each.spec.pool.generation == generation]
            if len(whole) != expected:
                return Pool(pool, incomplete=True)
        devices = [device for each in own for device in each.devices]
        sets = [counter_set for each in own for counter_set in each.spec.shared_counters]
        counters = {(each.name, name): milli(counter.value) for each in sets for name, counter in each.counters.items()}
        counted = [device for each in whole for device in each.devices if device.counters]
        faults = chain(
            (f"duplicate device name {name}" for name in _repeated(each.spec.name for each in devices)),
            (f"duplicate counter set name {name}" for name in _repeated(each.name for each in sets)),
            (
                f"counter {'/'.join(name)} not found"
                for each in counted
                for name in each.counters
                if name not in counters
            ),
        )
        fault = next(faults, "")
        return Pool(pool, [] if fault else devices, counters, counted, len(whole) != expected, fault)


def _counter_slices(slices: list[_Slice]) -> list[_Slice]:
    return [each for each in slices if each.spec.shared_counters]


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]


def _search_order(pool: Pool) -> tuple[bool, PoolId]:
    """Sort pools as 1.36 does, with those that make a pod wait last. Earlier releases take them in a random order."""
    return any(each.spec.binding_conditions for each in pool.devices), pool.id
