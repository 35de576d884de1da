"""The three-way merge of `kubectl apply`, between a stored object, its last applied manifest and a new manifest."""

from typing import Any

import msgspec

from labctl.cluster.api.store import Store
from labctl.cluster.controllers import base, deployment
from labctl.cluster.files import infer_controllers, template_diff
from labctl.kube.admission import drop_missing_features
from labctl.kube.objects.controllers import CONTROLLERS, HASH_LABEL, REVISION_LABEL
from labctl.kube.objects.fields import convert, without_nulls
from labctl.kube.objects.kinds import LAST_APPLIED, Object, amended, is_stored, key, ref_of
from labctl.kube.objects.storage import Claim, Volume

# If the last applied manifest is unknown, these fields are assumed to be set by an autoscaler or a kubectl command.
_SET_BY_OTHERS = ("replicas", "paused", "suspend")
_BOUND_BY_OTHERS: dict[str, type] = {"PersistentVolume": Volume, "PersistentVolumeClaim": Claim}
_MERGED_BY_NAME = ("containers", "initContainers")  # other lists are replaced whole


def merged(store: Store, stored: Object, written: Object) -> Object:
    """Return the object that results from applying `written` over `stored`. A null in `written` clears a field."""
    given: Object = without_nulls(written)
    last, metadata = _last_applied(store, stored, written), dict(stored["metadata"])
    for field in ("labels", "annotations"):
        dropped = last.get("metadata", {}).get(field) or ()
        kept = {name: value for name, value in (metadata.get(field) or {}).items() if name not in dropped}
        metadata[field] = kept | given["metadata"].get(field, {})
    kind, result = given["kind"], given | {"metadata": metadata, "status": stored.get("status") or {}}
    if kind in CONTROLLERS:
        metadata["annotations"][LAST_APPLIED] = msgspec.json.encode(written).decode()
        return result | {"spec": _controller_spec(store, stored, last.get("spec", {}), written)}
    if shape := _BOUND_BY_OTHERS.get(kind):
        convert(stored, shape)
        result = amended(result | {"spec": stored["spec"]}, spec=convert(given.get("spec", {}), dict[str, Any], "spec"))
        convert(result, shape)
    return result


def _last_applied(store: Store, stored: Object, written: Object) -> Object:
    """Return the manifest that was last applied to an object, or an empty one if that is unknown.

    An object from an earlier file is its own last manifest. An edited copy of a stored object, which has a uid, needs
    none, because it replaces the whole spec.
    """
    if is_stored(written):
        return {}
    from_a_file = not (is_stored(stored) or store.cluster.inferred[ref_of(stored)].assumed)
    return template_diff.last_applied(stored) or ({"spec": stored.get("spec")} if from_a_file else {})


def _controller_spec(store: Store, stored: Object, last: Object, written: Object) -> Object:
    """Return a workload's merged spec.

    If the last applied spec is unknown, it is assumed to have set every field but those in `_SET_BY_OTHERS` and a Job's
    selector.
    """
    kind, given = written["kind"], dict(written["spec"])
    template, generated = given.pop("template", None), ("selector",) if kind == "Job" else ()
    former = last or dict.fromkeys(stored["spec"].keys() - {*_SET_BY_OTHERS, *generated})
    spec = _three_way(stored["spec"], former | {"template": None}, given)
    if kind == "Deployment" and given.get("strategy"):  # its patch strategy is retainKeys
        spec["strategy"] = {name: spec["strategy"][name] for name in given["strategy"]}
    found: Object = without_nulls(spec)
    template = _template(store, stored, last.get("template"), written) if template else stored["spec"].get("template")
    return found | ({"template": template} if template else {})


def _three_way(stored: Any, former: Any, given: Any, field: str = "") -> Any:
    """Return `given`, plus the fields of `stored` that the `former` manifest did not set."""
    if field in _MERGED_BY_NAME and isinstance(given, list):
        return list(_three_way(_by_name(stored), _by_name(former), _by_name(given)).values())
    if not (isinstance(stored, dict) and isinstance(former, dict) and isinstance(given, dict)):
        return given
    own = {name: _three_way(stored.get(name), former.get(name, {}), item, name) for name, item in given.items()}
    return own | {name: item for name, item in stored.items() if name not in former and name not in given}


def _by_name(containers: Any) -> Object:
    listed = containers if isinstance(containers, list) else ()
    return {str(each.get("name")): each for each in listed if isinstance(each, dict)}


def _template(store: Store, stored: Object, last: Any, written: Object) -> Object:
    """Return a workload's merged pod template.

    If that equals the stored template or an earlier revision's, that one is returned, so that the pods made from it are
    kept.
    """
    old: Object | None = stored["spec"].get("template")
    new: Object = without_nulls(_three_way(old, last, written["spec"]["template"]))
    if REVISION_LABEL in base.labels_of(new):  # labctl added this label to the stored template
        new = base.without_label(new, REVISION_LABEL)
    ref = ref_of(stored)
    inferred = store.cluster.inferred[ref].assumed
    if old and not inferred:
        ours, theirs = _as_stored(store, new), _as_stored(store, old)
        # A webhook that has added to the stored template's lists will do so again.
        if template_diff.same(ours, theirs) or (
            written["spec"]["template"] == last and template_diff.contained(ours, theirs)
        ):
            return old
    if ref.kind == "Deployment":
        return _earlier_revision(store, amended(without_nulls(written), spec={"template": new})) or new
    if ref.kind in ("StatefulSet", "DaemonSet"):
        outgoing = None if inferred or not old else base.revision_of(old)
        pods = (pod for pod in store.owners.pods_of(ref) if pod.template.labels.get(REVISION_LABEL, "") != outgoing)
        if (revision := infer_controllers.revision_among(new, pods, store.cluster)) is not None:
            return base.with_labels(new, base.labels_of(new) | {REVISION_LABEL: revision})
    return new


def _as_stored(store: Store, template: Object) -> Object:
    """Return a template without the fields that the cluster's release would drop."""
    copy: Object = without_nulls(template)
    drop_missing_features(copy["spec"], store.cluster.release)
    return copy


def _earlier_revision(store: Store, given: Object) -> Object | None:
    """Return the template of the Deployment's ReplicaSet that equals the `given` Deployment's, if there is one.

    If an inferred ReplicaSet's pods match instead, that ReplicaSet gets the given template, and None is returned.
    """
    new = given["spec"]["template"]
    ours = _as_stored(store, new)
    for each in reversed(deployment.replica_sets(store, key(given))):
        old = each.obj["spec"].get("template")
        if store.cluster.inferred[each.pods.ref].assumed:
            if any(template_diff.made_from(new, pod.template, store.cluster) for pod in list(each.pods)[:1]):
                pod_hash = each.obj["metadata"]["name"].removeprefix(f"{given['metadata']['name']}-")
                del store.cluster.inferred[each.pods.ref]
                store.put(deployment.replica_set_of(given, each.replicas, pod_hash))
                return None
        elif old and template_diff.same(ours, _as_stored(store, old)):
            return base.without_label(old, HASH_LABEL)
    return None
