"""Workloads that were edited inside a dump. They keep their uid and status, so only their pods can tell.

Admission adds to a pod, and webhooks also change its requests and where its images come from. Neither is an edit.
"""

from collections.abc import Container, Iterator
from contextlib import suppress

from msgspec import Struct

from labctl.cluster.api.owners import Owners, controller_of
from labctl.cluster.controllers import base
from labctl.cluster.controllers.stateful_set import revision_object
from labctl.cluster.files import template_diff
from labctl.kube.cluster import Cluster
from labctl.kube.objects import resources
from labctl.kube.objects.controllers import REVISION_LABEL, Controller
from labctl.kube.objects.fields import FieldError, convert, without_nulls
from labctl.kube.objects.kinds import Object, Ref, amended, is_stored
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.types import PodSpec

_AUTOSCALED = b'"vpaUpdates"'  # the annotation of a pod whose requests a VerticalPodAutoscaler has set
_CHOSEN_LATER = "auto"  # an image for Istio's webhook to fill in


class Edit(Struct, frozen=True):
    what: str  # differs between the template and its pods
    certain: bool  # or else a webhook may have done it, and nothing rolls


def settle(cluster: Cluster, owners: Owners, updated_pods: Container[str]) -> dict[Ref, Edit]:
    """Find them, and make the pods of the certain ones out of date."""
    found = {}
    for ref, top, pods in _up_to_date(cluster, owners):
        if edit := _edit(cluster, cluster.objects[top.kind][top.key], pods, updated_pods):
            found[top] = edit
            if edit.certain:
                _outdate(cluster, cluster.objects[ref.kind][ref.key], pods[0].template)
    return found


def _up_to_date(cluster: Cluster, owners: Owners) -> Iterator[tuple[Ref, Ref, list[Pod]]]:
    """Pods that are only assumed to have a stored workload's template, after their owner and that workload."""
    for ref, owned in owners.pods.items():
        obj = cluster.objects[ref.kind][ref.key] if ref.kind in ("ReplicaSet", "StatefulSet", "DaemonSet") else None
        if not obj or not (template := obj["spec"].get("template")) or cluster.inferred[ref].assumed:
            continue
        # A ReplicaSet that the dump has rolls nothing. One that it lacks was given its Deployment's template.
        top = controller_of(obj) if ref.kind == "ReplicaSet" and not is_stored(obj) else ref
        if not top or top.kind == "ReplicaSet" or not is_stored(cluster.objects[top.kind].get(top.key, obj)):
            continue
        revision = base.labels_of(template).get(REVISION_LABEL)
        pods = [pod for pod in owned.active.values() if pod.template.labels.get(REVISION_LABEL) == revision]
        if pods and not (top.kind == "Deployment" and _has_only_old_pods(cluster, top)):
            yield ref, top, pods


def _has_only_old_pods(cluster: Cluster, deployment: Ref) -> bool:
    """By its own account, as when it was changed while paused, or its new pods are refused."""
    typed = cluster.get(*deployment, Controller)
    return bool(typed and typed.status.conditions and not typed.status.updated_replicas)


def _edit(cluster: Cluster, workload: Object, pods: list[Pod], updated_pods: Container[str]) -> Edit | None:
    """One pod that is like the template shows that it has been rolled out."""
    edit = None
    examples = {(id(each.template.spec), each.key in updated_pods): each for each in pods}
    for (_, updated), pod in examples.items():
        if not (edit := _difference(cluster, workload, pod, updated)):
            break
    return edit


def _difference(cluster: Cluster, workload: Object, pod: Pod, updated: bool) -> Edit | None:
    """A pod that has been `updated` in place may have got other requests or another image that way."""
    template = workload["spec"]["template"]
    if template_diff.made_from(template, pod.template, cluster):
        return None
    applied = _last_template(workload)
    if applied and template_diff.same(applied, template):
        return None
    if not (made := template_diff.made(template, pod.template, cluster, stored=True)):
        return None  # it has a field that the model does not know
    if what := _lacking(made.spec, pod.template):
        return Edit(what, not (updated and what == "image"))
    resized = updated or _AUTOSCALED in pod.annotations
    requests = {} if resized else _other_requests(made.spec, pod.template.spec)
    what = "image" if _has_other_images(made.spec, pod.template.spec) else "requests" if requests else ""
    if applied and not resized and template_diff.made_from(applied, pod.template, cluster):
        former = template_diff.made(applied, pod.template, cluster)
        asked = _requests(former.spec) if former else {}
        if all(asked.get(key) == amount for key, amount in requests.items()):
            return Edit(what or "spec", True)
    return Edit(what, False) if what else None


def _last_template(workload: Object) -> Object | None:
    """The one that kubectl last applied."""
    spec = template_diff.last_applied(workload).get("spec", {})
    with suppress(FieldError):
        if convert(workload | {"spec": spec}, Controller).spec.template:
            found: Object = without_nulls(spec["template"])
            return found
    return None


def _lacking(ours: PodSpec, pod: Template) -> str:
    """What of the template the pod lacks, where a webhook would hardly have taken it away."""
    theirs = _images(pod.spec)
    for name, image in _images(ours).items():
        if name not in theirs:
            return "containers"
        if image != _CHOSEN_LATER and _is_other_version(_Image.of(image), _Image.of(theirs[name])):
            return "image"
    return template_diff.placement_lacking(ours, pod)


class _Image(Struct, frozen=True):
    path: str  # a mirror has its own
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
    """A webhook may put a digest in a tag's place, and a mirror may add to the tag."""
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
    """By container and resource."""
    return {
        (each.name, resource): amount
        for each in (*spec.containers, *spec.init_containers)
        for resource, amount in resources.in_milli(each.resources.requests).items()
    }


def _other_requests(ours: PodSpec, pod: PodSpec) -> dict[tuple[str, str], int | None]:
    """What the pod has, where the template asks for another amount."""
    has = _requests(pod)
    return {key: has.get(key) for key, amount in _requests(ours).items() if has.get(key) != amount}


def _outdate(cluster: Cluster, owner: Object, pod: Template) -> None:
    template, former = owner["spec"]["template"], template_diff.from_pod(pod)
    if owner["kind"] == "ReplicaSet":
        cluster.put(amended(owner, spec={"template": former}))
        return
    if owner["kind"] == "StatefulSet":
        cluster.put(revision_object(owner, base.revision_of(template), former))
    cluster.put(amended(owner, spec={"template": base.without_label(template, REVISION_LABEL)}))
