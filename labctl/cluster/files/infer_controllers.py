"""Infers what a dump omits about its controllers, so that the simulated ones leave the dump's pods as they are."""

from collections import Counter
from collections.abc import Collection, Container, Iterable

from labctl.cluster.api.owners import Owned, Owners, controller_of
from labctl.cluster.controllers import base, deployment
from labctl.cluster.controllers.stateful_set import ordinal_of, revision_object
from labctl.cluster.files import admitted_changes, admitted_tolerations, template_diff
from labctl.kube.cluster import Cluster
from labctl.kube.objects.controllers import CONTROLLERS, HASH_LABEL, REVISION_LABEL, Controller
from labctl.kube.objects.fields import plain
from labctl.kube.objects.kinds import KINDS, Object, Ref, amended, is_stored, ref_of
from labctl.kube.objects.pods import Pod

_GENERATION = "deprecated.daemonset.template.generation"
# Words in a ReplicaFailure message, each with the kind of object that causes such a refusal.
_CAUSES = {
    "quota": "ResourceQuota",
    "usage per": "LimitRange",
    "limit": "LimitRange",
    "PriorityClass": "PriorityClass",
    "RuntimeClass": "RuntimeClass",
}


def complete(cluster: Cluster, applied: Collection[Ref] = (), resized: Container[str] = ()) -> Owners:
    """Add the controllers that a dump's pods name but the dump lacks, fill `cluster.inferred`, and index the owners.

    `applied` lists the controllers that the user's manifests will be applied over, and `resized` the pods that
    were changed in place.
    """
    owners = Owners(cluster)
    cluster.on_object.append(owners.object_changed)
    missing = [
        each for (kind, key), each in owners.pods.items() if kind in CONTROLLERS and key not in cluster.objects[kind]
    ]
    siblings = Counter(key.rpartition("-")[0] for kind, key in owners.pods if kind == "ReplicaSet")
    for owned in missing:
        cluster.put(_inferred(cluster, owned, applied, siblings))
    for key, replica_set in cluster.objects["ReplicaSet"].items():
        owner = controller_of(replica_set)
        if owner and owner.kind == "Deployment" and owner.key not in cluster.objects["Deployment"]:
            cluster.put(_inferred_deployment(cluster, owners, owner))
        elif owner and owner.kind == "Deployment":
            _share_spec(cluster, replica_set, cluster.objects["Deployment"][owner.key])
        _note_refusal(cluster, Ref("ReplicaSet", key))
    for key in cluster.objects["ReplicationController"]:
        _note_refusal(cluster, Ref("ReplicationController", key))
    for ref, owned in owners.pods.items():
        if ref.kind in CONTROLLERS and owned.active and cluster.objects[ref.kind][ref.key]["spec"].get("template"):
            if ref.kind in ("StatefulSet", "DaemonSet"):
                _note_revisions(cluster, owners, owned)
            _note_injected(cluster, owners, owned, resized)
    for key, stateful_set in list(cluster.objects["StatefulSet"].items()):
        owned = owners.pods_of(Ref("StatefulSet", key))
        if not owned.active and is_stored(stateful_set) and stateful_set["spec"].get("template"):
            _note_revisions(cluster, owners, owned)
    cluster.on_object.remove(owners.object_changed)
    return owners


def revision_among(template: Object, pods: Iterable[Pod], cluster: Cluster) -> str | None:
    """Return the revision label of the youngest of these pods that was created from the template, if any was."""
    examples = {pod.template.labels.get(REVISION_LABEL, ""): pod for pod in sorted(pods, key=lambda pod: pod.started)}
    made = (
        name for name, pod in reversed(examples.items()) if template_diff.made_from(template, pod.template, cluster)
    )
    return next(made, None)


def with_revision(controller: Object, revision: str) -> Object:
    template = controller["spec"]["template"]
    labelled = base.with_labels(template, base.labels_of(template) | {REVISION_LABEL: revision})
    return amended(controller, spec={"template": labelled})


def _stub(ref: Ref, spec: Object) -> Object:
    metadata = {"name": ref.name, "namespace": ref.namespace}
    return {"apiVersion": KINDS[ref.kind].api_version, "kind": ref.kind, "metadata": metadata, "spec": spec}


