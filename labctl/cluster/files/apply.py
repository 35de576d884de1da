"""`kubectl apply` of an object over the one that the cluster has."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from labctl.cluster.api import validation
from labctl.cluster.api.owners import Ref
from labctl.cluster.api.store import Store, ref_of
from labctl.cluster.controllers import base, deployment
from labctl.cluster.files import dump, templates
from labctl.cluster.files.read import AppliedNode, Update
from labctl.kube.admission import drop_missing_features
from labctl.kube.objects.controllers import CONTROLLERS, HASH_LABEL, REVISION_LABEL
from labctl.kube.objects.fields import FieldError, blame, convert, describe, plain, without_nulls
from labctl.kube.objects.kinds import LAST_APPLIED, Object, amended, key
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.storage import Claim, Volume

# Where the last applied file is not known, these count as set by others: an autoscaler, or `kubectl rollout pause`.
_SET_BY_OTHERS = ("replicas", "paused", "suspend")
_BOUND_BY_OTHERS: dict[str, type] = {"PersistentVolume": Volume, "PersistentVolumeClaim": Claim}
LONGER_LEAD = 0.5  # the chance of each further round


def send_in_turn(store: Store, workloads: Iterable[Ref]) -> None:
    """kubectl sends one after another, so each has a lead over the next: one round of syncs, or by chance more."""
    waiting = deque(workloads)
    store.unsent.update(waiting)

    def send(_: str) -> None:
        store.unsent.remove(ref := waiting.popleft())
        store.enqueue(ref)
        if waiting:
            pause("")

    def pause(_: str) -> None:
        store.clock.soon(pause if store.random.random() < LONGER_LEAD else send, "")

    if waiting:
        store.clock.soon(send, "")


def apply_all(store: Store, updates: Iterable[Update], rest: Callable[[], None]) -> None:
    """`rest` runs the cluster until nothing more happens."""
    fresh: set[Ref] | None = None  # applied since the last rest; before the first, that is all of the new objects too
    for source, new, repeats in updates:
        if isinstance(new, AppliedNode):
            _apply_node(store, new)
            continue
        if repeats and not isinstance(new, Pod) and (fresh is None or ref_of(new) in fresh):
            rest()
            fresh = set()
        try:
            if isinstance(new, Pod):
                _apply_pod(store, new)
            else:
                _apply(store, new)
                if fresh is not None:
                    fresh.add(ref_of(new))
        except FieldError as error:
            raise blame(error, source, f"Pod {new.key}" if isinstance(new, Pod) else describe(new)) from None


def _apply(store: Store, given: Object) -> None:
    if stored := store.cluster.objects[given["kind"]].get(key(given)):
        merged = _merged(store, stored, given)
        if base.INFERRED not in base.annotations_of(stored):
            validation.check_rules(merged)
            validation.check_immutable(stored, merged)
        store.put(merged)
    else:
        store.put(given)


def _apply_pod(store: Store, given: Pod) -> None:
    """Little of a pod may change. A new image or toleration matters only to one that is pending."""
    if (old := store.cluster.pods.get(given.key)) is None:
        store.cluster.set_pod(None, given)
        return
    was, new = old.template, given.template
    spec = replace(
        new.spec,
        tolerations=was.spec.tolerations,
        containers=_with_images(new.spec.containers, was.spec.containers),
        init_containers=_with_images(new.spec.init_containers, was.spec.init_containers),
    )
    gated = bool(was.spec.scheduling_gates)
    if not gated and not templates.made_from({"spec": plain(spec)}, was, store.cluster):
        raise validation.pod_is_immutable()
    labels = was.labels | new.labels
    template = replace(was, labels=labels) if old.node else replace(new, labels=labels, owner=was.owner)
    if (template.labels, template.spec) != (was.labels, was.spec):
        store.cluster.set_pod(old, replace(old, template=template))


def _with_images(containers: tuple[Any, ...], others: tuple[Any, ...]) -> tuple[Any, ...]:
    images = {each.name: each.image for each in others}
    return tuple(replace(each, image=images.get(each.name, each.image)) for each in containers)


def _apply_node(store: Store, given: AppliedNode) -> None:
    """What the file does not mention stays."""
    new, old = given.node, store.cluster.nodes.get(given.node.name)
    if old is None:
        return
    unschedulable = new.unschedulable if "unschedulable" in given.mentions else old.unschedulable
    taints = new.taints if "taints" in given.mentions else old.taints
    if old.unschedulable and not unschedulable:
        taints = tuple(each for each in taints if each.key != "node.kubernetes.io/unschedulable")
    labels, room = old.labels | new.labels, old.allocatable | new.allocatable
    store.set_node(old, replace(old, labels=labels, taints=taints, unschedulable=unschedulable, allocatable=room))


def _merged(store: Store, stored: Object, written: Object) -> Object:
    given: Object = without_nulls(written)
    last = templates.last_applied(stored)
    metadata = dict(stored["metadata"])
    for field in ("labels", "annotations"):
        dropped = {*(last.get("metadata", {}).get(field) or ()), LAST_APPLIED, base.INFERRED, base.REFUSED}
        kept = {name: value for name, value in (metadata.get(field) or {}).items() if name not in dropped}
        metadata[field] = kept | given["metadata"].get(field, {})
    if last:
        metadata["annotations"][LAST_APPLIED] = msgspec.json.encode(given).decode()
    kind, merged = given["kind"], given | {"metadata": metadata, "status": stored.get("status") or {}}
    if kind in CONTROLLERS:
        template = (
            _template(store, stored, given, last) if "template" in given["spec"] else stored["spec"].get("template")
        )
        spec = _controller_spec(kind, stored["spec"], last.get("spec"), written["spec"]) | {"template": template}
        return amended(merged | {"spec": {}}, spec=spec)
    if shape := _BOUND_BY_OTHERS.get(kind):
        convert(stored, shape)
        merged = amended(merged | {"spec": stored["spec"]}, spec=convert(given.get("spec", {}), dict[str, Any], "spec"))
        convert(merged, shape)
    return merged


def _controller_spec(kind: str, stored: Object, former: Object | None, given: Object) -> Object:
    """`former` is that of the last applied file. Where that is not known, it is taken to have set nearly all."""
    generated = ("selector",) if kind == "Job" else ()
    former = former or dict.fromkeys(stored.keys() - {*_SET_BY_OTHERS, *generated})
    spec: Object = _three_way(stored, former, given | {"template": None})
    if kind == "Deployment" and given.get("strategy"):  # its patch strategy is retainKeys
        spec["strategy"] = {name: spec["strategy"][name] for name in given["strategy"]}
    return cast(Object, without_nulls(spec))


def _three_way(stored: Any, former: Any, given: Any) -> Any:
    """What is given, over those stored fields that the former file did not have. A given null clears one."""
    if not (isinstance(stored, dict) and isinstance(former, dict) and isinstance(given, dict)):
        return given
    kept = {name: value for name, value in stored.items() if name not in former}
    return kept | {name: _three_way(stored.get(name), former.get(name, {}), value) for name, value in given.items()}


def _template(store: Store, stored: Object, given: Object, last: Object) -> Object:
    """The stored template itself where the file does not change it, or that of an earlier revision that it matches."""
    new: Object = given["spec"]["template"]
    old: Object | None = stored["spec"].get("template")
    ref, inferred = (given["kind"], key(given)), base.INFERRED in base.annotations_of(stored)
    if old and not inferred:
        as_last_time = last.get("spec", {}).get("template")
        ours, theirs = _as_stored(store, new), _as_stored(store, old)
        if templates.same(ours, theirs) or (
            isinstance(as_last_time, dict) and templates.same(new, as_last_time) and templates.contained(ours, theirs)
        ):
            return old
    if ref[0] == "Deployment":
        return _earlier_revision(store, given) or new
    if ref[0] in ("StatefulSet", "DaemonSet"):
        outgoing = None if inferred or not old else base.revision_of(old)
        pods = (pod for pod in store.owners.pods_of(ref) if pod.template.labels.get(REVISION_LABEL, "") != outgoing)
        if (revision := dump.revision_among(new, pods, store.cluster)) is not None:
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
    for each in reversed(deployment.replica_sets(store, key(given))):
        old = each.obj["spec"].get("template")
        if base.INFERRED in base.annotations_of(each.obj):
            if any(templates.made_from(new, pod.template, store.cluster) for pod in list(each.pods)[:1]):
                pod_hash = each.obj["metadata"]["name"].removeprefix(f"{given['metadata']['name']}-")
                store.put(deployment.replica_set_of(given, each.replicas, pod_hash))
                return None
        elif old and templates.same(_as_stored(store, new), _as_stored(store, old)):
            return base.with_labels(old, {k: v for k, v in base.labels_of(old).items() if k != HASH_LABEL})
    return None
