"""The source of random choices for one case, and the names and labels that the generated objects share."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any, TypeVar

from labctl.kube.objects.kinds import KINDS, Object

T = TypeVar("T")

HOST, ZONE, REGION = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
ZONES = ("a", "b", "c")
APPS = ("web", "db", "cache", "batch")
NAMESPACES = ("default", "default", "default", "default", "team-a", "team-a", "team-b", "limited")
GPU, FPGA, HUGEPAGES = "example.test/gpu", "other.test/fpga", "hugepages-2Mi"
BATTERIES = "kubernetes.io/batteries"  # counted like an extended resource, but never ignored as one
DIGEST = f"example.test/web@sha256:{'0' * 64}"
RESTART_ALL = "RestartAllContainersOnContainerExits"
IMAGES = ("example.test/web:1", "example.test/db:2", "example.test/tool:latest", "example.test:5000/tiny:latest")


class Choices(Random):
    """The random generator for one case.

    `leaning` multiplies each feature's probability. Each case omits some features and favours others, so that rare
    features occur together without dominating every case.
    """

    def __init__(self, seed: str, minor: int) -> None:
        super().__init__(seed)
        self.minor = minor
        self.nodes: list[str] = []
        self.leaning: dict[str, float] = {}

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def feature_since(self, minor: int, name: str, probability: float) -> bool:
        """Like `feature`, but always False before this minor version, whose API server would reject the feature."""
        return self.minor >= minor and self.feature(name, probability)

    def feature(self, name: str, probability: float) -> bool:
        """Decide whether to use a feature, with its probability scaled by this case's factor for that feature."""
        return self.chance(probability * self.leaning.setdefault(name, self.choice((0, 0.5, 1, 1, 3))))

    def pick(self, *options: T) -> T:
        return self.choice(options)

    def some(self, options: Sequence[T], most: int = 2) -> list[T]:
        return self.sample(options, self.randint(1, min(most, len(options))))

    def several(self, make: Callable[["Choices"], T], most: int = 2) -> list[T]:
        return [make(self) for _ in range(self.pick(1, self.randint(1, most)))]

    def maybe(self, probability: float, value: T) -> T | None:
        return value if self.chance(probability) else None


def present(**fields: Any) -> Object:
    """Return the fields whose values are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def make(kind: str, name: str, namespace: str | None = None, metadata: Object | None = None, **fields: Any) -> Object:
    metadata = present(name=name, namespace=namespace, **(metadata or {}))
    return present(apiVersion=KINDS[kind].api_version, kind=kind, metadata=metadata, **fields)


def requirement(key: str, operator: str, values: Sequence[str] | None = None) -> Object:
    return present(key=key, operator=operator, values=values and list(values))
