"""Adapts a user's plugin to the built-in interface. Its answers are validated, and an error fails only one attempt."""

import inspect
import logging
import math
import reprlib
from collections.abc import Callable, Collection, Iterable
from numbers import Real
from traceback import walk_tb
from typing import Any, TypeVar

import numpy as np

from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.framework.info import NodeInfo, PodInfo, node_infos, pod_info
from labctl.scheduler.framework.interface import (
    MAX_SCORE,
    SKIP,
    Code,
    Event,
    Failure,
    Handle,
    Ints,
    Mask,
    Plugin,
    PluginError,
    PostFilterResult,
    Status,
    View,
    Wait,
    error,
    serves,
    unschedulable,
)

T = TypeVar("T")

# The methods that a user's plugin can have, in the order in which they run, each with its parameters.
USER_METHODS = {
    "pre_enqueue": "pod",
    "queue_sort": "pod",
    "pre_filter": "pod nodes",
    "filter": "pod nodes",
    "filter_node": "pod node",
    "post_filter": "failure",
    "pre_score": "pod nodes",
    "score": "pod nodes",
    "score_node": "pod node",
    "normalize_score": "pod scores",
    "reserve": "pod node",
    "unreserve": "pod node",
    "permit": "pod node",
    "pre_bind": "pod node",
}


class _Failed(Exception):
    """The plugin raised an exception, returned an Error status, or returned a value of the wrong type."""


def _has_plain_init(cls: type, args: Object) -> bool:
    """Whether the class has an `__init__` that takes only pluginConfig args, rather than a template and a handle."""
    if cls.__init__ is object.__init__:  # type: ignore[misc]
        return False
    parameters = inspect.signature(cls).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty and each.kind < each.VAR_POSITIONAL]
    takes_any = any(each.kind is each.VAR_POSITIONAL for each in parameters)
    stock_like = takes_any or "handle" in {each.name for each in parameters} or len(set(required) - args.keys()) == 2
    return not stock_like


class UserClass:
    """A user's plugin class in one profile.

    It has a single instance if its `__init__` takes only pluginConfig args, and otherwise one for each template.
    """

    def __init__(self, name: str, cls: type, points: Collection[str], args: Object) -> None:
        self.name, self.cls, self.points, self._args = name, cls, points, args
        self._plain = _has_plain_init(cls, args)
        self.only: object = None

    def plugin(self, pod: Template | None = None, handle: Handle | None = None) -> "UserPlugin":
        return UserPlugin(self, lambda: self._instance(pod, handle), handle)

    def _instance(self, pod: Template | None, handle: Handle | None) -> object:
        if self._plain:
            if self.only is None:
                self.only = self.cls(**self._args)
            return self.only
        if handle is None or self.cls.__init__ is object.__init__:  # type: ignore[misc]
            return self.cls()
        return self.cls(pod, handle._replace(args=self._args))


