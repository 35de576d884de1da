"""Merges a manifest into a stored object, as kubectl, Helm and server-side apply do.

All of them set the manifest's fields, remove the fields that they had set before, and leave others' fields alone.
"""

from typing import Any

from msgspec.structs import replace

from labctl.cluster.api.owners import Owners
from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base, deployment
from labctl.cluster.files import field_trees, fingerprints, infer_controllers, ownership, template_diff
from labctl.cluster.files.field_trees import Items
from labctl.cluster.files.ownership import Ownership
from labctl.kube.admission import drop_missing_features
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import CONTROLLERS, DIGEST, HASH_LABEL, REVISION_LABEL, UNKNOWN_DIGEST
from labctl.kube.objects.fields import convert, without_nulls
from labctl.kube.objects.kinds import Object, amended, is_stored, key, ref_of
from labctl.kube.objects.storage import Claim, Volume

_BOUND_BY_OTHERS: dict[str, type] = {"PersistentVolume": Volume, "PersistentVolumeClaim": Claim}
_ALWAYS_MERGED = ("metadata", "annotations")  # so that the time of a restart outlasts a manifest with no annotations
# The maps in a template in which the API server reads a null as an empty value, with that value.
_EMPTY_VALUES = {"nodeSelector": "", "labels": "", "annotations": "", "requests": "0", "limits": "0"}


def merged(store: Store, stored: Object, written: Object, owned: Ownership) -> Object:
    """Return the object that results from applying `written` over `stored`. A null in `written` clears a field."""
    given: Object = without_nulls(written)
    metadata = dict(stored["metadata"])
    for field in ("labels", "annotations"):
        kept = {
            name: value
            for name, value in (metadata.get(field) or {}).items()
            if field_trees.within(owned.others, ("metadata", field, name)) or name.startswith("labctl/")
        }
        metadata[field] = kept | given["metadata"].get(field, {})
    kind, result = given["kind"], given | {"metadata": metadata, "status": stored.get("status") or {}}
    if kind in CONTROLLERS:
        spec = merged_spec(stored, written, owned)
        owned = replace(owned, others=ownership.not_set_by(written, result | {"spec": spec}), guessed=False)
        if spec.get("template"):
            spec["template"] = _known_template(store, stored, written, spec["template"], owned)
        return replace(owned, unmutated="").on(result | {"spec": spec})
    if shape := _BOUND_BY_OTHERS.get(kind):
        convert(stored, shape)
        result = amended(result | {"spec": stored["spec"]}, spec=convert(given.get("spec", {}), dict[str, Any], "spec"))
        convert(result, shape)
    return result


def ownership_for(cluster: Cluster, stored: Object, written: Object) -> Ownership:
    """Return the ownership with which `written` is applied.

    An edited copy of a stored object replaces the whole spec, and so does a second manifest for a new object.
    """
    owned = ownership.of(stored)
    from_a_file = not (is_stored(stored) or cluster.inferred[ref_of(stored)].assumed)
    if is_stored(written) or (from_a_file and owned.guessed):
        return Ownership({"metadata": True})
    return owned


def merged_spec(stored: Object, written: Object, owned: Ownership) -> Object:
    """Return a workload's spec after an apply."""
    given = (with_nulls_stored(written) if owned.tool == "server-side" else written)["spec"]
    if not given.get("template"):
        given = {name: item for name, item in given.items() if name != "template"}
    tree = _overlay(
        field_trees.tree_of(stored["spec"]),
        owned.others.get("spec"),
        field_trees.tree_of(given),
        owned.tool != "kubectl",
    )
    found = field_trees.value_of(tree)
    # A strategic merge patch drops the rest of a Deployment's strategy (retainKeys). Server-side apply does not.
    if written["kind"] == "Deployment" and given.get("strategy") and owned.tool != "server-side":
        found["strategy"] = {name: found["strategy"][name] for name in given["strategy"]}
    spec: Object = without_nulls(found)
    if not given.get("template"):
        return spec | ({"template": stored["spec"]["template"]} if stored["spec"].get("template") else {})
    # labctl gave the stored template its revision label and its digest, and they do not describe the new one.
    metadata = spec["template"].get("metadata", {})
    metadata.get("labels", {}).pop(REVISION_LABEL, None)
    if not is_stored(written):
        metadata.get("annotations", {}).pop(DIGEST, None)
    return spec


def with_nulls_stored(workload: Object) -> Object:
    """Return a workload as the API server reads it when nulls reach it: `pool: null` in a nodeSelector is `pool: ""`.

    Client-side `kubectl apply`, and Helm 3 in an update, send no such nulls.
    """

    def filled(value: Any, field: str) -> Any:
        if isinstance(value, list):
            return [filled(item, "") for item in value]
        if not isinstance(value, dict):
            return value
        return {name: _EMPTY_VALUES.get(field) if item is None else filled(item, name) for name, item in value.items()}

    return workload | {"spec": filled(workload["spec"], "spec")}