def _inferred(cluster: Cluster, owned: Owned, applied: Collection[Ref], siblings: Counter[str]) -> Object:
    """Return a controller that keeps exactly the pods in `owned`.

    It has no selector, so default spreading ignores it.
    """
    pods = list(owned.active.values())
    example = max(pods or owned, key=lambda pod: pod.started).template
    kind, key = owned.ref
    spec: Object = {
        "template": template_diff.from_pod(example),
        "parallelism" if kind == "Job" else "replicas": len(pods),
    }
    if kind in ("StatefulSet", "DaemonSet"):
        spec["updateStrategy"] = {"type": "OnDelete"}
    if kind == "DaemonSet":
        spec["template"]["spec"].get("affinity", {}).pop("nodeAffinity", None)
    if kind == "StatefulSet":
        spec |= _ordinals_and_claims(spec["template"]["spec"], owned)
    made = _stub(owned.ref, spec)
    pod_hash = example.labels.get(HASH_LABEL) or key.rpartition("-")[2]
    parent = key.removesuffix(f"-{pod_hash}")
    given = cluster.objects["Deployment"].get(parent)
    cluster.inferred.note(owned.ref, assumed=True)
    if (
        kind != "ReplicaSet"
        or parent == key
        or not (given or HASH_LABEL in example.labels or ("Deployment", parent) in applied)
    ):
        return made
    template = given and given["spec"].get("template")
    if given and template and (siblings[parent] == 1 or template_diff.made_from(template, example, cluster)):
        cluster.inferred.inherit(owned.ref, ref_of(given))
        return deployment.replica_set_of(given, len(pods), pod_hash)
    references = base.owned_by(given or _stub(Ref("Deployment", parent), {}), "", {})["ownerReferences"]
    return amended(made, metadata={"ownerReferences": references})


def _ordinals_and_claims(spec: Object, owned: Owned) -> Object:
    """Infer a StatefulSet's ordinals from its pods, and its volumeClaimTemplates from claims named after those pods."""
    ordinals = [max(ordinal_of(pod.key), 0) for pod in owned]
    name, claims = owned.ref.name, []
    for volume in spec.get("volumes", ()):
        claim = volume.get("persistentVolumeClaim", {}).get("claimName", "")
        if claim.rpartition("-")[0] == f"{volume['name']}-{name}":
            claims.append({"metadata": {"name": volume["name"]}})
    return {
        "ordinals": {"start": min(ordinals)},
        "replicas": max(ordinals) + 1 - min(ordinals),
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": claims,
    }


def _inferred_deployment(cluster: Cluster, owners: Owners, ref: Ref) -> Object:
    sets = [typed for each in owners.dependants(ref) if (typed := cluster.get(*each, Controller))]
    newest = max(
        sets,
        key=lambda each: (str(each.metadata.annotations.get(deployment.REVISION, "")).zfill(20), each.spec.replicas),
    )
    template = cluster.objects["ReplicaSet"][f"{ref.namespace}/{newest.metadata.name}"]["spec"].get("template")
    desired = str(newest.metadata.annotations.get(deployment.DESIRED))
    replicas = int(desired) if desired.isdecimal() and len(desired) < 9 else sum(each.spec.replicas for each in sets)
    cluster.inferred.note(ref, assumed=True)
    return _stub(ref, {"replicas": replicas, "template": template})


def _share_spec(cluster: Cluster, replica_set: Object, parent: Object) -> None:
    """Make a ReplicaSet share its Deployment's pod spec if the two are equal, which speeds up comparing them."""
    template = replica_set["spec"].get("template")
    if template and deployment.has_template(replica_set, parent):
        shared = template | {"spec": parent["spec"]["template"]["spec"]}
        cluster.put(amended(replica_set, spec={"template": shared}))


def _note_refusal(cluster: Cluster, ref: Ref) -> None:
    """Record that a controller's pods will still be refused, if its status reports a refusal (ReplicaFailure).

    If the files hold the quotas or policies that may be the cause, the simulator decides from those instead.
    """
    typed = cluster.get(*ref, Controller)
    for each in typed.status.conditions if typed else ():
        if (each.type, each.status) == ("ReplicaFailure", "True") and each.reason != "FailedDelete":
            kinds = {kind for words, kind in _CAUSES.items() if words in (each.message or "quota")}
            namespace = ref.namespace
            if not any(key.rpartition("/")[0] in ("", namespace) for kind in kinds for key in cluster.objects[kind]):
                cluster.inferred.note(ref, refusal=each.message or "the API refuses its pods (ReplicaFailure)")


