"""The extension points. A plugin is a class with the methods of one or more of these protocols, and an entry in a map.

Methods get a `View` of many nodes, and answer for all of them at once. Users' classes need inherit nothing, and may use
shorter forms: `user.py` adapts them to these.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Flag, StrEnum, auto
from random import Random
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from msgspec import Struct

from labctl.common.errors import InputError
from labctl.kube.cluster import Cluster
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.selectors import Anchor
from labctl.kube.versions.releases import Release
from labctl.scheduler.cache.table import Ints, Mask, NodeTable
from labctl.scheduler.cache.view import View
from labctl.scheduler.effects import PatchObject

__all__ = [
    "MAX_SCORE",
    "SKIP",
    "Bind",
    "Code",
    "Event",
    "Failure",
    "Filter",
    "Handle",
    "Ints",
    "Mask",
    "Permit",
    "Plugin",
    "PluginError",
    "PostFilter",
    "PostFilterResult",
    "PreBind",
    "PreEnqueue",
    "PreFilter",
    "PreScore",
    "QueueSort",
    "Refusal",
    "Rejected",
    "Reserve",
    "Score",
    "Status",
    "Template",
    "Unreserve",
    "View",
    "Wait",
    "WaitUntil",
    "error",
    "normalized",
    "points_of",
    "unresolvable",
    "unschedulable",
]  # fmt: skip

MAX_SCORE = 100


class Code(StrEnum):
    UNSCHEDULABLE = "Unschedulable"  # evicting pods from the node might help
    UNRESOLVABLE = "UnschedulableAndUnresolvable"  # it would not
    SKIP = "Skip"
    ERROR = "Error"  # the plugin itself failed, so the pod is tried again after its back-off


class Status(NamedTuple):
    code: Code
    reasons: tuple[str, ...] = ()


SKIP = Status(Code.SKIP)
"""From `pre_filter` or `pre_score`: the plugin has nothing to say about pods of this template."""


def unschedulable(*reasons: str) -> Status:
    return Status(Code.UNSCHEDULABLE, reasons)


def unresolvable(*reasons: str) -> Status:
    return Status(Code.UNRESOLVABLE, reasons)


def error(message: str) -> Status:
    return Status(Code.ERROR, (message,))


class Wait(NamedTuple):
    """From `permit`: hold the pod on its node, unbound, for at most this long."""

    seconds: float


class WaitUntil(NamedTuple):
    """An answer from `pre_bind`: apply `patches`, and keep the pod assumed but unbound until `condition` holds.

    `condition` is called whenever the scheduler steps. It returns True to let the pod be bound, False to keep
    waiting, or a Status to reject the pod. After `seconds`, the pod is rejected with `on_timeout`.
    """

    condition: Callable[[Cluster], bool | Status]
    seconds: float
    on_timeout: Status
    patches: tuple[PatchObject, ...] = ()


class PluginError(InputError):
    """A user's plugin raised an exception, or answered with an error. That fails one attempt of one pod."""

    def __init__(self, plugin: str, message: str) -> None:
        super().__init__(message)
        self.plugin = plugin


class Rejected(Struct, frozen=True):
    """A pod that had been given a node was stopped at Reserve, Permit or PreBind."""

    plugin: str
    message: str  # of the FailedScheduling event
    error: bool  # rather than unschedulable


class Event(Flag):
    NODE_ADDED = auto()
    NODE_DELETED = auto()
    NODE_LABEL = auto()
    NODE_TAINT = auto()  # or cordon
    NODE_ALLOCATABLE = auto()
    NODE_ANNOTATION = auto()
    NODE_FEATURES = auto()
    POD_ADDED = auto()  # to a node
    POD_LABEL = auto()
    POD_DELETED = auto()  # or shrunk
    STORAGE = auto()


class Handle(NamedTuple):
    nodes: NodeTable
    cluster: Cluster
    args: Object  # from the profile's pluginConfig, with their defaults
    release: Release
    shared: dict[Any, Any]  # lasts as long as the scheduler


class Refusal(NamedTuple):
    plugin: str
    nodes: Mask
    status: Status


class Failure(NamedTuple):
    """What a PostFilter plugin is told about a pod that fits nowhere."""

    pod: Pod
    hopeless: Mask  # the nodes where evicting pods cannot help
    refusals: Callable[[View], list[Refusal]]  # runs the filters again
    unreached: Collection[str]  # PreFilter plugins that did not run, since an earlier one refused the pod
    random: Random | None  # None asks for an answer that leaves nothing to chance


