"""Makes a cure's edits in a user's objects, from its output alone."""

from labctl.kube.encoding.documents import load
from labctl.kube.objects.kinds import key

MERGE_KEYS = {"containers": "name", "ports": "containerPort", "topologySpreadConstraints": "topologyKey"}


def patched(value, patch, field=""):
    """Apply a strategic merge patch."""
    if isinstance(patch, list) and field in MERGE_KEYS and value:
        if {"$patch": "replace"} in patch:
            return patch[:-1]
        by_name = {each[MERGE_KEYS[field]]: each for each in patch}
        return [patched(each, by_name.get(each[MERGE_KEYS[field]], {})) for each in value]
    if not isinstance(patch, dict) or field == "selector":
        return patch
    merged = (value or {}) | {name: patched((value or {}).get(name), each, name) for name, each in patch.items()}
    return {name: each for name, each in merged.items() if each is not None}


def applied(objects, cure):
    """Return the objects with the cure made. Of several versions of an object, the last is edited."""
    objects = list(objects)
    for edit in cure.edits:
        patch = load(edit.yaml.encode(), "the cure")[0] if edit.yaml else edit.patch
        if edit.action == "create":
            objects.append(patch)
            continue
        place = max(at for at, obj in enumerate(objects) if f"{obj['kind']}/{key(obj)}" == edit.object)
        objects[place : place + 1] = [] if edit.action == "delete" else [patched(objects[place], patch)]
    return objects
