"""Views an object as a tree of fields, in which the lists that Kubernetes merges item by item are maps."""

from collections.abc import Iterator
from typing import Any

from labctl.kube.objects.kinds import Object

Path = tuple[str, ...]

# The lists of a pod template that are merged item by item, with the fields that identify an item.
_MERGE_KEYS = {
    **dict.fromkeys(
        ("containers", "initContainers", "env", "volumes", "imagePullSecrets", "resourceClaims", "schedulingGates"),
        ("name",),
    ),
    "hostAliases": ("ip",),
    "ports": ("containerPort", "protocol"),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
    "volumeDevices": ("devicePath",),
    "volumeMounts": ("mountPath",),
}


class Items(dict[str, Any]):
    """A list's items by their merge keys, in the list's order."""


def item_key(field: str, item: Object) -> str:
    """Return the key of an item in the list called `field`."""
    return "/".join(str(item.get(name) or ("TCP" if name == "protocol" else "")) for name in _MERGE_KEYS.get(field, ()))


def tree_of(value: Any, field: str = "") -> Any:
    """Return a value with its merged lists as `Items`. Other lists are single values."""
    if isinstance(value, dict):
        return {name: tree_of(item, name) for name, item in value.items()}
    if not (field in _MERGE_KEYS and isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return value
    items = Items()
    for place, item in enumerate(value):
        key = item_key(field, item)
        items[f"{key}#{place}" if key in items else key] = tree_of(item)  # the API allows an env name twice
    return items


def value_of(tree: Any) -> Any:
    """Undo `tree_of`."""
    if isinstance(tree, Items):
        return [value_of(item) for item in tree.values()]
    return {name: value_of(item) for name, item in tree.items()} if isinstance(tree, dict) else tree


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each single value with its path. The order depends only on the order of list items."""
    if not (isinstance(tree, dict) and tree):
        yield path, tree
        return
    for name in tree if isinstance(tree, Items) else sorted(tree):
        yield from leaves(tree[name], (*path, name))


def within(fields: Any, path: Path) -> bool:
    """Whether a path is in a set of fields. A set is a tree in which True stands for all that is below it."""
    for name in path:
        if not isinstance(fields, dict):
            break
        fields = fields.get(name)
    return fields is True


def union(one: Any, other: Any) -> Any:
    """Return the fields that are in either of two sets."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return True if True in (one, other) else one or other
    return {name: union(one.get(name), other.get(name)) for name in one | other}


def present(fields: Object, tree: Object) -> Object:
    """Return the part of a set of fields that a tree has."""
    found = {
        name: present(below, tree[name]) if isinstance(below, dict) and isinstance(tree[name], dict) else below
        for name, below in fields.items()
        if name in tree
    }
    return {name: below for name, below in found.items() if below}
