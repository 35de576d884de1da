"""Detects workloads whose template a user edited inside a dump, by comparing the template with their pods.

An edited workload keeps its uid and status, so only its pods show the edit. Admission also adds to a pod, and webhooks
may change its requests and image registries. Those differences do not count as edits.
"""

from collections.abc import Container, Iterator

from msgspec import Struct

from labctl.cluster.api.owners import Owners, controller_of
from labctl.cluster.controllers import base, deployment
from labctl.cluster.controllers.stateful_set import revision_object
from labctl.cluster.files import merge, template_diff
from labctl.cluster.files.admitted_changes import AUTOSCALED
from labctl.kube.cluster import Cluster
from labctl.kube.objects import resources
from labctl.kube.objects.controllers import REVISION_LABEL, Controller
from labctl.kube.objects.kinds import Object, Ref, amended, is_stored, ref_of
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.types import PodSpec

_CHOSEN_LATER = "auto"  # an image for Istio's webhook to fill in


class Edit(Struct, frozen=True):
    """A difference between a workload's template and its pods."""

    what: str  # the field that differs
    certain: bool  # False if a webhook may have caused the difference, in which case no rollout is simulated


def detect(cluster: Cluster, owners: Owners, updated_pods: Container[str]) -> dict[Ref, Edit]:
    """Return the edited workloads. Where an edit is certain, mark the pods as outdated, so that a rollout follows."""
    found = dict.fromkeys(_unlike_their_revision(cluster, owners), Edit("spec", True))
    found |= dict.fromkeys(_rescaled(cluster), Edit("replicas", True))
    for ref, top, pods in _up_to_date(cluster, owners):
        if edit := _edit(cluster, cluster.objects[top.kind][top.key], pods, updated_pods):
            found[top] = edit
            if edit.certain:
                _outdate(cluster, cluster.objects[ref.kind][ref.key], pods[0].template)
    return found


def _unlike_their_revision(cluster: Cluster, owners: Owners) -> Iterator[Ref]:
    """Yield each workload whose template differs from its own ControllerRevision, after giving it a new revision."""
    for kind in ("StatefulSet", "DaemonSet"):
        for obj in list(cluster.objects[kind].values()):
            template = base.template_in(obj)
            history = {
                base.revision_name(each): base.template_in(each) for each in merge.revisions(cluster, owners, obj)
            }
            own = history.get(base.labels_of(template).get(REVISION_LABEL, ""))
            if own and not template_diff.identical(template, own):
                cluster.put(base.with_template(obj, base.without_label(template, REVISION_LABEL)))
                yield ref_of(obj)


def _rescaled(cluster: Cluster) -> Iterator[Ref]:
    """Yield each Deployment that wants more replicas than it did when it last scaled its ReplicaSets."""
    for obj in cluster.objects["ReplicaSet"].values():
        desired = str(base.annotations_of(obj).get(deployment.DESIRED))
        if obj["spec"].get("replicas") and desired.isdecimal() and len(desired) < 9 and (owner := controller_of(obj)):
            parent = cluster.objects["Deployment"].get(owner.key) if owner.kind == "Deployment" else None
            if parent and is_stored(parent) and parent["spec"].get("replicas", 1) > int(desired):
                yield owner


def _up_to_date(cluster: Cluster, owners: Owners) -> Iterator[tuple[Ref, Ref, list[Pod]]]:
    """Yield (owner, workload, pods) for the pods that count as up to date, but were not compared with the template."""
    for ref, owned in owners.pods.items():
        obj = cluster.objects[ref.kind][ref.key] if ref.kind in ("ReplicaSet", "StatefulSet", "DaemonSet") else None
        if not obj or not (template := obj["spec"].get("template")) or cluster.inferred[ref].assumed:
            continue
        # Editing a dumped ReplicaSet starts no rollout. A ReplicaSet missing from the dump has its Deployment's
        # template.
        top = controller_of(obj) if ref.kind == "ReplicaSet" and not is_stored(obj) else ref
        if not top or top.kind == "ReplicaSet" or not is_stored(cluster.objects[top.kind].get(top.key, obj)):
            continue
        revision = base.labels_of(template).get(REVISION_LABEL)
        pods = [pod for pod in owned.active.values() if pod.template.labels.get(REVISION_LABEL) == revision]
        if pods and not (top.kind == "Deployment" and _has_only_old_pods(cluster, top)):
            yield ref, top, pods


def _has_only_old_pods(cluster: Cluster, deployment: Ref) -> bool:
    """Whether a Deployment's status reports no updated pods, as when it is paused or its new pods are refused."""
    typed = cluster.get(*deployment, Controller)
    return bool(typed and typed.status.conditions and not typed.status.updated_replicas)


