"""What the scheduler answers about a pod that it only judges."""

from msgspec import Struct

from labctl.scheduler.framework.causes import Cause


class Rejection(Struct, frozen=True, omit_defaults=True):
    plugin: str
    code: str
    reasons: list[str]
    causes: list[Cause] = []  # of every plugin that would refuse the node; `Scheduler.causes` gives them


class Preemption(Struct, frozen=True):
    node: str
    victims: list[str]
    tied: list[str]  # every node that the real scheduler might pick instead, and `node` itself
    candidates: dict[str, list[str]] = {}  # the victims on every node where evicting would make room


class Explanation(Struct, frozen=True):
    """Scores are normalised and weighted. Nodes come in the order of their names."""

    feasible: list[str] = []
    best: list[str] = []
    scores: dict[str, dict[str, int]] = {}
    rejected: dict[str, Rejection] = {}
    message: str | None = None
    preemption: Preemption | None = None