class UserPlugin(Plugin):
    """Wraps an instance of a user's plugin.

    A failure raises PluginError at the extension points up to Score, and becomes an Error status from Reserve on.
    """

    relative = True  # so that it scores only the nodes that passed every filter

    def __init__(self, of: UserClass, make: Callable[[], object], handle: Handle | None) -> None:
        self._name, self._cls, self._points, self._make = of.name, of.cls, of.points, make
        self._handle = handle
        self._instance: Any = None
        self._pod: PodInfo | None = None
        self._skipped = False  # whether the plugin's PreFilter returned SKIP in this cycle
        if isinstance(events := getattr(of.cls, "events", None), Event):
            self.events = events
        self.local = getattr(of.cls, "local", False) is True and {"preFilter", "preScore"}.isdisjoint(of.points)

    def set_pod(self, pod: Pod) -> None:
        self._pod = pod_info(pod)

    def pre_enqueue(self, pod: Template) -> Status | None:
        """Run the plugin's PreEnqueue, and check its QueueSort too, since only this point can keep a pod unqueued."""
        if "queueSort" in self._points:
            self._early(f'running QueueSort plugin "{self._name}"', lambda: self._rank(pod))
        if "preEnqueue" not in self._points:
            return None
        lead = f'running PreEnqueue plugin "{self._name}"'
        return self._early(lead, lambda: _status(self._instance.pre_enqueue(pod)))

    def queue_sort(self, pod: Template) -> tuple[float, ...]:
        try:
            return self._guarded(lambda: self._rank(pod))
        except _Failed:
            return (math.inf,)

    def _rank(self, pod: Template) -> tuple[float, ...]:
        answer = self._instance.queue_sort(pod)
        rank = answer if isinstance(answer, tuple) else (answer,)
        if not all(isinstance(each, Real) and each == each for each in rank):  # NaN would break the queue's order
            raise _Failed(f"queue_sort must return a number or a tuple of numbers, not {_shown(answer)}")
        return rank

    def pre_filter(self, pod: Template, nodes: View) -> Status | Collection[str] | None:
        def call() -> Status | Collection[str] | None:
            answer = self._instance.pre_filter(self._pod, nodes)
            self._skipped = answer is SKIP
            if isinstance(answer, Collection) and not isinstance(answer, Status | str):
                return set(map(str, answer))
            return _status(answer)

        return self._early(f'running PreFilter plugin "{self._name}"', call)

    def filter(self, pod: Template, nodes: View) -> list[tuple[Mask, Status]]:
        if self._skipped:
            return []
        call = self._filter_all if serves(self._cls, "filter") else self._filter_each
        return self._early(f'running "{self._name}" filter plugin', lambda: call(nodes))

    def _filter_all(self, nodes: View) -> list[tuple[Mask, Status]]:
        found = []
        answer = self._instance.filter(self._pod, nodes)
        for pair in answer if isinstance(answer, Iterable) else [] if answer is None else [answer]:
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and np.shape(pair[0]) == (nodes.size,)):
                raise _Failed(f"filter must give pairs of a mask over the nodes and a status, not {_shown(answer)}")
            if (mask := np.asarray(pair[0], np.bool_)).any() and (status := _status(pair[1])):
                found.append((mask, status))
        return found

    def _filter_each(self, nodes: View) -> list[tuple[Mask, Status]]:
        masks: dict[Status, Mask] = {}
        for place, node in enumerate(node_infos(nodes)):
            answer = self._instance.filter_node(self._pod, node)
            if answer is False or answer is np.False_:
                answer = f"node(s) were refused by {self._name}"
            if answer is not True and answer is not np.True_ and (status := _status(answer)):
                if status not in masks:
                    masks[status] = nodes.nothing()
                masks[status][place] = True
        return [(mask, status) for status, mask in masks.items()]

    def post_filter(self, failure: Failure) -> PostFilterResult:
        def call() -> PostFilterResult:
            if not isinstance(answer := self._instance.post_filter(failure), PostFilterResult):
                raise _Failed(f"post_filter must return a PostFilterResult, not {_shown(answer)}")
            assert self._handle
            table = self._handle.nodes
            if answer.node and answer.node not in table.rows:
                raise _Failed(f"there is no node {_shown(answer.node)} to nominate")
            there = table.pods[table.rows[answer.node]] if answer.node else {}
            for victim in (each for each in answer.victims if each not in there):
                raise _Failed(f"a victim must be the NAMESPACE/NAME of a pod on the chosen node, not {_shown(victim)}")
            return answer._replace(message=_text(answer.message), victims=tuple(dict.fromkeys(answer.victims)))

        return self._early(f'running PostFilter plugin "{self._name}"', call)

    def score(self, pod: Template, nodes: View) -> Ints:
        lead = f'running PreScore plugin "{self._name}"'
        if "preScore" in self._points and self._early(lead, lambda: self._skips_score(View(nodes.table))):
            return np.zeros(nodes.size, np.int64)
        scores = self._early(f'running Score plugins: plugin "{self._name}" failed with', lambda: self._scores(nodes))
        if len(wrong := scores[~((scores >= 0) & (scores <= MAX_SCORE))]):
            raise PluginError(
                self._name,
                f'applying score defaultWeights on Score plugins: plugin "{self._name}" returns an invalid score '
                f"{wrong[0]}, it should in the range of [0, {MAX_SCORE}] after normalizing",
            )
        return scores.astype(np.int64)

    def _skips_score(self, nodes: View) -> bool:
        answer = self._instance.pre_score(self._pod, nodes)
        if status := _status(answer):
            raise _Failed(", ".join(status.reasons))
        return answer is SKIP

    def _scores(self, nodes: View) -> Ints:
        if serves(self._cls, "score"):
            scores = _numbers(self._instance.score(self._pod, nodes), nodes.size)
        else:
            scores = _numbers([self._instance.score_node(self._pod, node) for node in node_infos(nodes)], nodes.size)
        if nodes.size and serves(self._cls, "normalize_score"):
            return _numbers(self._instance.normalize_score(self._pod, scores), nodes.size)
        return scores

    def reserve(self, pod: Template, node: str) -> Status | None:
        if self._skipped or not serves(self._cls, "reserve"):
            return None
        return self._late(lambda: _status(self._instance.reserve(self._pod, node)))

    def unreserve(self, pod: Template, node: str) -> None:
        """Run the plugin's Unreserve. The attempt has already failed, so an error here is only logged."""
        try:
            if serves(self._cls, "unreserve"):
                self._guarded(lambda: self._instance.unreserve(self._pod, node))
        except _Failed as failed:
            logging.getLogger(__name__).warning('running Unreserve plugin "%s": %s', self._name, failed)

    def permit(self, pod: Template, node: str) -> Status | Wait | None:
        def call() -> Status | Wait | None:
            if not isinstance(answer := self._instance.permit(self._pod, node), Wait):
                return _status(answer)
            if not 0 <= answer.seconds <= math.inf:
                raise _Failed(f"cannot wait for {answer.seconds} seconds")
            return answer

        return self._late(call)

    def pre_bind(self, pod: Template, node: str) -> Status | None:
        return self._late(lambda: _status(self._instance.pre_bind(self._pod, node)))

    def bind(self, pod: Pod, node: str) -> Pod:
        bound: Pod = self._early(f'running Bind plugin "{self._name}"', lambda: self._instance.bind(pod, node))
        return bound

    def _early(self, lead: str, call: Callable[[], T]) -> T:
        """Make a call to the plugin, and raise any failure as a PluginError whose message starts with `lead`."""
        try:
            return self._guarded(call)
        except _Failed as failed:
            raise PluginError(self._name, f"{lead}: {failed}") from failed.__cause__

    def _late(self, call: Callable[[], T]) -> T | Status:
        """Make a call to the plugin, and return any failure as an Error status."""
        try:
            return self._guarded(call)
        except _Failed as failed:
            return error(str(failed))

    def _guarded(self, call: Callable[[], T]) -> T:
        try:
            if self._instance is None:
                self._instance = self._make()
            return call()
        except _Failed:
            raise
        except (Exception, SystemExit) as fault:
            raise _Failed(_text(self._described(fault))) from fault

    def _described(self, fault: BaseException) -> str:
        """Describe an exception, with the innermost line of the plugin's own file that it passed through."""
        places = [
            f"{frame.f_code.co_filename}:{line}: "
            for frame, line in walk_tb(fault.__traceback__)
            if frame.f_globals.get("__name__") == self._cls.__module__
        ]
        said = f"{''.join(places[-1:])}{type(fault).__name__}: {fault}".removesuffix(": ")
        if isinstance(fault, AttributeError) and isinstance(fault.obj, View):
            said += " (filter and score get all nodes at once; filter_node and score_node get one)"
        elif isinstance(fault, AttributeError) and isinstance(fault.obj, str) and fault.name in NodeInfo.__slots__:
            said += " (from reserve on, `node` is just the node's name)"
        return said


