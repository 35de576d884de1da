"""The benchmark workloads, at any size. `python -m benchmarks.workloads basic > basic.json` writes one to a file."""

import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import typer

from benchmarks import generated
from benchmarks.dumps import printed
from benchmarks.objects import (
    HOST,
    ZONE,
    Shape,
    apart,
    as_list,
    asking,
    controller,
    made,
    node,
    node_name,
    pod,
    preferring,
    spreading,
)
from benchmarks.production import production
from labctl.kube.objects.kinds import Object


def _three_sizes(shape: Shape) -> Iterator[Object]:
    sizes = random.Random(shape.seed).choices((8, 16, 32), k=shape.nodes)
    return (node(index, cpu, cpu * 4, zones=shape.zones) for index, cpu in enumerate(sizes))


def _pods(shape: Shape, spec_of: Callable[[int, str], Object]) -> Iterator[Object]:
    apps = [(f"app-{number}", spec_of(number, f"app-{number}")) for number in range(min(shape.apps, shape.pods))]
    if shape.controllers:
        sizes = (len(range(at, shape.pods, len(apps))) for at in range(len(apps)))
        return (controller("Deployment", *app, replicas=size) for app, size in zip(apps, sizes, strict=True))
    return (pod(f"pod-{index:06}", *apps[index % len(apps)]) for index in range(shape.pods))


def _small(number: int, **more: Any) -> Object:
    return asking(100 + 10 * (number % 20), 128 + 32 * (number % 7), **more)


def basic(shape: Shape) -> list[Object]:
    """Build nodes of three sizes, and pods that have only resource requests."""
    return [*_three_sizes(shape), *_pods(shape, lambda number, app: _small(number))]


def spread(shape: Shape) -> list[Object]:
    """Build pods with a DoNotSchedule constraint over zones and a ScheduleAnyway constraint over hosts."""

    def spec(number: int, app: str) -> Object:
        constraints = [spreading(app, ZONE, "DoNotSchedule"), spreading(app, HOST, "ScheduleAnyway")]
        return _small(number, topologySpreadConstraints=constraints)

    return [*_three_sizes(shape), *_pods(shape, spec)]


def affinity(shape: Shape) -> list[Object]:
    """Build pods with required anti-affinity by host, and preferred affinity by zone."""
    pods = _pods(shape, lambda number, app: _small(number, affinity=apart(app) | preferring(app, ZONE, "podAffinity")))
    return [*_three_sizes(shape), *pods]


def mixed(shape: Shape) -> list[Object]:
    """Build varied nodes, and pods that all differ. A tenth of the pods are unschedulable."""
    rng = random.Random(shape.seed)
    nodes = [_varied_node(index, shape, rng) for index in range(shape.nodes)]
    return [*nodes, *_pods(shape._replace(apps=shape.pods), lambda number, app: _varied_spec(number, app, rng))]


def _varied_node(index: int, shape: Shape, rng: random.Random) -> Object:
    labels = {"disk": rng.choice(("ssd", "hdd")), "rack": f"rack-{rng.randrange(40)}"}
    varied = node(index, rng.randint(4, 64), rng.randint(16, 256), labels, shape.zones)
    if rng.random() < 0.2:
        effect = rng.choice(("NoSchedule", "PreferNoSchedule"))
        varied["spec"] = {"taints": [{"key": "team", "value": f"team-{rng.randrange(5)}", "effect": effect}]}
    return varied


def _varied_spec(number: int, app: str, rng: random.Random) -> Object:
    racks = {"key": "rack", "operator": "In", "values": [f"rack-{rack}" for rack in rng.sample(range(40), 5)]}
    preferred = [{"weight": rng.randint(1, 100), "preference": {"matchExpressions": [racks]}}]
    extras: list[Object] = [
        {"nodeSelector": {"disk": rng.choice(("ssd", "hdd"))}},
        {"tolerations": [{"key": "team", "value": f"team-{rng.randrange(5)}"}]},
        {"topologySpreadConstraints": [spreading(app, ZONE, rng.choice(("DoNotSchedule", "ScheduleAnyway")))]},
        {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}},
        {"affinity": apart(f"app-{rng.randrange(number + 1)}")},
    ]
    chosen = {field: value for extra in rng.sample(extras, rng.randrange(3)) for field, value in extra.items()}
    too_big = 100_000 if number % 10 == 9 else 0
    return asking(too_big + rng.randint(50, 2000), 64 + number, **chosen)


