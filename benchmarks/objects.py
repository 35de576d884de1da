"""Builders for the Kubernetes objects that the workloads use."""

import uuid
from typing import Any, NamedTuple

from labctl.kube.objects.kinds import KINDS, Object, amended, key

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Shape(NamedTuple):
    """The size and variant of a workload."""

    nodes: int
    pods: int
    apps: int = 1  # the number of templates that the pods alternate between
    zones: int = 3
    controllers: bool = False  # whether to use Deployments instead of bare pods
    seed: int = 0


def made(kind: str, name: str, namespace: str = "default", labels: Object | None = None, **fields: Any) -> Object:
    metadata: Object = {"name": name} | ({"namespace": namespace} if KINDS[kind].namespaced else {})
    metadata |= {"labels": labels} if labels else {}
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, **fields}


def uid_of(obj: Object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{obj['kind']}/{key(obj)}"))


def owned(obj: Object, owner: Object) -> Object:
    reference = {"apiVersion": "apps/v1", "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": True}
    return amended(obj, metadata={"ownerReferences": [reference | {"uid": uid_of(owner)}]})


def node_name(index: int) -> str:
    return f"node-{index:05}"


def node(index: int, cpu: int, memory: int, labels: Object | None = None, zones: int = 3) -> Object:
    resources = {"cpu": str(cpu), "memory": f"{memory}Gi", "pods": "110"}
    labels = {HOST: node_name(index), ZONE: f"zone-{index % zones}", **(labels or {})}
    return made("Node", node_name(index), labels=labels, status={"capacity": resources, "allocatable": resources})


def container(name: str, milli_cpu: int, mebibytes: int, image: str = "pause:3.10") -> Object:
    requests = {"cpu": f"{milli_cpu}m", "memory": f"{mebibytes}Mi"}
    return {"name": name, "image": image, "resources": {"requests": requests}}


def asking(milli_cpu: int, mebibytes: int, **more: Any) -> Object:
    """Return a pod spec with one container that has these requests."""
    return {"containers": [container("app", milli_cpu, mebibytes)], **more}


def pod(name: str, app: str, spec: Object, namespace: str = "default") -> Object:
    return made("Pod", name, namespace, {"app": app}, spec=spec)


def controller(kind: str, app: str, spec: Object, namespace: str = "default", **more: Any) -> Object:
    template = {"metadata": {"labels": {"app": app}}, "spec": spec}
    return made(kind, app, namespace, spec={"selector": selector(app), "template": template, **more})


def service(app: str, namespace: str = "default") -> Object:
    return made("Service", app, namespace, spec={"selector": {"app": app}, "clusterIP": "None"})


def selector(app: str) -> Object:
    return {"matchLabels": {"app": app}}


def spreading(app: str, label: str, when: str) -> Object:
    return {"maxSkew": 1, "topologyKey": label, "whenUnsatisfiable": when, "labelSelector": selector(app)}


def apart(app: str, **more: Any) -> Object:
    term = {"topologyKey": HOST, "labelSelector": selector(app), **more}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def preferring(app: str, label: str, rule: str) -> Object:
    term = {"weight": 50, "podAffinityTerm": {"topologyKey": label, "labelSelector": selector(app)}}
    return {rule: {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}


def as_list(objects: list[Object]) -> Object:
    return {"apiVersion": "v1", "kind": "List", "items": objects}
