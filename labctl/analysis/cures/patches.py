"""Describes an edit as a patch, in the two forms that the output has."""

from collections.abc import Iterator
from typing import Any

from labctl.kube.objects.kinds import Object

# The lists that a strategic merge patch merges item by item, each with the field that identifies an item.
_MERGE_KEYS = dict.fromkeys(("containers", "initContainers", "volumes"), "name") | {
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
}
# A JSON Patch replaces these fields whole, so that it also applies to a manifest that left parts of them to defaults.
_WHOLE_FIELDS = frozenset(
    ("resources", "ports", "tolerations", "nodeSelector", "topologySpreadConstraints", "taints")
) | {"nodeAffinity", "podAffinity", "podAntiAffinity", "selectors", "constraints"}


def strategic_patch(before: Object, after: Object) -> Object:
    """Return the strategic merge patch that turns `before` into `after`."""
    patch: Object = dict.fromkeys(name for name in before if name not in after)
    for name, new in after.items():
        if (old := before.get(name)) == new:
            continue
        if isinstance(old, dict) and isinstance(new, dict) and name != "selector":  # a budget's selector is replaced
            patch[name] = strategic_patch(old, new)
        elif old and name in _MERGE_KEYS:
            patch[name] = _list_patch(old, new, _MERGE_KEYS[name])
        else:
            patch[name] = new
    # The API server has defaulted rollingUpdate even where the files do not show it, and refuses it beside Recreate.
    return patch | {"rollingUpdate": None} if patch.get("type") == "Recreate" else patch


def _list_patch(before: list[Object], after: list[Object], key: str) -> list[Object]:
    names = [each.get(key) for each in before]
    if names != [each.get(key) for each in after] or len(set(names)) < len(names):
        return [*after, {"$patch": "replace"}]
    pairs = zip(before, after, strict=True)
    return [{key: new.get(key)} | strategic_patch(old, new) for old, new in pairs if old != new]


def json_patch(before: Any, after: Any, path: str) -> Iterator[Object]:
    """Yield the JSON Patch operations that turn `before` into `after`. The `add` operation also replaces a field."""
    if isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from json_patch(old, new, f"{path}/{index}")
        return
    for key in dict.fromkeys([*before, *after]):
        place = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in after:
            yield {"op": "remove", "path": place}
        elif before.get(key) == after[key]:
            continue
        elif key in before and key not in _WHOLE_FIELDS and isinstance(after[key], dict | list):
            yield from json_patch(before[key], after[key], place)
        else:
            yield {"op": "add", "path": place, "value": after[key]}
