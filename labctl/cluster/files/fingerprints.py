"""Lets a snapshot tell whether a manifest changes a pod template, although it leaves out most of the template.

Each template gets one short digest of all its fields, like Kubernetes' own pod-template-hash. No field has a digest of
its own, since a short value could be found from that by trying all values.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from labctl.cluster.api.owners import controller_of
from labctl.cluster.controllers import base
from labctl.cluster.files import field_trees, ownership, template_diff
from labctl.cluster.files.field_trees import Path
from labctl.cluster.files.ownership import Ownership, token
from labctl.kube.objects.controllers import CONTROLLERS, DIGEST, UNKNOWN_DIGEST
from labctl.kube.objects.fields import convert, without_nulls
from labctl.kube.objects.kinds import Object, Ref, amended, is_stored, ref_of
from labctl.kube.objects.redact import redact, redact_template

# A second digest, without the values that other tools have set, since no manifest has those. The annotation holds
# "DIGEST:SECOND", so that it no longer counts once the object has another template.
_OWN_DIGEST = "labctl/own-digest"
_TEMPLATE = ("spec", "template")
_CREDENTIAL = (
    r"(?:passw(?:or)?d|passphrase|pwd|token|secret|credentials?"
    r"|(?:access|account|admin|api|license|private|user)[-_.]?key)"
)
_NAMES_A_CREDENTIAL = re.compile(rf"{_CREDENTIAL}(?!.*(?:name|namespace|ref|id)$)", re.IGNORECASE)
_HOLDS_A_CREDENTIAL = re.compile(rf'://[^/]*@|{_CREDENTIAL}"?\s*[=:]', re.IGNORECASE)


class Redactor:
    """Turns objects into the form in which a snapshot holds them. Give it a workload before that one's revisions."""

    def __init__(self) -> None:
        self._hidden: dict[Ref | None, dict[str, Any]] = {}  # by workload, the result of `_hidden_values`

    def redact(self, obj: Object) -> Object:
        if obj["kind"] in ("Pod", "Node"):
            return redact(obj)
        template, owner = base.template_in(obj), controller_of(obj)
        kept = redact(base.with_template(obj, template) if template else obj | {"data": None})
        if obj["kind"] == "StorageClass" and obj.get("parameters"):
            kept = _annotated(kept, _map_digest(obj["parameters"]))
        is_revision = owner is not None and obj["kind"] in ("ReplicaSet", "ControllerRevision")
        owned = None if is_revision else ownership.of(obj)
        if template and not digest_of(template):
            fields = _fields(template)
            if obj["kind"] == "StatefulSet":
                kept = amended(kept, spec={"volumeClaimTemplates": redacted_claims(obj)})
            if owned:
                hidden = self._hidden[ref_of(obj)] = _hidden_values(template, fields, owned)
                owned = replace(owned, hidden=tuple(hidden), unmutated=unmutated_digest(obj))
            kept = _with_digests(kept, fields, self._hidden.get(owner if is_revision else ref_of(obj), {}))
        if owned and (template or not owned.guessed):
            return replace(owned, others=field_trees.present(owned.others, field_trees.tree_of(kept))).on(kept)
        return kept


def redact_all(objects: Iterable[Object]) -> list[Object]:
    """Return the objects as a snapshot holds them."""
    return list(map(Redactor().redact, objects))


def redacted_claims(stateful_set: Object) -> list[Object] | None:
    """Return a StatefulSet's volumeClaimTemplates as a snapshot holds them.

    Their annotations cannot be changed, so a digest stands for those that are left out.
    """
    found = []
    shown = redact(stateful_set)["spec"].get("volumeClaimTemplates") or ()
    for claim, kept in zip(stateful_set["spec"].get("volumeClaimTemplates") or (), shown, strict=True):
        annotations = without_nulls(template_diff.annotations_of(claim))
        hides = annotations != template_diff.annotations_of(kept)
        found.append(_annotated(kept, _map_digest(annotations)) if hides else kept)
    return found or None


def changes_parameters(stored: Object, given: Object) -> bool:
    """Whether a StorageClass has other parameters than the one that a snapshot holds."""
    return digest_of(stored) not in ("", _map_digest(given.get("parameters") or {}))


