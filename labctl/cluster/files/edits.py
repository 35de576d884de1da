"""Workloads that were edited inside a dump. They keep their uid and status, so only their pods can tell.

Admission adds to a pod, and webhooks also change its requests and where its images come from. Neither is an edit.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from labctl.cluster.api.owners import Owners, Ref, controller_of
from labctl.cluster.controllers import base
from labctl.cluster.controllers.stateful_set import revision_object
from labctl.cluster.files import templates
from labctl.kube.cluster import Cluster
from labctl.kube.objects import resources
from labctl.kube.objects.controllers import REVISION_LABEL, Controller
from labctl.kube.objects.fields import FieldError, convert, without_nulls
from labctl.kube.objects.kinds import Object, amended, is_stored
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.types import PodSpec

_RESIZED = b'"vpaUpdates"'  # the annotation of a pod whose requests a VerticalPodAutoscaler has set
_CHOSEN_LATER = "auto"  # an image for Istio's webhook to fill in


class Edit(NamedTuple):
    what: str  # differs between the template and its pods
    rolls: bool  # or else a webhook may have done it, and it cannot be judged


def settle(cluster: Cluster, owners: Owners) -> dict[Ref, Edit]:
    """Find them, and make the pods of those that roll out of date."""
    found = {}
    for ref, top, pods in _up_to_date(cluster, owners):
        if edit := _edit(cluster, cluster.objects[top[0]][top[1]], pods):
            found[top] = edit
            if edit.rolls:
                _outdate(cluster, cluster.objects[ref[0]][ref[1]], pods[0].template)
    return found


def _up_to_date(cluster: Cluster, owners: Owners) -> Iterator[tuple[Ref, Ref, list[Pod]]]:
    """Pods that are only assumed to have a stored workload's template, after their owner and that workload."""
    for ref, owned in owners.pods.items():
        obj = cluster.objects[ref[0]][ref[1]] if ref[0] in ("ReplicaSet", "StatefulSet", "DaemonSet") else None
        if not obj or not (template := obj["spec"].get("template")) or base.INFERRED in base.annotations_of(obj):
            continue
        # A ReplicaSet that the dump has rolls nothing. One that it lacks was given its Deployment's template.
        top = controller_of(obj) if ref[0] == "ReplicaSet" and not is_stored(obj) else ref
        if top and top[0] != "ReplicaSet" and is_stored(cluster.objects[top[0]].get(top[1], obj)):
            revision = base.labels_of(template).get(REVISION_LABEL)
            if pods := [pod for pod in owned if pod.template.labels.get(REVISION_LABEL) == revision]:
                yield ref, top, pods


def _edit(cluster: Cluster, workload: Object, pods: list[Pod]) -> Edit | None:
    """One pod that is like the template shows that it has been rolled out."""
    edit = None
    for pod in {id(each.template.spec): each for each in pods}.values():
        if not (edit := _difference(cluster, workload, pod)):
            break
    return edit


def _difference(cluster: Cluster, workload: Object, pod: Pod) -> Edit | None:
    template = workload["spec"]["template"]
    if templates.made_from(template, pod.template, cluster):
        return None
    if not (made := templates.made(template, pod.template, cluster, stored=True)):
        return None  # it has a field that the model does not know
    if what := _lacking(made.spec, pod.template):
        return Edit(what, True)
    what, applied = _unlike(made.spec, pod), _last_template(workload)
    if applied and _RESIZED not in pod.annotations and templates.made_from(applied, pod.template, cluster):
        return Edit(what or "spec", True)
    return Edit(what, False) if what and not (applied and templates.same(applied, template)) else None


def _last_template(workload: Object) -> Object | None:
    """The one that kubectl last applied."""
    spec = templates.last_applied(workload).get("spec", {})
    with suppress(FieldError):
        if convert(workload | {"spec": spec}, Controller).spec.template:
            found: Object = without_nulls(spec["template"])
            return found
    return None


def _lacking(ours: PodSpec, pod: Template) -> str:
    """What of the template the pod lacks, where no webhook would have taken it away."""
    theirs = {each.name: each for each in (*pod.spec.containers, *pod.spec.init_containers)}
    for each in (*ours.containers, *ours.init_containers):
        if each.name not in theirs:
            return "containers"
        mine, other = _versions(each.image), _versions(theirs[each.name].image)
        if each.image != _CHOSEN_LATER and any(a and b and a != b for a, b in zip(mine, other, strict=True)):
            return "image"
    return templates.placement_lacking(ours, pod)


def _unlike(ours: PodSpec, pod: Pod) -> str:
    """What either an edit or a webhook may have changed."""
    theirs = {each.name: each for each in (*pod.template.spec.containers, *pod.template.spec.init_containers)}
    for each in (*ours.containers, *ours.init_containers):
        other = theirs[each.name]
        if each.image != _CHOSEN_LATER and not _repository(other.image).endswith(_repository(each.image)):
            return "image"
        asked, has = (resources.in_milli(one.resources.requests).items() for one in (each, other))
        if not asked <= has and _RESIZED not in pod.annotations:
            return "requests"
    return ""


def _repository(image: str) -> str:
    """Its last part only, since a mirror has a path of its own."""
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0]


def _versions(image: str) -> tuple[str, str]:
    """The tag and the digest. A webhook may put the one in the other's place."""
    name, _, digest = image.partition("@")
    return name.rpartition("/")[2].partition(":")[2] or ("" if digest else "latest"), digest


def _outdate(cluster: Cluster, owner: Object, pod: Template) -> None:
    template, former = owner["spec"]["template"], templates.from_pod(pod)
    if owner["kind"] == "ReplicaSet":
        cluster.put(amended(owner, spec={"template": former}))
        return
    if owner["kind"] == "StatefulSet":
        cluster.put(revision_object(owner, base.revision_of(template), former))
    labels = {name: value for name, value in base.labels_of(template).items() if name != REVISION_LABEL}
    cluster.put(amended(owner, spec={"template": base.with_labels(template, labels)}))