class PostFilterResult(NamedTuple):
    """A PostFilter plugin's answer. With a `node`, that is nominated and the victims are evicted."""

    message: str = ""
    node: str | None = None  # "" withdraws an earlier nomination, and None leaves it
    victims: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()  # all nodes that were as good as `node`
    final: bool = False  # an error, which keeps later plugins from running
    candidates: Mapping[str, tuple[str, ...]] = {}  # the victims on each node that would do; only for `explain`


class Plugin:
    """The scheduler makes one instance for each pod template, so `__init__` is the place for work that is done once.

    At PreEnqueue, QueueSort and Bind there is one instance for the whole profile, which gets no arguments.
    """

    events: Event = ~Event(0)
    """What can change its mind about a pod that it refused."""
    awaited: Collection[Anchor] = (None,)
    """With POD_ADDED, labels (key, value) of which the added pod must have one. None stands for any pod."""
    local: bool = False
    """Whether its verdict on a node depends only on the pod's spec, that node and the pods on it. Verdicts and scores
    are then remembered, and asked for again only where pods came or went."""
    static: bool = False
    """Whether it is local, and does not even look at the pods on a node. It is then never asked again."""
    relative: bool = False
    """Whether it is local, but scales each score by those of the other nodes in the running."""

    def __init__(self, pod: Template | None = None, handle: Handle | None = None) -> None:
        pass

    @staticmethod
    def concerns(pod: Template) -> bool:
        """Whether it could have anything to say about a pod with this spec. If not, it is not even set up."""
        return True


class PreEnqueue(Protocol):
    def pre_enqueue(self, pod: Template) -> Status | None:
        """A status keeps the pod out of the queue."""


class PreFilter(Protocol):
    def pre_filter(self, pod: Template, nodes: View) -> Status | Collection[str] | None:
        """SKIP, a status that refuses the pod outright, the names of the only nodes worth filtering, or None."""


class Filter(Protocol):
    def filter(self, pod: Template, nodes: View) -> Iterable[tuple[Mask, Status]]:
        """Which nodes are refused, and why. Where several pairs cover a node, their reasons are joined."""


class PostFilter(Protocol):
    def post_filter(self, failure: Failure) -> PostFilterResult: ...


class PreScore(Protocol):
    def pre_score(self, pod: Template, nodes: View) -> Status | None:
        """SKIP or None."""


class Score(Protocol):
    def score(self, pod: Template, nodes: View) -> Ints:
        """From 0 to MAX_SCORE for each node, or `squeezed` into one number for all."""


class Reserve(Protocol):
    def reserve(self, pod: Template, node: str) -> Status | None:
        """The pod has been given this node. A status takes it away again."""


@runtime_checkable
class Unreserve(Protocol):
    def unreserve(self, pod: Template, node: str) -> None:
        """The pod will not be bound after all. It is called even if this plugin's `reserve` failed or never ran."""


class Permit(Protocol):
    def permit(self, pod: Template, node: str) -> Status | Wait | None:
        """None allows the binding. A pod that waits is asked about again whenever something has changed."""


class PreBind(Protocol):
    def pre_bind(self, pod: Template, node: str) -> Status | WaitUntil | None:
        """Return None to let the pod be bound, a status to reject it, or a WaitUntil to delay the binding."""


class QueueSort(Protocol):
    def queue_sort(self, pod: Template) -> Any:
        """A key by which pods are sorted. The least goes first."""


class Bind(Protocol):
    def bind(self, pod: Pod, node: str) -> Pod:
        """The pod as it is once bound."""


METHODS = {
    "preEnqueue": "pre_enqueue",
    "queueSort": "queue_sort",
    "preFilter": "pre_filter",
    "filter": "filter",
    "postFilter": "post_filter",
    "preScore": "pre_score",
    "score": "score",
    "reserve": "reserve",
    "permit": "permit",
    "preBind": "pre_bind",
    "bind": "bind",
}
ALSO_SERVED_BY = {"filter": "filter_node", "score": "score_node", "reserve": "unreserve"}


HELPERS = "_labctl_helpers"  # on a user's class: its own methods that only share a name with a plugin's


def serves(plugin: type, method: str) -> bool:
    return hasattr(plugin, method) and method not in getattr(plugin, HELPERS, ())


def points_of(plugin: type) -> set[str]:
    """The extension points that a class serves, named as in a config file."""
    return {point for point, method in (*METHODS.items(), *ALSO_SERVED_BY.items()) if serves(plugin, method)}


def points_by_name(plugins: Mapping[str, type]) -> dict[str, set[str]]:
    """What a config has to know of plugins beside the stock ones."""
    return {name: points_of(plugin) for name, plugin in plugins.items()}


def normalized(scores: Ints) -> Ints:
    """Scaled so that the highest is MAX_SCORE, unless all are 0."""
    highest = int(scores[scores.argmax()])
    return scores * MAX_SCORE // highest if highest else np.zeros_like(scores)
