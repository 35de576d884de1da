"""What `kubectl apply` makes of a stored object, the file that was last applied, and a new file."""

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

# Where the last applied file is not known, these count as set by others: an autoscaler, or `kubectl rollout pause`.
_SET_BY_OTHERS = ("replicas", "paused", "suspend")
_BOUND_BY_OTHERS: dict[str, type] = {"PersistentVolume": Volume, "PersistentVolumeClaim": Claim}
_MERGED_BY_NAME = ("containers", "initContainers")  # other lists are replaced whole


def merged(store: Store, stored: Object, written: Object) -> Object:
    """`written` still has its nulls, which clear fields."""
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
    """An object that came from an earlier file is that file. An edited copy is meant as a whole, so it has none."""
    if is_stored(written):
        return {}
    from_a_file = not (is_stored(stored) or store.cluster.inferred[ref_of(stored)].assumed)
    return template_diff.last_applied(stored) or ({"spec": stored.get("spec")} if from_a_file else {})


def _controller_spec(store: Store, stored: Object, last: Object, written: Object) -> Object:
    """Where the last applied spec is not known, it is taken to have set nearly all."""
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
    """What is given, with those stored fields that the former file did not have."""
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
    """The stored template itself where the file does not change it, or that of an earlier revision that it matches."""
    old: Object | None = stored["spec"].get("template")
    new: Object = without_nulls(_three_way(old, last, written["spec"]["template"]))
    if REVISION_LABEL in base.labels_of(new):  # with which labctl has marked the old one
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
    """Without the fields that this release drops."""
    copy: Object = without_nulls(template)
    drop_missing_features(copy["spec"], store.cluster.release)
    return copy


def _earlier_revision(store: Store, given: Object) -> Object | None:
    """A ReplicaSet that only its pods told of is given the file's template, if they were made from it."""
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