def _text(said: object) -> str:
    """Convert a value to text, replacing lone surrogates (as in some file names), which JSON cannot encode."""
    return str(said).encode(errors="replace").decode()


def _shown(answer: object) -> str:
    return " ".join(reprlib.repr(answer).split())


def _status(answer: object) -> Status | None:
    """Convert a plugin's answer to a Status or None. A plain string becomes the reason of an Unschedulable status."""
    if answer is None or answer is SKIP:
        return None
    if isinstance(answer, str) and answer:
        return unschedulable(_text(answer))
    if not isinstance(answer, Status):
        raise _Failed(f"the answer must be None, a reason or a status, not {_shown(answer)}")
    status = Status(answer.code, tuple(map(_text, answer.reasons)))
    if status.code is Code.ERROR:
        raise _Failed(", ".join(status.reasons))
    return status


def _numbers(answer: Any, size: int) -> Ints:
    """Validate a plugin's scores and return them as an array. Fractions are kept for the later range check."""
    given = [answer] if isinstance(answer, Status) else answer
    for each in given if isinstance(given, list) else ():
        if isinstance(each, Status) and each.code is Code.ERROR:
            _status(each)
        if not isinstance(each, Real | np.bool_):
            raise _Failed(f"a score must be a number, not {_shown(each)}")
    scores = np.asarray(given)
    if scores.shape != (size,) or scores.dtype.kind not in "biuf":
        raise _Failed(f"there must be one number for each of the {size} nodes, not {_shown(answer)}")
    return scores
