"""A scene: the small cluster that a puzzle is about. The text on screen and the API objects are both built from it."""

from collections.abc import Iterator
from typing import NamedTuple

from labctl.kube.objects.kinds import Object

NAMESPACE = "default"
HOSTNAME = "kubernetes.io/hostname"
DISK = "disk"  # the one node label that pods select by
TAINT = "dedicated"  # the key of every taint
DRIVER = "gpu.example.com"  # the name of the GPUs' driver, and of their DeviceClass
PRIORITIES = (0, 10, 20, 50, 100, 200, 300, 500, 700, 1000)


class SceneNode(NamedTuple):
    """A node in a puzzle."""

    name: str
    cpu: int  # millicores
    memory: int  # MiB
    disk: str = ""
    taint: str = ""  # the value of the node's taint, if it has one
    effect: str = "NoSchedule"
    cordoned: bool = False
    gpus: int = 0
    gpu_model: str = ""


class ScenePod(NamedTuple):
    """A running or pending pod in a puzzle. CPU is in millicores and memory in MiB."""

    name: str
    cpu: int
    memory: int = 0
    node: str = ""
    priority: int = 0
    port: int = 0
    protected: bool = False  # whether a PodDisruptionBudget that allows no disruption covers it
    gpus: int = 0  # the number of GPUs in its own ResourceClaim
    gpu_model: str = ""  # the model that the claim selects, if any
    # The remaining fields are set only on the pending pod.
    cpu_limit: int = 0
    init_cpu: int = 0
    sidecar: bool = False  # whether the init container keeps running
    selects: str = ""  # the disk label that its nodeSelector requires
    prefers: str = ""  # the disk label that its node affinity prefers
    tolerates: str = ""  # the taint value that it tolerates
    avoids: str = ""  # the app that its required anti-affinity avoids
    max_skew: int = 0  # the maxSkew for spreading its app over nodes

    @property
    def app(self) -> str:
        return self.name.partition("-")[0]

    @property
    def key(self) -> str:
        return f"{NAMESPACE}/{self.name}"


class Scene(NamedTuple):
    """A puzzle's nodes, its running pods, and the pending pod that the question is about."""

    nodes: tuple[SceneNode, ...]
    running: tuple[ScenePod, ...]
    pod: ScenePod  # pending
    replicas: int = 1

    @property
    def pending(self) -> list[ScenePod]:
        if self.replicas == 1:
            return [self.pod]
        return [self.pod._replace(name=f"{self.pod.name}-{number}") for number in range(1, self.replicas + 1)]

    def existing_objects(self) -> list[Object]:
        """Return the API objects of the scene, except the pending pods."""
        budgets = [_budget(pod.app) for pod in self.running if pod.protected]
        pods = map(pod_object, self.running)
        return [*map(_priority_class, PRIORITIES), *map(_node, self.nodes), *_device_objects(self), *pods, *budgets]

    def with_node(self, node: SceneNode) -> "Scene":
        return self._replace(nodes=tuple(node if each.name == node.name else each for each in self.nodes))

    def with_pod(self, pod: ScenePod) -> "Scene":
        return self._replace(pod=pod)


def cpu_text(millicores: int) -> str:
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def memory_text(mebibytes: int) -> str:
    return f"{mebibytes}Mi" if mebibytes % 1024 or not mebibytes else f"{mebibytes // 1024}Gi"


def requests(cpu: int, memory: int = 0) -> dict[str, str]:
    return {"cpu": cpu_text(cpu)} | ({"memory": memory_text(memory)} if memory else {})


