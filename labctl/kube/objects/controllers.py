"""The objects that controllers would make."""

import zlib
from collections.abc import Collection, Iterable, Iterator
from itertools import count, islice

import msgspec

from labctl.kube.objects import spelling, validation
from labctl.kube.objects.fields import FieldError, convert, without_nulls
from labctl.kube.objects.kinds import KINDS, Object
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.selectors import LabelSelector, Selector, equal_to, flatten, matches
from labctl.kube.objects.types import Condition, Count, Loose, Named, PodSpec, barring_taint

CONTROLLERS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")
HASH_LABEL = "pod-template-hash"

_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own choice, which spells no words
_DAEMON_TOLERATIONS = (
    *((name, "NoExecute") for name in ("not-ready", "unreachable")),
    *((name, "NoSchedule") for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
)


class _TemplateMeta(Loose, frozen=True):
    labels: dict[str, str] = {}


class _PodTemplate(Loose, frozen=True):
    spec: Object
    metadata: _TemplateMeta = _TemplateMeta()


class _Ordinals(Loose, frozen=True):
    start: Count = 0


class _Spec(Loose, frozen=True):
    template: _PodTemplate | None = None
    selector: Object | None = None
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[Object, ...] = ()


class _Status(Loose, frozen=True):
    succeeded: Count = 0
    conditions: tuple[Condition, ...] = ()


class Controller(Named, frozen=True):
    kind: str
    spec: _Spec
    status: _Status = _Status()

    @property
    def labels(self) -> dict[str, str]:
        """Of its pods."""
        return self.spec.template.metadata.labels if self.spec.template else {}

    def selector(self) -> Selector | None:
        if self.kind == "ReplicationController":
            return equal_to(convert(self.spec.selector or self.labels, dict[str, str], "spec.selector"))
        if self.spec.selector is None:
            return None
        selector = convert(self.spec.selector, LabelSelector, "spec.selector")
        validation.check_selector(selector, "spec.selector")
        return flatten(selector)

    def wanted(self) -> int:
        """How many pods should be running now. A DaemonSet goes by nodes instead."""
        spec, status = self.spec, self.status
        if self.kind != "Job":
            return spec.replicas
        if spec.suspend or any(
            each.type in ("Complete", "Failed") and each.status == "True" for each in status.conditions
        ):
            return 0
        if spec.completions is None:
            return 0 if status.succeeded else spec.parallelism
        return min(spec.parallelism, spec.completions - status.succeeded)


def check(obj: Object) -> None:
    controller = convert(obj, Controller)
    selector = controller.selector()
    spelling.check(obj["spec"], spelling.CONTROLLER_SPEC, "spec")
    spelling.check(obj["spec"].get("template") or {}, spelling.POD, "spec.template")
    if controller.spec.template is None:
        if controller.spec.selector is None:
            raise FieldError("spec", "missing required field template")
        return  # enough for default spreading, which reads only the selector
    validation.pod_spec(controller.spec.template.spec, "spec.template.spec")
    validation.check_labels(controller.labels, "spec.template.metadata.labels")
    for index, claim in enumerate(controller.spec.volume_claim_templates):
        convert(claim, Named, f"spec.volumeClaimTemplates[{index}]")
    if controller.kind != "Job" and not matches(selector, controller.labels):
        raise FieldError("spec.selector", "is missing, or does not match the template's labels")


def _letters(number: int, length: int) -> str:
    return "".join([_LETTERS[number // len(_LETTERS) ** place % len(_LETTERS)] for place in range(length)])


def pod_name(controller_name: str, serial: int) -> str:
    """Looks like a generated name, but is the same on every run."""
    return f"{controller_name}-{_letters(zlib.crc32(controller_name.encode()) + serial * 7_654_321, 5)}"


def _owned_by(owner: Object, name: str, labels: Object) -> Object:
    kind, metadata = owner["kind"], owner["metadata"]
    reference = {"apiVersion": KINDS[kind].api_version, "kind": kind, "name": metadata["name"], "controller": True}
    if metadata.get("uid"):
        reference["uid"] = metadata["uid"]
    namespace = metadata.get("namespace") or "default"
    return {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": [reference]}


def replica_set_of(deployment: Object, revision: str = "") -> Object:
    """The ReplicaSet for a Deployment's present template. Its hash is labctl's own, unless `revision` gives one."""
    spec = without_nulls(deployment["spec"])
    template = spec["template"]
    revision = revision or _letters(zlib.crc32(msgspec.json.encode(template, order="sorted")), 7)
    for labels in (
        template.setdefault("metadata", {}).setdefault("labels", {}),
        spec["selector"].setdefault("matchLabels", {}),
    ):
        labels[HASH_LABEL] = revision
    name = f"{deployment['metadata']['name']}-{revision}"
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": _owned_by(deployment, name, template["metadata"]["labels"]),
        "spec": {"replicas": spec.get("replicas", 1), "selector": spec["selector"], "template": template},
    }


def pod_of(controller: Object, name: str) -> Object:
    """A pod from a controller's template. It shares the template's parts, so copy before changing them."""
    template = controller["spec"]["template"]
    given = template.get("metadata") or {}
    metadata = _owned_by(controller, name, given.get("labels") or {})
    if given.get("annotations"):
        metadata["annotations"] = given["annotations"]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def replicas(controller: Object, missing: int, taken: Collection[str]) -> Iterator[Object]:
    """`taken` holds the keys of the pods that exist."""
    namespace = controller["metadata"].get("namespace") or "default"
    names = (pod_name(controller["metadata"]["name"], serial) for serial in count())
    for name in islice((name for name in names if f"{namespace}/{name}" not in taken), missing):
        pod = pod_of(controller, name)
        if controller["kind"] == "Job":
            added = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), controller["metadata"]["name"])
            pod["metadata"]["labels"] = added | pod["metadata"]["labels"]
        yield pod


def stateful_pods(controller: Object, taken: Collection[str]) -> Iterator[Object]:
    """Each missing pod, preceded by its claims. They all come at once, whatever the podManagementPolicy."""
    typed = convert(controller, Controller)
    first = typed.spec.ordinals.start
    for index in range(first, first + typed.spec.replicas):
        name = f"{typed.metadata.name}-{index}"
        pod = pod_of(controller, name)
        namespace = pod["metadata"]["namespace"]
        if f"{namespace}/{name}" in taken:
            continue
        identity = {
            "statefulset.kubernetes.io/pod-name": name[-63:].lstrip("-."),
            "apps.kubernetes.io/pod-index": str(index),
        }
        pod["metadata"]["labels"] = pod["metadata"]["labels"] | identity
        volumes = {volume.get("name"): volume for volume in pod["spec"].get("volumes") or ()}
        for template in typed.spec.volume_claim_templates:
            volume = template["metadata"]["name"]
            volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            yield _claim(template, {"name": f"{volume}-{name}", "namespace": namespace})
        yield pod | {"spec": pod["spec"] | {"volumes": list(volumes.values())}}


def ephemeral_claims(pod: Object) -> Iterator[Object]:
    """The claims that a pod's generic ephemeral volumes are given."""
    for volume in pod["spec"]["volumes"]:
        if isinstance(volume.get("ephemeral"), dict):
            template = convert(
                volume["ephemeral"].get("volumeClaimTemplate"), dict[str, Object], "spec.volumes.ephemeral"
            )
            yield _claim(template, _owned_by(pod, f"{pod['metadata']['name']}-{volume.get('name')}", {}))


def _claim(template: Object, metadata: Object) -> Object:
    metadata = (template.get("metadata") or {}) | metadata
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template.get("spec")}


def daemon_pods(controller: Object, nodes: Iterable[Node], taken: Collection[str]) -> Iterator[Object]:
    """A pod for each of these nodes that the DaemonSet should run on, pinned to it by node affinity."""
    spec = without_nulls(controller["spec"]["template"]["spec"])
    tolerated = [*_DAEMON_TOLERATIONS, *([("network-unavailable", "NoSchedule")] if spec.get("hostNetwork") else [])]
    spec["tolerations"] = spec.get("tolerations", []) + [
        {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect} for name, effect in tolerated
    ]
    typed = convert(spec, PodSpec)
    suited = [node for node in nodes if _suits(typed, node)]
    for node, pod in zip(suited, replicas(controller, len(suited), taken), strict=True):
        yield pod | {"spec": _pinned(spec, node.name)}


def _suits(spec: PodSpec, node: Node) -> bool:
    required = spec.affinity.node_affinity.required
    return (
        spec.node_name in ("", node.name)
        and spec.node_selector.items() <= node.labels.items()
        and (required is None or required.selects(node.name, node.labels))
        and barring_taint(spec.tolerations, node.taints) is None
    )


def _pinned(spec: Object, node: str) -> Object:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    affinity = spec.get("affinity", {})
    return spec | {"affinity": affinity | {"nodeAffinity": affinity.get("nodeAffinity", {}) | required}}
