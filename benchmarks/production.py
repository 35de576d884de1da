"""A realistic cluster: a few node pools, many small applications and a few large ones."""

import random
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.objects import (
    HOST,
    ZONE,
    Shape,
    apart,
    container,
    controller,
    made,
    node,
    owned,
    preferring,
    service,
    spreading,
)
from labctl.kube.objects.controllers import HASH_LABEL, letters, pod_name
from labctl.kube.objects.kinds import Object, amended

NAMESPACES = 50
PODS_PER_APP = 7.5
PROXY = "registry.example/mesh/proxy:1.22"


class Pool(NamedTuple):
    name: str
    cpu: int
    memory: int
    tainted: bool


POOLS = {  # each pool's percentage of the nodes
    Pool("general", 16, 64, False): 50,
    Pool("compute", 32, 64, False): 25,
    Pool("memory", 16, 128, False): 15,
    Pool("batch", 48, 192, True): 10,
}


def production(shape: Shape) -> list[Object]:
    """Build the cluster, in the API's list order. Each application has a Service, a ReplicaSet and pending pods."""
    rng = random.Random(shape.seed)
    sizes = power_law(shape.pods, max(1, int(shape.pods / PODS_PER_APP)))
    rng.shuffle(sizes)
    objects = [made("Namespace", f"team-{number:02}") for number in range(NAMESPACES)]
    objects += [_node(index, shape, rng) for index in range(shape.nodes)]
    for number, size in enumerate(sizes):
        app, namespace = f"app-{number:04}", f"team-{number * NAMESPACES // len(sizes):02}"
        deployment = controller("Deployment", app, _spec(app, size * 20 < shape.nodes, rng), namespace, replicas=size)
        objects += [service(app, namespace), *([deployment] if shape.controllers else _dependants(deployment))]
    return objects


def power_law(pods: int, apps: int) -> list[int]:
    """Share the pods among the applications, the largest first."""
    weights = [rank**-0.8 for rank in range(1, apps + 1)]
    unit = (pods - apps) / sum(weights)
    sizes = [1 + int(weight * unit) for weight in weights]
    short = pods - sum(sizes)
    return [size + (rank < short) for rank, size in enumerate(sizes)]


def _node(index: int, shape: Shape, rng: random.Random) -> Object:
    [pool] = rng.choices(list(POOLS), list(POOLS.values()))
    labels = {"pool": pool.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    images = [
        PROXY,
        *(_image(f"app-{number:04}") for number in rng.sample(range(int(shape.pods / PODS_PER_APP) + 8), 8)),
    ]
    status = {
        "images": [{"names": [name], "sizeBytes": (50 + zlib.crc32(name.encode()) % 400) << 20} for name in images]
    }
    spec = {"taints": [{"key": "pool", "value": pool.name, "effect": "NoSchedule"}]} if pool.tainted else {}
    return amended(node(index, pool.cpu, pool.memory, labels, shape.zones), spec=spec, status=status)


def _image(app: str) -> str:
    return f"registry.example/apps/{app}:1.0"


def _spec(app: str, small: bool, rng: random.Random) -> Object:
    cpu, memory = rng.choice((50, 100, 200, 250, 500, 1000, 2000)), rng.choice((128, 256, 512, 1024, 2048, 4096))
    spec: Object = {"containers": [container("app", cpu, memory, _image(app))]}
    if rng.random() < 0.4:
        spec["containers"].append(container("proxy", 100, 128, PROXY))
    if rng.random() < 0.3:
        pool = rng.choice(list(POOLS))
        spec["nodeSelector"] = {"pool": pool.name}
        spec |= {"tolerations": [{"key": "pool", "value": pool.name}]} if pool.tainted else {}
    if rng.random() < 0.6:
        rather_apart = preferring(app, HOST, "podAntiAffinity")
        zones, hosts = spreading(app, ZONE, "DoNotSchedule"), spreading(app, HOST, "ScheduleAnyway")
        rules: list[Object] = [
            {"topologySpreadConstraints": [spreading(app, ZONE, "ScheduleAnyway")]},
            {"topologySpreadConstraints": [zones, hosts]},
            {"affinity": rather_apart},
            {"affinity": apart(app) if small else rather_apart},
        ]
        spec |= rng.choice(rules)
    return spec


def _dependants(deployment: Object) -> Iterator[Object]:
    spec, app, namespace = deployment["spec"], deployment["metadata"]["name"], deployment["metadata"]["namespace"]
    labels = {"app": app, HASH_LABEL: letters(zlib.crc32(app.encode()), 7)}
    name, template = f"{app}-{labels[HASH_LABEL]}", amended(spec["template"], metadata={"labels": labels})
    own = spec | {"selector": {"matchLabels": labels}, "template": template}
    replica_set = made("ReplicaSet", name, namespace, labels, spec=own)
    yield replica_set
    for each in sorted(pod_name(name, serial) for serial in range(spec["replicas"])):
        yield owned(made("Pod", each, namespace, labels, spec=template["spec"]), replica_set)
