"""The extension points. A plugin is a class that implements one or more of these protocols.

Filter and Score methods get a `View` of many nodes, and answer for all of them at once. Built-in plugins are registered
in `plugins/__init__.py`. Users' classes need no base class and may use simpler per-node methods, which `user.py` adapts
to these protocols.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
from labctl.scheduler.effects import ObjectWrite, PatchObject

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
    """A plugin's status code, named as in kube-scheduler."""

    UNSCHEDULABLE = "Unschedulable"  # preemption might make the node feasible
    UNRESOLVABLE = "UnschedulableAndUnresolvable"  # preemption cannot make the node feasible
    SKIP = "Skip"
    ERROR = "Error"  # the plugin itself failed, so the pod is tried again after its back-off


class Status(NamedTuple):
    code: Code
    reasons: tuple[str, ...] = ()


SKIP = Status(Code.SKIP)
"""Returned by `pre_filter` or `pre_score` to skip the plugin's filter or score for pods of this template."""


def unschedulable(*reasons: str) -> Status:
    return Status(Code.UNSCHEDULABLE, reasons)


def unresolvable(*reasons: str) -> Status:
    return Status(Code.UNRESOLVABLE, reasons)


def error(message: str) -> Status:
    return Status(Code.ERROR, (message,))


class Wait(NamedTuple):
    """An answer from `permit`: keep the pod assumed on its node, but unbound, for at most this many seconds."""

    seconds: float


class WaitUntil(NamedTuple):
    """An answer from `pre_bind`: apply `patches`, and keep the pod assumed but unbound until `condition` holds.

    `condition` is called whenever the scheduler steps. It returns True to let the pod be bound, False to keep
    waiting, or a Status to reject the pod. After `seconds`, the pod is rejected with `on_timeout`.
    """

    condition: Callable[[Cluster], bool | Status]
    seconds: float
    on_timeout: Status
    patches: tuple[ObjectWrite, ...] = ()
    undo: tuple[PatchObject, ...] = ()  # applied if the pod is rejected while it waits for this or another plugin


class PluginError(InputError):
    """A user's plugin raised an exception or returned an error. This fails one attempt of one pod."""

    def __init__(self, plugin: str, message: str) -> None:
        super().__init__(message)
        self.plugin = plugin


class FilterError(Exception):
    """A built-in Filter plugin returned an error for a node, which fails this attempt of the pod."""


class Rejected(Struct, frozen=True):
    """The rejection, at Reserve, Permit or PreBind, of a pod for which a node had already been chosen."""

    plugin: str
    message: str  # the text of the FailedScheduling event
    error: bool  # whether the plugin failed, as opposed to finding the pod unschedulable


class Event(Flag):
    """The kinds of cluster change that can requeue an unschedulable pod."""

    NODE_ADDED = auto()
    NODE_DELETED = auto()
    NODE_LABEL = auto()
    NODE_TAINT = auto()  # also when a node is cordoned or uncordoned
    NODE_ALLOCATABLE = auto()
    NODE_ANNOTATION = auto()
    NODE_FEATURES = auto()
    POD_ADDED = auto()  # a pod was placed on a node
    POD_LABEL = auto()
    POD_DELETED = auto()  # also when a pod's requests shrink or its nomination is cleared
    STORAGE = auto()
    DEVICES = auto()  # a DeviceClass or a ResourceSlice changed, or a claim gave up its devices


class Handle(NamedTuple):
    """What a plugin is given when it is instantiated: the nodes, the cluster, its arguments and the release."""

    nodes: NodeTable
    cluster: Cluster
    args: Object  # from the profile's pluginConfig, with their defaults
    release: Release
    shared: dict[Any, Any]  # state that plugin instances share, kept for the scheduler's lifetime


class Refusal(NamedTuple):
    """A set of nodes that one plugin rejected with one status."""

    plugin: str
    nodes: Mask
    status: Status


class Failure(NamedTuple):
    """The argument of `post_filter`, which describes a pod that fits on no node."""

    pod: Pod
    hopeless: Mask  # the nodes where evicting pods cannot help
    refusals: Callable[[View], list[Refusal]]  # runs the filters again
    unreached: Collection[str]  # PreFilter plugins that did not run, since an earlier one refused the pod
    random: Random | None  # None means that the answer must be deterministic, as for `explain`
    filtered: Sequence[Refusal] = ()  # the Filter plugins' refusals in this cycle


class PostFilterResult(NamedTuple):
    """A PostFilter plugin's answer. If `node` is set, the pod is nominated to it and the victims are evicted."""

    message: str = ""
    node: str | None = None  # "" withdraws an earlier nomination, and None leaves it
    victims: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()  # all nodes that were as good as `node`
    final: bool = False  # an error, which keeps later plugins from running
    candidates: Mapping[str, tuple[str, ...]] = {}  # for `explain` only: the victims on each candidate node
    patches: tuple[PatchObject, ...] = ()  # changes that may let the pod fit in a later cycle


