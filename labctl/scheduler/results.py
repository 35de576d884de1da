"""The results of `Scheduler.explain`, which evaluates a pod without scheduling it."""

from msgspec import Struct

from labctl.scheduler.framework.causes import Cause


class Rejection(Struct, frozen=True, omit_defaults=True):
    """Why a node was filtered out: the plugin, its status code and its reasons."""

    plugin: str
    code: str
    reasons: list[str]
    causes: list[Cause] = []  # from `Scheduler.causes`, for every plugin that would reject the node


class Preemption(Struct, frozen=True):
    """The node that preemption would nominate for the pod, and the pods that it would evict there."""

    node: str
    victims: list[str]
    tied: list[str]  # `node`, and every other node that the real scheduler might equally choose
    candidates: dict[str, list[str]] = {}  # the victims on each node where preemption would let the pod fit


class Explanation(Struct, frozen=True):
    """The result of filtering and scoring every node for one pod.

    `best` has the nodes that tie for the highest total. Scores are normalised and weighted, and nodes are sorted by
    name. `message` says why the pod cannot be scheduled, if it cannot.
    """

    feasible: list[str] = []
    best: list[str] = []
    scores: dict[str, dict[str, int]] = {}
    rejected: dict[str, Rejection] = {}
    message: str | None = None
    preemption: Preemption | None = None
