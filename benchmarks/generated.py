"""Workloads from the random generators of `labctl conform`, at scale. Each seed gives a different mix of features."""

from benchmarks.objects import Shape, node_name
from benchmarks.production import PODS_PER_APP, power_law
from labctl.conform.generate import cluster, pods
from labctl.conform.generate.choices import Choices
from labctl.conform.generate.volumes import StorageGenerator
from labctl.kube.objects.kinds import Object, amended, key

MINOR = 34  # the release of the real scheduler that the benchmarks run
REQUIRED_TERMS = ("required affinity", "required anti-affinity")


class _Unbiased(Choices):
    """Choices that give each feature its usual probability, unless `leaning` names it."""

    def feature(self, name: str, probability: float) -> bool:
        return self.chance(probability * self.leaning.get(name, 1))


def unlike(shape: Shape) -> list[Object]:
    """Build nodes and pods that all differ. The pods share a few labels, so each matches many preferred terms."""
    dice = _Unbiased(f"unlike {shape.seed}", MINOR)
    dice.leaning |= dict.fromkeys(REQUIRED_TERMS, 0)
    return _cluster(dice, shape, [1] * shape.pods)


def random_pods(shape: Shape) -> list[Object]:
    """Build nodes and pods that all differ."""
    return _cluster(_biased("pods", shape), shape, [1] * shape.pods)


def random_replicas(shape: Shape) -> list[Object]:
    """Build nodes that all differ, and the replicas of many small applications and a few large ones."""
    dice, sizes = _biased("replicas", shape), power_law(shape.pods, max(1, int(shape.pods / PODS_PER_APP)))
    dice.shuffle(sizes)
    return _cluster(dice, shape, sizes)


def random_volumes(shape: Shape, has_volumes: bool = True) -> list[Object]:
    """Build nodes and pods that all differ, and give each pod volumes."""
    dice = _biased("volumes", shape)
    objects = _cluster(dice, shape, [1] * shape.pods)
    if not has_volumes:
        return objects
    storage = StorageGenerator(dice)
    for obj in objects:
        if obj["kind"] == "Pod":
            storage.mount(obj)
    return storage.objects + objects


def _biased(workload: str, shape: Shape) -> Choices:
    dice = Choices(f"{workload} {shape.seed}", MINOR)
    # At its usual probability, required anti-affinity soon closes every zone, and most pods stay Pending.
    dice.leaning["required anti-affinity"] = dice.pick(0, 0.02, 0.1, 1)
    return dice


def _cluster(dice: Choices, shape: Shape, replicas: list[int]) -> list[Object]:
    """Build the nodes, and these numbers of copies of random pods, in the API's list order."""
    dice.leaning["owners"] = 0  # `simulate` runs controllers, and the real scheduler is timed without them
    dice.nodes = list(map(node_name, range(shape.nodes)))
    nodes = [cluster.node(dice, name) for name in dice.nodes]
    copies = []
    for number, count in enumerate(replicas):
        pod = pods.pod(dice, "", None)
        copies += [amended(pod, metadata={"name": f"app-{number:05}-{copy:05}"}) for copy in range(count)]
    return [*cluster.LASTING, *nodes, *cluster.services(dice), *sorted(copies, key=key)]