def revisions(cluster: Cluster, owners: Owners, workload: Object) -> list[Object]:
    """Return a workload's stored ReplicaSets or ControllerRevisions."""
    found = (cluster.objects[each.kind][each.key] for each in owners.dependants(ref_of(workload)))
    return [each for each in found if is_stored(each) and base.template_in(each)]


def _overlay(stored: Any, others: Any, given: Any, by_field: bool) -> Any:
    """Return `given`, plus the fields of `stored` that are in the set `others`.

    kubectl removes a whole map that the manifest has dropped. With `by_field`, what others set in that map stays.
    """
    if not (isinstance(stored, dict) and isinstance(given, dict) and others):
        return given
    below = others if isinstance(others, dict) else dict.fromkeys(stored, True)
    found = type(given)(
        {name: _overlay(stored.get(name), below.get(name), item, by_field) for name, item in given.items()}
    )
    for name in (name for name in stored if name in below and name not in given):
        if below[name] is True:
            found[name] = stored[name]
        elif isinstance(stored[name], dict) and not isinstance(stored, Items) and (by_field or name in _ALWAYS_MERGED):
            left = _overlay(stored[name], below[name], type(stored[name])(), by_field)
            if template_diff.normal_value(name, field_trees.value_of(left)):
                found[name] = left
    if isinstance(found, Items) and [name for name in stored if name in given] == list(given):
        return Items({name: found[name] for name in stored if name in found})
    return found


def _known_template(store: Store, stored: Object, written: Object, new: Object, owned: Ownership) -> Object:
    """Return the stored template or an earlier revision's if it equals `new`, so that its pods are kept.

    Otherwise return `new`.
    """
    cluster, ref = store.cluster, ref_of(stored)
    old: Object | None = stored["spec"].get("template")
    if new is old:
        return new
    ours, inferred = _as_stored(cluster, new), cluster.inferred[ref].assumed
    if old and not inferred and is_unchanged(cluster, stored, written, new, owned):
        return old
    if ref.kind == "Deployment":
        return _earlier_replica_set(store, amended(without_nulls(written), spec={"template": new}), owned) or new
    if ref.kind not in ("StatefulSet", "DaemonSet") or (old and fingerprints.digest_of(old) == UNKNOWN_DIGEST):
        return new
    known = {base.revision_name(each): each for each in revisions(cluster, store.owners, stored)}
    revision = next((name for name, each in known.items() if fingerprints.has_template(each, ours, owned)), None)
    if revision is None:  # without ControllerRevisions, only the pods show the earlier templates
        ruled_out = {*known, None if inferred or not old else base.revision_of(old)}
        pods = (
            pod for pod in store.owners.pods_of(ref) if pod.template.labels.get(REVISION_LABEL, "") not in ruled_out
        )
        revision = infer_controllers.revision_among(new, pods, cluster)
    return new if revision is None else base.with_labels(new, base.labels_of(new) | {REVISION_LABEL: revision})


def is_unchanged(cluster: Cluster, stored: Object, written: Object, new: Object, owned: Ownership) -> bool:
    """Whether the merged template `new` equals the stored one."""
    old = stored["spec"]["template"]
    if stored["kind"] == "Job" and fingerprints.digest_of(old) == UNKNOWN_DIGEST:
        # A Job cannot roll, so only a change that the snapshot shows counts.
        return template_diff.contained(old, new)
    if fingerprints.has_template(base.with_template(stored, _as_stored(cluster, old)), _as_stored(cluster, new), owned):
        return True
    # A webhook that added to the last applied template's lists will do so again.
    unmutated = owned.unmutated or fingerprints.unmutated_digest(stored)
    return bool(unmutated) and unmutated == fingerprints.whole_digest(written["spec"]["template"])


def _as_stored(cluster: Cluster, template: Object) -> Object:
    """Return a template without the fields that the cluster's release would drop."""
    copy: Object = without_nulls(template)
    drop_missing_features(copy["spec"], cluster.release)
    return copy


def _earlier_replica_set(store: Store, given: Object, owned: Ownership) -> Object | None:
    """Return the template of the Deployment's ReplicaSet that equals the `given` Deployment's, if there is one.

    If an inferred ReplicaSet's pods match instead, that ReplicaSet gets the given template, and None is returned.
    """
    new = given["spec"]["template"]
    ours = _as_stored(store.cluster, new)
    for each in reversed(deployment.replica_sets(store, key(given))):
        if store.cluster.inferred[each.pods.ref].assumed:
            if any(template_diff.made_from(new, pod.template, store.cluster) for pod in list(each.pods)[:1]):
                pod_hash = each.obj["metadata"]["name"].removeprefix(f"{given['metadata']['name']}-")
                del store.cluster.inferred[each.pods.ref]
                store.put(deployment.replica_set_of(given, each.replicas, pod_hash))
                return None
        elif fingerprints.has_template(each.obj, ours, owned):
            return base.without_label(each.obj["spec"]["template"], HASH_LABEL)
    return None