def pod_object(pod: ScenePod) -> Object:
    container = _container("app", pod.cpu, pod.memory)
    if pod.cpu_limit:
        container["resources"]["limits"] = requests(pod.cpu_limit)
    if pod.port:
        container["ports"] = [{"containerPort": pod.port, "hostPort": pod.port}]
    if pod.gpus:
        container["resources"]["claims"] = [{"name": "gpus"}]
    init = _container("init", pod.init_cpu, 0) | ({"restartPolicy": "Always"} if pod.sidecar else {})
    spread = {"maxSkew": pod.max_skew, "whenUnsatisfiable": "DoNotSchedule", **_over_nodes(pod.app)}
    spec = {
        "containers": [container],
        "priorityClassName": f"p{pod.priority}",
        "nodeName": pod.node,
        "initContainers": pod.init_cpu and [init],
        "nodeSelector": pod.selects and {DISK: pod.selects},
        "tolerations": pod.tolerates and [{"key": TAINT, "value": pod.tolerates, "effect": "NoSchedule"}],
        "topologySpreadConstraints": pod.max_skew and [spread],
        "affinity": _affinity(pod),
        "resourceClaims": pod.gpus and [{"name": "gpus", "resourceClaimName": pod.name}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": pod.name, "namespace": NAMESPACE, "labels": {"app": pod.app}},
        "spec": {name: value for name, value in spec.items() if value} | {"terminationGracePeriodSeconds": 0},
    }


def _container(name: str, cpu: int, memory: int) -> Object:
    return {"name": name, "image": name, "resources": {"requests": requests(cpu, memory)}}


def _over_nodes(app: str) -> Object:
    return {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}


def _affinity(pod: ScenePod) -> Object:
    affinity: Object = {}
    if pod.prefers:
        term = {"matchExpressions": [{"key": DISK, "operator": "In", "values": [pod.prefers]}]}
        affinity["nodeAffinity"] = {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]
        }
    if pod.avoids:
        affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [_over_nodes(pod.avoids)]}
    return affinity


def _node(node: SceneNode) -> Object:
    resources = requests(node.cpu, node.memory) | {"pods": "110"}
    taints = [{"key": TAINT, "value": node.taint, "effect": node.effect}] if node.taint else []
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": {HOSTNAME: node.name} | ({DISK: node.disk} if node.disk else {})},
        "spec": {"taints": taints, "unschedulable": node.cordoned},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _device_objects(scene: Scene) -> Iterator[Object]:
    """Yield the DeviceClass, each node's ResourceSlice and each pod's claim. Running pods' claims are allocated."""
    free = {node.name: [f"gpu-{number}" for number in range(node.gpus)] for node in scene.nodes}
    if any(free.values()):
        yield _device_object("DeviceClass", DRIVER, {})
    for node in scene.nodes:
        if devices := [{"name": name, "attributes": {"model": {"string": node.gpu_model}}} for name in free[node.name]]:
            pool = {"name": node.name, "generation": 1, "resourceSliceCount": 1}
            spec = {"driver": DRIVER, "nodeName": node.name, "pool": pool, "devices": devices}
            yield _device_object("ResourceSlice", node.name, spec)
    for pod in (*scene.running, *scene.pending):
        if pod.gpus:
            yield _claim(pod, [free[pod.node].pop() for _ in range(pod.gpus)] if pod.node else [])


def _claim(pod: ScenePod, allocated: list[str]) -> Object:
    request: Object = {"deviceClassName": DRIVER, "allocationMode": "ExactCount", "count": pod.gpus}
    if pod.gpu_model:
        request["selectors"] = [{"cel": {"expression": f'device.attributes["{DRIVER}"].model == "{pod.gpu_model}"'}}]
    claim = _device_object("ResourceClaim", pod.name, {"devices": {"requests": [{"name": "gpus", "exactly": request}]}})
    claim["metadata"]["namespace"] = NAMESPACE
    if results := [{"request": "gpus", "driver": DRIVER, "pool": pod.node, "device": name} for name in allocated]:
        claim["status"] = {"allocation": {"devices": {"results": results}}}
    return claim


def _device_object(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _priority_class(value: int) -> Object:
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return header | {"metadata": {"name": f"p{value}"}, "value": value}


def _budget(app: str) -> Object:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": NAMESPACE},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1},
    }