def uncompared(stored: Object, given: Object) -> list[str]:
    """Return the keys of the immutable values in `given` that a snapshot's `stored` object has no digest of."""
    if stored["kind"] == "StorageClass":
        pairs = [(stored, given.get("parameters") or {})]
    else:
        old, new = ((each.get("spec") or {}).get("volumeClaimTemplates") or () for each in (stored, given))
        pairs = list(zip(old, map(template_diff.annotations_of, new), strict=False))
    return [name for held, values in pairs if digest_of(held) for name in _credentials(values)]


def without_digest(obj: Object) -> Object:
    """Mark a workload from an older snapshot, which cannot show whether a manifest equals its template."""
    template = obj["spec"].get("template") if obj["kind"] in CONTROLLERS and isinstance(obj.get("spec"), dict) else None
    try:
        unmarked = template and is_stored(obj) and not digest_of(template)
        return base.with_template(obj, _annotated(template, UNKNOWN_DIGEST)) if template and unmarked else obj
    except (AttributeError, TypeError):  # the reader reports what is malformed
        return obj


def digest_of(template: Object) -> str:
    """Return the digest of a template from a snapshot, or an empty string for a complete template."""
    return str(template_diff.annotations_of(template).get(DIGEST, ""))


def has_template(holder: Object, new: Object, owned: Ownership) -> bool:
    """Whether a workload, ReplicaSet or ControllerRevision has the template `new`, which an apply has produced."""
    old = base.template_in(holder)
    if not old:
        return False
    digest = digest_of(old)
    if not digest or digest_of(new):
        return template_diff.identical(new, old)
    if template_diff.normal(redact_template(new)) != template_diff.normal(redact_template(old)):
        return False
    fields = _fields(new)
    if left_alone := set(owned.hidden) - fields.keys():
        return base.annotations_of(holder).get(_OWN_DIGEST) == f"{digest}:{_digest(fields, left_alone)}"
    return digest == _digest(fields)


def unmutated_digest(stored: Object) -> str:
    """Return the digest of kubectl's last applied template, if the stored template has all of it and more."""
    last, template = template_diff.last_template(stored), base.template_in(stored)
    if last and template and template_diff.contained(last, template) and not template_diff.same(last, template):
        return whole_digest(last)
    return ""


def whole_digest(template: Object) -> str:
    return _digest(_fields(template))


def _paths(template: Object) -> Iterator[tuple[Path, Any]]:
    return field_trees.leaves(field_trees.tree_of(template_diff.normal(without_nulls(template))), _TEMPLATE)


def _fields(template: Object) -> dict[str, Any]:
    """Return a template's values by field token, without the API server's defaults."""
    return {token(path): value for path, value in _paths(template)}


def _digest(fields: dict[str, Any], left_out: Collection[str] = ()) -> str:
    values = [(name, value) for name, value in fields.items() if name not in left_out]
    return hashlib.sha256(msgspec.json.encode([values, sorted(left_out)], order="sorted")).hexdigest()[:8]


def _map_digest(values: Object) -> str:
    """Return one digest of a whole map. It leaves out the values of credentials, so no guess of one can be tested."""
    values = dict(sorted(convert(values, Object).items()))
    return _digest(values, _credentials(values))


def _credentials(values: Object) -> list[str]:
    """Return the keys in a map whose name or value looks like a credential, and not like a reference to one."""
    return [
        name
        for name, text in values.items()
        if _NAMES_A_CREDENTIAL.search(name) or _HOLDS_A_CREDENTIAL.search(str(text))
    ]


def _hidden_values(template: Object, fields: dict[str, Any], owned: Ownership) -> dict[str, Any]:
    """Return the fields that others have set in a template and that a snapshot leaves out."""
    others = [token(path) for path, _ in _paths(template) if field_trees.within(owned.others, path)]
    shown = _fields(redact_template(template)) if others else {}
    return {name: fields[name] for name in others if name not in shown}


def _with_digests(redacted: Object, fields: dict[str, Any], hidden: dict[str, Any]) -> Object:
    digest = _digest(fields)
    found = base.with_template(redacted, _annotated(base.template_in(redacted), digest))
    if not hidden or any(fields.get(name) != value for name, value in hidden.items()):
        return found
    annotations = base.annotations_of(found) | {_OWN_DIGEST: f"{digest}:{_digest(fields, hidden)}"}
    return amended(found, metadata={"annotations": annotations})


def _annotated(template: Object, digest: str) -> Object:
    return amended(template, metadata={"annotations": template_diff.annotations_of(template) | {DIGEST: digest}})
