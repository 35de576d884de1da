"""Helpers that build the Kubernetes objects that exercises create. Each returns a plain dict."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from labctl.course.api.nodes import CONTROL_PLANE_TAINTS, HOSTNAME, Node
from labctl.kube.objects.kinds import KINDS, Object
from labctl.surgery.managed_labels import NAMESPACE as NAMESPACE
from labctl.surgery.managed_labels import PAUSE


def container(name: str, *, cpu: int = 0, memory: int = 0, **fields: Any) -> Object:
    """Return a container that does nothing, and requests `cpu` millicores and `memory` MiB."""
    requests = ({"cpu": f"{cpu}m"} if cpu else {}) | ({"memory": f"{memory}Mi"} if memory else {})
    return {"name": name, **deepcopy(PAUSE), "resources": {"requests": requests}, **fields}


def pod(
    name: str,
    *,
    cpu: int = 0,
    memory: int = 0,
    on: Sequence[Node] = (),
    prefer: Node | None = None,
    pin: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    """Return a Pod that tolerates the control plane's taint. Extra keywords go into its spec unchanged.

    `on` requires one of those nodes and `prefer` prefers one node, both by node affinity on the hostname label. `pin`
    requires each of its node names with matchFields.
    """
    affinity: Object = {}
    required = _hosts(on) if on else {}
    if pin:
        required["matchFields"] = [{"key": "metadata.name", "operator": "In", "values": [node]} for node in pin]
    if required:
        affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": [required]}
    if prefer:
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = [{"weight": 100, "preference": _hosts([prefer])}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": {"app": name, **(labels or {})}},
        "spec": {
            "containers": [container("pause", cpu=cpu, memory=memory)],
            "tolerations": [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in CONTROL_PLANE_TAINTS],
            "automountServiceAccountToken": False,
            # With 0, the API server drops the pod while the kubelet still counts it, and may reject the next pod.
            "terminationGracePeriodSeconds": 1 if cpu or memory else 0,
            **({"affinity": {"nodeAffinity": affinity}} if affinity else {}),
            **spec,
        },
    }


def pods(name: str, count: int, **options: Any) -> list[Object]:
    """Return `count` identical bare Pods. No controller or Service selects them, so they are not spread by default."""
    labels = {"app": name, **options.pop("labels", {})}
    return [pod(f"{name}-{index}", labels=labels, **options) for index in range(count)]


def deployment(name: str, replicas: int, **options: Any) -> Object:
    """Return a Deployment whose pod template is built by `pod` from `options`."""
    template = pod(name, **options)
    labels = template["metadata"]["labels"]
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": dict(labels)},
            "template": {"metadata": {"labels": labels}, "spec": template["spec"]},
        },
    }


def lingering(pod: Object, seconds: int) -> Object:
    """Return a copy of the pod that takes `seconds` to terminate, because its preStop hook never returns."""
    slow = deepcopy(pod)
    slow["spec"]["terminationGracePeriodSeconds"] = seconds
    slow["spec"]["containers"][0]["lifecycle"] = {"preStop": {"exec": {"command": ["/pause"]}}}
    return slow


def storage_class(name: str, mode: str) -> Object:
    """Return a StorageClass with no provisioner. `mode` is Immediate or WaitForFirstConsumer."""
    header = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
    return header | {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": mode}


def local_volume(name: str, storage_class: str, gibibytes: int, node: Node) -> Object:
    """Return a local PersistentVolume on the node. Its path does not exist, so it can be bound but not mounted."""
    spec = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": f"{gibibytes}Gi"},
        "persistentVolumeReclaimPolicy": "Retain",
        "local": {"path": "/nonexistent/labctl"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [_hosts([node])]}},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def claim(name: str, storage_class: str, gibibytes: int) -> Object:
    requests = {"storage": f"{gibibytes}Gi"}
    spec = {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": requests}}
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def priority_class(name: str, value: int) -> Object:
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}


def budget(app: str, min_available: int) -> Object:
    """Return a PodDisruptionBudget for the pods that `pod`, `pods` or `deployment` built with the name `app`."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": NAMESPACE},
        "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}},
    }


def profile(
    name: str, *, weights: Mapping[str, int] | None = None, args: Mapping[str, Object] | None = None, **fields: Any
) -> Object:
    """Return a scheduler profile with the default plugins, changed by these weights and arguments.

    A plugin in `weights` that is not a default plugin is enabled.
    """
    result = {"schedulerName": name, **fields}
    if weights:
        enabled = [{"name": plugin, "weight": weight} for plugin, weight in weights.items()]
        result["plugins"] = {"multiPoint": {"enabled": enabled}}
    if args:
        result["pluginConfig"] = [{"name": plugin, "args": values} for plugin, values in args.items()]
    return result


def address(obj: Object) -> tuple[str, str, str | None]:
    """Return an object's kind, name and namespace. A namespaced object with no namespace is in the lab's."""
    kind, metadata = obj["kind"], obj["metadata"]
    namespaced = kind in KINDS and KINDS[kind].namespaced
    return kind, metadata["name"], metadata.get("namespace") or (NAMESPACE if namespaced else None)


def pod_spec(obj: Object) -> Object | None:
    """Return the spec of a Pod or of a controller's pod template, or None for any other object."""
    template = obj if obj["kind"] == "Pod" else obj.get("spec", {}).get("template", {})
    spec: Object | None = template.get("spec")
    return spec


def requests_resources(obj: Object) -> bool:
    """Whether any container of this Pod or pod template has resource requests or limits."""
    spec = pod_spec(obj) or {}
    containers = [*spec.get("containers", []), *spec.get("initContainers", [])]
    return any(any(each.get("resources", {}).values()) for each in containers)


def kinds_and_names(objects: Sequence[Object]) -> str:
    return ", ".join(f"{obj['kind']} {obj['metadata']['name']}" for obj in objects)


def describe(objects: Sequence[Object]) -> str:
    """Name the objects in a few words, for the description of a step."""
    names = [obj["metadata"]["name"] for obj in objects]
    if len(objects) != 1:
        return (
            f"{', '.join(names[:-1])} and {names[-1]}"
            if len(names) < 5
            else f"{len(names)} pods, {names[0]} to {names[-1]}"
        )
    replicas = objects[0].get("spec", {}).get("replicas")
    return f"{objects[0]['kind']} {names[0]}" + (f", {replicas} replica{'s' * (replicas > 1)}" if replicas else "")


def _hosts(nodes: Sequence[Node]) -> Object:
    return {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [n.labels[HOSTNAME] for n in nodes]}]}