def _note_injected(cluster: Cluster, owners: Owners, owned: Owned, resized: Container[str]) -> None:
    """Record what admission added to a controller's pods, such as containers and tolerations, for its new pods."""
    obj, pod = cluster.objects[owned.ref.kind][owned.ref.key], next(iter(owned.active.values())).template
    template, injected = obj["spec"]["template"], admitted_changes.of(obj, owned.active.values(), resized)
    for field, containers in (("containers", pod.spec.containers), ("initContainers", pod.spec.init_containers)):
        own = [each.get("name") for each in template["spec"].get(field) or ()]
        if len(containers) > len(own) and set(own) <= {each.name for each in containers}:
            injected[field] = [plain(each) for each in containers if each.name not in own]
    is_current = pod.labels.get(REVISION_LABEL, "") == base.labels_of(template).get(REVISION_LABEL)
    if is_current or owned.ref.kind not in ("StatefulSet", "DaemonSet"):
        revision = pod.labels.get(REVISION_LABEL)
        alike = (
            each.template for each in owned.active.values() if each.template.labels.get(REVISION_LABEL) == revision
        )
        if tolerations := admitted_tolerations.added_to(alike, template, cluster):
            injected["tolerations"] = tolerations
    if injected and (owned.ref.kind == "ReplicaSet" or is_current or template_diff.made_from(template, pod, cluster)):
        for ref in {owned.ref, owners.top(owned.ref)}:
            cluster.inferred.note(ref, injected=injected)


def _note_revisions(cluster: Cluster, owners: Owners, owned: Owned) -> None:
    """Label a StatefulSet's or DaemonSet's template with its real revision hash, from its status, history or pods."""
    obj, typed = cluster.objects[owned.ref.kind][owned.ref.key], cluster.get(*owned.ref, Controller)
    assert typed
    pods, generation = list(owned), typed.metadata.annotations.get(_GENERATION)
    revision: str | None = typed.status.update_revision or None
    if not revision:
        history = (cluster.objects[each.kind][each.key] for each in owners.dependants(owned.ref))
        matching = (each for each in history if template_diff.identical(base.template_in(each), base.template_in(obj)))
        revision = next(map(base.revision_name, matching), None)
    if not revision and generation:
        current = (
            pod.template.labels for pod in pods if pod.template.labels.get("pod-template-generation") == generation
        )
        revision = next(current, {}).get(REVISION_LABEL)
    if not (revision or _counts_no_updated_daemon(obj)):
        revision = revision_among(obj["spec"]["template"], pods, cluster)
    if revision is not None:
        cluster.put(obj := with_revision(obj, revision))
    if typed.kind == "StatefulSet":
        _note_current_revision(cluster, obj, typed.status.current_revision, pods)


def _counts_no_updated_daemon(obj: Object) -> bool:
    """Whether a DaemonSet's status says that all its pods are old, even if they look like its template."""
    status = obj.get("status") or {}
    return bool(status.get("currentNumberScheduled")) and not status.get("updatedNumberScheduled")


def _note_current_revision(cluster: Cluster, stateful_set: Object, current: str, pods: list[Pod]) -> None:
    """Store a StatefulSet's current revision, if its template is known from the spec or from a remaining pod."""
    by_ordinal = sorted(pods, key=lambda pod: ordinal_of(pod.key))
    current = current or next((pod.template.labels.get(REVISION_LABEL, "") for pod in by_ordinal), "")
    cluster.put(amended(stateful_set, status={"currentRevision": current}))
    template = stateful_set["spec"]["template"]
    if current != base.labels_of(template).get(REVISION_LABEL):
        examples = (pod.template for pod in pods if pod.template.labels.get(REVISION_LABEL, "") == current)
        template = next(map(template_diff.from_pod, examples), None)
    if (
        template
        and ref_of(made := revision_object(stateful_set, current, template)).key not in cluster.objects[made["kind"]]
    ):
        cluster.put(made)
