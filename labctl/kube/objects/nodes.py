"""The compact form of a node that the simulator works with."""

from functools import lru_cache
from typing import Annotated

from msgspec import Meta as Bounds
from msgspec import Struct

from labctl.kube.objects import unknown_fields
from labctl.kube.objects.fields import convert
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.quantity import Quantity
from labctl.kube.objects.resources import Totals, check_amounts, in_milli, in_units
from labctl.kube.objects.types import Amounts, Loose, Named, Taint


class Image(Loose, frozen=True):
    """A container image that a node has already pulled."""

    names: tuple[str, ...] = ()
    size_bytes: Annotated[int, Bounds(ge=-1, lt=2**50)] = 0


class Node(Struct, frozen=True):
    """The fields of a node that affect scheduling."""

    name: str
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    unschedulable: bool
    allocatable: Totals  # CPU in millicores, and other resources in whole units
    images: tuple[Image, ...]
    annotations: dict[str, str] = {}  # only users' own plugins read annotations
    features: tuple[str, ...] = ()  # the features that the node's kubelet declares


class _Spec(Loose, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _Status(Loose, frozen=True):
    capacity: Amounts = {}
    allocatable: Amounts = {}
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class NodeWithSpec(Named, frozen=True):
    """A Node object's metadata and spec, without its status."""

    spec: _Spec = _Spec()


class _Node(NodeWithSpec, frozen=True):
    status: _Status = _Status()


def node_from(obj: Object) -> Node:
    """Decode and check a Node object. If it has no allocatable amounts, its capacity is used."""
    given = convert(obj, _Node)
    if obj.get("spec"):
        unknown_fields.check(obj["spec"], unknown_fields.NODE_SPEC, "spec")
    status = given.status
    field, amounts = ("allocatable", status.allocatable) if status.allocatable else ("capacity", status.capacity)
    allocatable = _allocatable(field, tuple(amounts.items()))
    metadata, spec = given.metadata, given.spec
    return Node(
        metadata.name,
        metadata.labels,
        spec.taints,
        spec.unschedulable,
        allocatable,
        status.images,
        metadata.annotations,
        status.declared_features,
    )


@lru_cache(maxsize=256)
def _allocatable(field: str, amounts: tuple[tuple[str, Quantity], ...]) -> Totals:
    check_amounts(dict(amounts), f"status.{field}")
    return in_units(in_milli(dict(amounts)))
