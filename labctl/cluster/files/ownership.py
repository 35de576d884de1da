"""Works out which of a stored object's fields were set by others than the tool that applies its manifest.

An apply removes a field that the new manifest lacks only if the tool had set it. kubectl records what it set in an
annotation, and the API server records it for every tool in `metadata.managedFields`. A snapshot keeps neither, only the
`Ownership` that follows from them.
"""

import zlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from labctl.cluster.controllers import base
from labctl.cluster.files import field_trees, helm, template_diff
from labctl.cluster.files.field_trees import Path
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object, amended

ANNOTATION = "labctl/ownership"
_SET_BY_COMMANDS = ("replicas", "paused", "suspend")  # by an autoscaler, or by kubectl scale, rollout or patch

_DEFAULT_STATEFUL_SET_STRATEGY = {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}


class Ownership(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """How a stored object was applied, and which of its fields the next apply leaves alone."""

    others: Object  # the set of fields that others have set
    tool: Literal["kubectl", "helm", "server-side"] = "kubectl"  # Helm 4 applies on the server side
    guessed: bool = False  # the input has no record of the last apply
    managers: dict[str, str] = {}  # by field token, the other manager with which a Helm 4 upgrade would conflict
    hidden: tuple[str, ...] = ()  # the tokens of the others' template fields that a snapshot left out
    unmutated: str = ""  # the digest of the last applied template, if a webhook added to it

    def on(self, obj: Object) -> Object:
        """Return the object with this ownership recorded in an annotation."""
        text = msgspec.json.encode(self).decode()
        return amended(obj, metadata={"annotations": base.annotations_of(obj) | {ANNOTATION: text}})


class _ManagedFields(Struct, frozen=True, rename="camel"):
    """One entry of `metadata.managedFields`."""

    manager: str = ""
    operation: str = ""
    subresource: str = ""
    fields_v1: Object = {}


def token(path: Path) -> str:
    """Return a short stand-in for a field's path, which may contain names that a snapshot does not show."""
    return f"{zlib.crc32(msgspec.json.encode(path)):08x}"


def of(stored: Object) -> Ownership:
    """Return the ownership of a stored object's fields, from the best record that the object has."""
    if text := base.annotations_of(stored).get(ANNOTATION):
        try:
            return msgspec.json.decode(str(text), type=Ownership)
        except msgspec.DecodeError as error:
            raise FieldError(f"metadata.annotations[{ANNOTATION}]", str(error)) from None
    entries = convert(stored["metadata"].get("managedFields") or [], list[_ManagedFields], "metadata.managedFields")
    last = template_diff.last_applied(stored)
    release_name = ("metadata", "annotations", helm.RELEASE_NAME)
    managers = {each.manager for each in entries if _lists(each, release_name)}
    if not (managers or last):  # a server-side apply, by the manager that set the pod template
        applies = (each for each in entries if each.operation == "Apply")
        managers = {each.manager for each in applies if _lists(each, ("spec", "template", "spec", "containers"))}
    if managers:
        return _from_managed_fields(stored, entries, managers)
    if last:
        return Ownership(not_set_by(last, stored))
    return _guessed(stored)


def not_set_by(manifest: Object, obj: Object) -> Object:
    """Return the set of an object's fields that a manifest does not mention."""
    return _others(_applied_part(obj), field_trees.tree_of(manifest), None, shared=False)


def _applied_part(obj: Object) -> Object:
    metadata = {name: obj["metadata"].get(name) or {} for name in ("labels", "annotations")}
    found: Object = field_trees.tree_of({"metadata": metadata, "spec": obj.get("spec") or {}})
    return found


def _others(stored: Object, ours: Object, theirs: Object | None, *, shared: bool) -> Object:
    """Return the set of the `stored` fields that are not `ours`. With `shared`, a field that both own counts too.

    `theirs` has the fields of the other managers, and is None if `ours` is a manifest.
    """
    found: Object = {}
    for name, value in stored.items():
        our_part, their_part = ours.get(name), (theirs or {}).get(name)
        if name not in ours or (shared and our_part == their_part == {}):
            found[name] = True
        elif isinstance(value, dict) and isinstance(our_part, dict):
            # In managedFields, a map with nothing listed under it may be owned as a whole.
            unlisted = theirs is not None and not our_part
            part = {key: item for key, item in value.items() if key in (their_part or ())} if unlisted else value
            found[name] = _others(part, our_part, None if theirs is None else their_part or {}, shared=shared)
    return {name: below for name, below in found.items() if below}


def _from_managed_fields(stored: Object, entries: list[_ManagedFields], managers: set[str]) -> Ownership:
    server_side = any(each.operation == "Apply" for each in entries if each.manager in managers)
    ours: Object = {}
    theirs: Object = {}
    conflicting: dict[str, str] = {}
    for each in entries:
        _add_fields(ours if each.manager in managers else theirs, each.fields_v1)
        if server_side and each.manager not in managers and helm.release_of(stored):
            paths = (path for path, _ in field_trees.leaves(_add_fields({}, each.fields_v1)))
            conflicting |= {token(path): each.manager for path in paths if path[:1] == ("spec",)}
    others = _others(_applied_part(stored), ours, theirs, shared=server_side)
    if not server_side:
        others = field_trees.union(others, {"spec": _lasting_defaults(stored.get("spec") or {})})
    return Ownership(others, "server-side" if server_side else "helm", managers=conflicting)


def _lasting_defaults(spec: Object) -> Object:
    """Return the set of a workload's defaults that matter if they stay.

    Whoever creates an object is listed as the owner of its defaults, but Helm 3 removes only what its chart had.
    """
    found: Object = {"template": {"spec": {"serviceAccount": True}}}  # the API server copies serviceAccountName here
    return found | ({"updateStrategy": True} if spec.get("updateStrategy") == _DEFAULT_STATEFUL_SET_STRATEGY else {})


def _add_fields(tree: Object, fields_v1: Any, field: str = "") -> Object:
    """Add the fields of a managedFields entry to a tree, and return the tree."""
    for step, below in fields_v1.items() if isinstance(fields_v1, dict) else ():
        kind, _, name = step.partition(":")
        if kind == "k":
            try:
                name = field_trees.item_key(field, msgspec.json.decode(name, type=Object))
            except msgspec.DecodeError as error:
                raise FieldError("metadata.managedFields", str(error)) from None
        if kind in ("f", "k"):
            _add_fields(tree.setdefault(name, {}), below, name)
    return tree


def _lists(entry: _ManagedFields, path: Path) -> bool:
    fields: Any = entry.fields_v1
    for name in path:
        fields = fields.get(f"f:{name}") if isinstance(fields, dict) else None
    return fields is not None


def _guessed(stored: Object) -> Ownership:
    """Guess the ownership of an object that has no record of it, as in a dump without managedFields."""
    spec: Object = {"selector": True} if stored["kind"] == "Job" else {}
    others = {"metadata": True, "spec": spec}
    is_helms = helm.release_of(stored) is not None
    if is_helms and stored["metadata"].get("generation") == 1:  # nobody has changed the spec that Helm created
        return Ownership(others, "helm")
    annotations = [template_diff.RESTARTED]
    if is_helms and isinstance(template := (stored.get("spec") or {}).get("template"), dict):
        # Tools restart pods by annotating the template. A checksum is the chart's own way of doing that.
        annotations += [name for name in template_diff.annotations_of(template) if "checksum" not in name]
    spec |= dict.fromkeys(_SET_BY_COMMANDS, True)
    spec["template"] = {"metadata": {"annotations": dict.fromkeys(annotations, True)}}
    return Ownership(others, "helm" if is_helms else "kubectl", guessed=True)
