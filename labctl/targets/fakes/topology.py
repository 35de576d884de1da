"""Topologies: YAML files that describe groups of fake nodes, and the Node objects built from them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from labctl.common import paths
from labctl.common.errors import InputError, suggestion
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object
from labctl.kube.validation import objects as validation
from labctl.kube.validation.names import check_name
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.fake_devices import DeviceGroup, device_class, slices
from labctl.targets.fake_nodes import CONTROL_PLANE

MAX_NODES = 20_000


class TopologyTaint(Struct, frozen=True, omit_defaults=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class Group(Struct, frozen=True, rename="camel"):
    """A group of identical nodes. A run of `#` in the name is replaced by each node's number, padded with zeros."""

    name: str
    cpu: str
    memory: str
    count: Annotated[int, Meta(ge=0)] = 1
    pods: Annotated[int, Meta(ge=0)] = 110
    control_plane: bool = False
    resources: dict[str, str] = {}
    labels: dict[str, str] = {}
    taints: tuple[TopologyTaint, ...] = ()
    zones: tuple[str, ...] = ()
    devices: tuple[DeviceGroup, ...] = ()

    def node_name(self, number: int) -> str:
        pattern = self.name if self.count == 1 or "#" in self.name else self.name + "#"
        return re.sub("#+", lambda run: str(number).zfill(len(run[0])), pattern)

    def node(self, number: int) -> Object:
        name = self.node_name(number)
        labels = {"kubernetes.io/arch": "amd64", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        if self.control_plane:
            labels[CONTROL_PLANE] = ""
        if self.zones:
            labels["topology.kubernetes.io/zone"] = self.zones[(number - 1) % len(self.zones)]
        resources = {"cpu": self.cpu, "memory": self.memory, "pods": str(self.pods), "ephemeral-storage": "100Gi"}
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels | self.labels},
            "spec": {"taints": msgspec.to_builtins(list(self.taints))} if self.taints else {},
            "status": {
                "capacity": resources | self.resources,
                "allocatable": resources | self.resources,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }


class Topology(Struct, frozen=True):
    """The content of a topology file."""

    groups: Annotated[tuple[Group, ...], Meta(min_length=1)] = msgspec.field(name="nodes")
    description: str | None = None

    def nodes(self) -> list[Object]:
        return [group.node(number) for group in self.groups for number in range(1, group.count + 1)]

    def objects(self) -> list[Object]:
        """Return the nodes, followed by the DeviceClasses and ResourceSlices for their devices."""
        drivers = dict.fromkeys(each.driver for group in self.groups for each in group.devices)
        numbered = ((group, number + 1) for group in self.groups if group.devices for number in range(group.count))
        published = [each for group, number in numbered for each in slices(group.node_name(number), group.devices)]
        return [*self.nodes(), *map(device_class, drivers), *published]


def available(folders: Sequence[Path] = ()) -> dict[str, Path]:
    """Return each topology's file by name. A file in one of the user's `folders` overrides a built-in topology."""
    return {
        file.stem: file
        for folder in (paths.shipped("topologies"), *reversed(folders))
        for file in sorted(folder.glob("[!.]*"))
        if file.suffix in (".yaml", ".yml")
    }


def load(name: str, folders: Sequence[Path] = ()) -> Topology:
    """Load a topology by name, such as `pair`. A size, as in `fleet:500`, sets the total number of nodes."""
    base, colon, size = name.partition(":")
    files = available(folders)
    if base not in files:
        raise InputError(f'There is no topology "{base}"{suggestion(base, files)}. Choose from {", ".join(files)}.')
    source = str(files[base])
    try:
        topology = documents.load_as(files[base].read_bytes(), source, Topology)
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from error
    if colon:
        topology = _resized(topology, name, size)
    _check(topology, source)
    return topology


def _resized(topology: Topology, name: str, size: str) -> Topology:
    """Return the topology with its last group resized, so that it has `size` nodes in total."""
    *fixed, last = topology.groups
    others = sum(group.count for group in fixed)
    if not re.fullmatch("[0-9]{1,9}", size) or not others < int(size) <= MAX_NODES:
        raise InputError(f'The size in the topology "{name}" must be a number from {others + 1} to {MAX_NODES}.')
    return Topology((*fixed, msgspec.structs.replace(last, count=int(size) - others)), topology.description)


def _check(topology: Topology, source: str) -> None:
    total = sum(group.count for group in topology.groups)
    if not 0 < total <= MAX_NODES:
        raise InputError(f"{source}: has {total} nodes, and a topology takes from 1 to {MAX_NODES}")
    for group in topology.groups:
        try:
            for step in range(len(group.zones) or 1):  # Check the longest name, and each zone.
                validation.check_details(node := group.node(group.count + step))
                validation.check_taints(node)
            for each in group.devices:
                check_name(each.driver, "devices.driver", "subdomain", 63)
            for obj in slices(group.node_name(group.count), group.devices):
                validation.check_readable(obj, DEFAULT)
        except InputError as error:
            raise InputError(f"{source}: the nodes {group.name}: {error}") from None
    names = Counter(group.node_name(number + 1) for group in topology.groups for number in range(group.count))
    [(name, count)] = names.most_common(1)
    if count > 1:
        raise InputError(f'{source}: {count} nodes are named "{name}"')