def preemption(shape: Shape) -> list[Object]:
    """Build full nodes, and higher-priority pods that each need two victims."""
    nodes = [node(index, 4, 16, zones=shape.zones) for index in range(shape.nodes)]
    names = map(node_name, range(shape.nodes))
    victim = asking(1000, 512, terminationGracePeriodSeconds=0)  # no kubelet is there to end it
    low = [pod(f"low-{name}-{slot}", "low", victim | {"nodeName": name}) for name in names for slot in range(4)]
    high = made("PriorityClass", "high", value=1000)
    pods = _pods(shape, lambda number, app: asking(2000, 512 + number, priorityClassName="high"))
    return [high, *nodes, *low, *pods]


def devices(shape: Shape) -> list[Object]:
    """Build nodes with eight GPUs each, and pods that each have a claim of their own for one or two."""
    rng, driver = random.Random(shape.seed), "gpu.example.test"
    of_driver, large = (
        f'device.driver == "{driver}"',
        f'device.capacity["{driver}"].memory.isGreaterThan(quantity("16Gi"))',
    )
    objects = [
        made("DeviceClass", "gpu", spec=_selecting(of_driver)),
        made("DeviceClass", "large-gpu", spec=_selecting(of_driver, large)),
        *_three_sizes(shape),
    ]
    for name in map(node_name, range(shape.nodes)):
        memory = {"memory": {"value": rng.choice(("16Gi", "40Gi", "80Gi"))}}
        attributes = ({"index": {"int": index}, "ecc": {"bool": rng.random() < 0.8}} for index in range(8))
        gpus = [{"name": f"gpu-{at}", "attributes": each, "capacity": memory} for at, each in enumerate(attributes)]
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        objects.append(
            made("ResourceSlice", name, spec={"driver": driver, "nodeName": name, "pool": pool, "devices": gpus})
        )
    for name in (f"pod-{index:06}" for index in range(shape.pods)):
        wanted = {"deviceClassName": rng.choice(("gpu", "gpu", "large-gpu")), "count": rng.choice((1, 1, 2))}
        wanted |= rng.choice(({}, _selecting(f'device.attributes["{driver}"].ecc')))
        objects.append(
            made("ResourceClaim", name, spec={"devices": {"requests": [{"name": "main", "exactly": wanted}]}})
        )
        objects.append(
            pod(name, "train", asking(100, 300, resourceClaims=[{"name": "gpu", "resourceClaimName": name}]))
        )
    return sorted(objects, key=lambda obj: obj["kind"] == "Pod")


def _selecting(*expressions: str) -> Object:
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]}


WORKLOADS: dict[str, tuple[Callable[[Shape], list[Object]], Shape]] = {
    "production": (production, Shape(1000, 12_000)),
    "basic": (basic, Shape(5000, 10_000)),
    "spread": (spread, Shape(5000, 5000)),
    "affinity": (affinity, Shape(5000, 3000)),
    "mixed": (mixed, Shape(2000, 2000)),
    "unlike": (generated.unlike, Shape(2000, 2000)),
    "preemption": (preemption, Shape(500, 500)),
    "devices": (devices, Shape(500, 2000)),
}
# These get a new seed on each run, so that there is always a shape that nobody has tuned labctl to.
RANDOM: dict[str, tuple[Callable[[Shape], list[Object]], Shape]] = {
    "random-pods": (generated.random_pods, Shape(2000, 2000)),
    "random-replicas": (generated.random_replicas, Shape(1000, 4000)),
    "random-volumes": (generated.random_volumes, Shape(1000, 1000)),
}


def _write(
    name: str,
    nodes: int = 0,
    pods: int = 0,
    apps: int = 1,
    zones: int = 3,
    controllers: bool = False,
    dump: bool = False,
    seed: int = 0,
) -> None:
    """Print a workload as JSON. A size of 0 means its default. A dump has running pods, as kubectl prints them."""
    make, usual = (WORKLOADS | RANDOM)[name]
    shape = Shape(nodes or usual.nodes, pods or usual.pods, apps, zones, controllers, seed)
    objects = make(shape)
    sys.stdout.buffer.write(printed(objects) if dump else msgspec.json.encode(as_list(objects)))


if __name__ == "__main__":
    typer.run(_write)