def _edit(cluster: Cluster, workload: Object, pods: list[Pod], updated_pods: Container[str]) -> Edit | None:
    """Return how a workload's template differs from its pods, or None if any pod matches it."""
    edit = None
    examples = {(id(each.template.spec), each.key in updated_pods): each for each in pods}
    for (_, updated), pod in examples.items():
        if not (edit := _difference(cluster, workload, pod, updated)):
            break
    return edit


def _difference(cluster: Cluster, workload: Object, pod: Pod, updated: bool) -> Edit | None:
    """Return how a workload's template differs from one pod, if at all.

    If the pod was `updated` in place, that update may explain different requests or images.
    """
    template = workload["spec"]["template"]
    if template_diff.made_from(template, pod.template, cluster):
        return None
    applied = template_diff.last_template(workload)
    if applied and template_diff.same(applied, template):
        return None
    if not (made := template_diff.made(template, pod.template, cluster, stored=True)):
        return None  # the template has a field that the simulator does not know
    if what := _missing_part(made.spec, pod.template):
        return Edit(what, not (updated and what == "image"))
    resized = updated or AUTOSCALED in pod.annotations
    requests = {} if resized else _other_requests(made.spec, pod.template.spec)
    what = "image" if _has_other_images(made.spec, pod.template.spec) else "requests" if requests else ""
    if applied and not resized and template_diff.made_from(applied, pod.template, cluster):
        former = template_diff.made(applied, pod.template, cluster)
        asked = _requests(former.spec) if former else {}
        if all(asked.get(key) == amount for key, amount in requests.items()):
            return Edit(what or "spec", True)
    return Edit(what, False) if what else None


def _missing_part(ours: PodSpec, pod: Template) -> str:
    """Name a part of the template that the pod lacks and that a webhook is unlikely to have removed, if any."""
    theirs = _images(pod.spec)
    for name, image in _images(ours).items():
        if name not in theirs:
            return "containers"
        if image != _CHOSEN_LATER and _is_other_version(_Image.of(image), _Image.of(theirs[name])):
            return "image"
    return template_diff.missing_placement_field(ours, pod)


class _Image(Struct, frozen=True):
    path: str  # the registry and repository path, which a mirror changes
    name: str
    tag: str
    digest: str

    @classmethod
    def of(cls, image: str) -> "_Image":
        rest, _, digest = image.partition("@")
        path, _, rest = rest.rpartition("/")
        name, _, tag = rest.partition(":")
        return cls(path, name, tag or ("" if digest else "latest"), digest)


def _is_other_version(ours: _Image, theirs: _Image) -> bool:
    """Whether two images are surely different versions.

    A webhook may replace a tag with a digest, and a mirror may add a suffix to the tag.
    """
    if ours.digest and theirs.digest:
        return ours.digest != theirs.digest
    mirrored = ours.path != theirs.path and theirs.tag.startswith(f"{ours.tag}-")
    return bool(ours.tag and theirs.tag) and ours.tag != theirs.tag and not mirrored


def _has_other_images(ours: PodSpec, pod: PodSpec) -> bool:
    theirs = _images(pod)
    chosen = {name: image for name, image in _images(ours).items() if image != _CHOSEN_LATER}
    return not all(_Image.of(theirs[name]).name.endswith(_Image.of(image).name) for name, image in chosen.items())


def _images(spec: PodSpec) -> dict[str, str]:
    return {each.name: each.image for each in (*spec.containers, *spec.init_containers)}


def _requests(spec: PodSpec) -> dict[tuple[str, str], int]:
    """Return a pod's requests in thousandths, by container and resource."""
    return {
        (each.name, resource): amount
        for each in (*spec.containers, *spec.init_containers)
        for resource, amount in resources.in_milli(each.resources.requests).items()
    }


def _other_requests(ours: PodSpec, pod: PodSpec) -> dict[tuple[str, str], int | None]:
    """Return the pod's requests that differ from the template's, by container and resource."""
    has = _requests(pod)
    return {key: has.get(key) for key, amount in _requests(ours).items() if has.get(key) != amount}


def _outdate(cluster: Cluster, owner: Object, pod: Template) -> None:
    """Record the pod's own spec as the previous revision, so that the owner's controller replaces the pod."""
    template, former = owner["spec"]["template"], template_diff.from_pod(pod)
    if owner["kind"] == "ReplicaSet":
        cluster.put(amended(owner, spec={"template": former}))
        return
    if owner["kind"] == "StatefulSet":
        cluster.put(revision_object(owner, base.revision_of(template), former))
    cluster.put(amended(owner, spec={"template": base.without_label(template, REVISION_LABEL)}))