class Plugin:
    """The base class of built-in plugins.

    The scheduler creates one instance for each pod template, so work that is needed only once belongs in `__init__`. At
    PreEnqueue, QueueSort and Bind, one instance serves the whole profile and is created without arguments.
    """

    events: Event = ~Event(0)
    """The events that requeue a pod which this plugin rejected."""
    awaited: Collection[Anchor] = (None,)
    """POD_ADDED counts only if the added pod has one of these (key, value) labels. None matches any pod."""
    local: bool = False
    """Whether the plugin's result for a node depends only on the pod's spec, that node and the pods on it. Results
    are then cached, and computed again only for nodes whose pods have changed."""
    static: bool = False
    """Whether a local plugin also ignores the pods on a node. Its results are then computed only once."""
    relative: bool = False
    """Whether a local plugin normalises its scores across the feasible nodes, so that they cannot be cached."""
    has_scores: bool = True
    """False if a Score plugin that has no PreScore gives every node 0 for this template. It is then not called."""
    has_errors: bool = False
    """Set by `pre_filter` if `filter` gives some node an error, which ends the attempt if the search gets there."""

    def __init__(self, pod: Template | None = None, handle: Handle | None = None) -> None:
        pass

    @staticmethod
    def concerns(pod: Template) -> bool:
        """Whether the plugin can affect a pod with this spec. If not, it is not instantiated for the pod."""
        return True

    def set_pod(self, pod: Pod) -> None:
        """Note which pod of the template the next call of `reserve`, `unreserve` or `pre_bind` is for."""


class PreEnqueue(Protocol):
    def pre_enqueue(self, pod: Template) -> Status | None:
        """Return a status to keep the pod out of the queue, or None to let it in."""


class PreFilter(Protocol):
    def pre_filter(self, pod: Template, nodes: View) -> Status | Collection[str] | None:
        """Return SKIP, a status that rejects the pod, the names of the only nodes to filter, or None to filter all."""


class Filter(Protocol):
    def filter(self, pod: Template, nodes: View) -> Iterable[tuple[Mask, Status]]:
        """Return pairs of rejected nodes and a status. If several pairs include a node, their reasons are joined."""


class PostFilter(Protocol):
    def post_filter(self, failure: Failure) -> PostFilterResult: ...


class PreScore(Protocol):
    def pre_score(self, pod: Template, nodes: View) -> Status | None:
        """Return SKIP to skip this plugin's `score`, or None to run it."""


class Score(Protocol):
    def score(self, pod: Template, nodes: View) -> Ints:
        """Return a score from 0 to MAX_SCORE for each node, or one scalar if all nodes have the same score."""


class Reserve(Protocol):
    def reserve(self, pod: Template, node: str) -> Status | None:
        """Called once this node is chosen for the pod. Return a status to reject the pod, or None."""


@runtime_checkable
class Unreserve(Protocol):
    def unreserve(self, pod: Template, node: str) -> None:
        """Undo `reserve`, because the pod will not be bound. It is called even if `reserve` failed or never ran."""


class Permit(Protocol):
    def permit(self, pod: Template, node: str) -> Status | Wait | None:
        """Return None to allow the binding, a status to reject the pod, or Wait to be asked again at each step."""


class PreBind(Protocol):
    def pre_bind(self, pod: Template, node: str) -> Status | WaitUntil | None:
        """Return None to let the pod be bound, a status to reject it, or a WaitUntil to delay the binding."""


class QueueSort(Protocol):
    def queue_sort(self, pod: Template) -> Any:
        """Return the pod's sort key in the queue. The pod with the lowest key is scheduled first."""


class Bind(Protocol):
    def bind(self, pod: Pod, node: str) -> Pod:
        """Return a copy of the pod that is bound to the node."""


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


# The attribute of a user's class that lists its helper methods which happen to have an extension point's name.
HELPERS = "_labctl_helpers"


def serves(plugin: type, method: str) -> bool:
    """Whether the class implements this plugin method."""
    return hasattr(plugin, method) and method not in getattr(plugin, HELPERS, ())


def points_of(plugin: type) -> set[str]:
    """Return the extension points that a class implements, named as in a config file."""
    return {point for point, method in (*METHODS.items(), *ALSO_SERVED_BY.items()) if serves(plugin, method)}


def points_by_name(plugins: Mapping[str, type]) -> dict[str, set[str]]:
    """Return the extension points of each plugin, which the config loader needs for plugins that are not built in."""
    return {name: points_of(plugin) for name, plugin in plugins.items()}


def normalized(scores: Ints) -> Ints:
    """Scale the scores so that the highest is MAX_SCORE. If all are 0, they stay 0."""
    highest = int(scores[scores.argmax()])
    return scores * MAX_SCORE // highest if highest else np.zeros_like(scores)
