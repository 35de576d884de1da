"""Matches a scheduler profile with the classes that implement its plugins, and detects what is not modelled."""

from collections.abc import Mapping, Set
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from labctl.common.errors import NotModelled
from labctl.kube import config
from labctl.kube.config.registry import FOR_POD_GROUPS
from labctl.kube.objects.kinds import Object
from labctl.kube.objects.pods import Template
from labctl.kube.versions.releases import Release
from labctl.scheduler.framework.interface import METHODS, Bind, Plugin, PreEnqueue, QueueSort, points_by_name
from labctl.scheduler.plugins import FOR_VOLUMES, PLUGINS

if TYPE_CHECKING:
    from labctl.scheduler.framework.user import UserClass

# In kube-scheduler, these plugins fail every cycle if the second point is enabled without the first.
NEED_EARLIER_POINT = {
    ("preFilter", "filter"): (
        *("NodePorts", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity"),
        *("VolumeRestrictions", "VolumeBinding", "DynamicResources", "NodeDeclaredFeatures"),
    ),
    ("preScore", "score"): ("TaintToleration", "PodTopologySpread", "InterPodAffinity"),
}
_IN_A_CYCLE = ("preFilter", "filter", "postFilter", "preScore", "score", "reserve", "permit", "preBind")
_NEEDED_FOR_CLAIMS = ("preFilter", "filter", "reserve", "preBind")

Enabled = tuple[dict[str, list[str]], dict[str, type[Plugin]]]
"""The plugin names at each extension point, and the classes of the plugins that run in a cycle. Do not modify."""


class Profile:
    """One profile of the scheduler's config, with its plugin classes. `extra` adds or replaces classes by name."""

    def __init__(self, given: config.ProfileConfig, whole: config.Config, extra: Mapping[str, type]) -> None:
        self._given, self._extra = given, {**whole.classes, **extra}
        own = given.percentage_of_nodes_to_score
        self.name = given.scheduler_name
        self.percentage = whole.percentage_of_nodes_to_score if own is None else own
        self.args = given.args
        self.weights = dict(given.plugins["score"])
        self.pre_filter_order = [name for name, _ in given.plugins["preFilter"]]
        self.waits_for_claims = any(name == "DynamicResources" for name, _ in given.plugins["preEnqueue"])
        # Volume plugins are loaded later, and only for pods that have volumes.
        self.points, self.classes = self.enabled(for_volumes=False)
        self.users = {
            name: _adapted(name, cls, points, self.args.get(name, {}))
            for name, cls in self._extra.items()
            if (points := {point for point, names in self.points.items() if name in names})
            and not (name in PLUGINS and issubclass(cls, PLUGINS[name]))
        }
        stock = (cls for name, cls in self.classes.items() if name not in self.users)
        self.concerns = list(dict.fromkeys(cls.concerns for cls in stock))
        self._pre_enqueue: list[PreEnqueue] = [self._shared_instance(name) for name in self.points["preEnqueue"]]
        self._pre_enqueue += [self.users[name].plugin() for name in self.points["queueSort"] if name in self.users]
        self._extenders, self._gates = whole.extenders, whole.feature_gates
        self._not_modelled = _not_modelled(given, whole, {*PLUGINS, *self._extra})
        sorter: QueueSort = self._first("queueSort", "PrioritySort")
        binder: Bind = self._first("bind", "DefaultBinder")
        self.queue_sort, self.bind = sorter.queue_sort, binder.bind

    def enabled(self, *, for_volumes: bool) -> Enabled:
        listed = tuple([tuple(self._given.plugins[point]) for point in METHODS])
        return _enabled(listed, tuple(self._extra.items()), for_volumes)

    def holds_back(self, pod: Template) -> str | None:
        """Run the PreEnqueue plugins, and return the reason if one of them keeps the pod out of the queue."""
        for plugin in self._pre_enqueue:
            if status := plugin.pre_enqueue(pod):
                return ", ".join(status.reasons)
        return None

    def check_modelled(self, pod: Template, release: Release) -> None:
        """Raise NotModelled if the pod or this profile uses something that the simulator does not model."""
        if gate := self._gates and release.unmodelled_gate(self._gates):
            raise NotModelled(f"the feature gate {gate} changes placement")
        if self._not_modelled:
            raise NotModelled(self._not_modelled)
        if pod.not_modelled:
            raise NotModelled(pod.not_modelled)
        if pod.spec.resource_claims:
            self._check_claims_modelled(release)
        for extender in self._extenders:
            managed = {resource["name"] for resource in extender.get("managedResources") or ()}
            if not managed or managed & pod.demand.requests.keys():
                raise NotModelled("the config has an extender, which only a real scheduler can call")

    def _check_claims_modelled(self, release: Release) -> None:
        if not release.has_device_api:
            raise NotModelled("resource claims (spec.resourceClaims) before Kubernetes 1.34")
        for gate, value in self._gates.items():
            if gate.startswith(("DRA", "DynamicResourceAllocation")) and gate != "DRASchedulerFilterTimeout":
                raise NotModelled(f"resource claims with the feature gate {gate}={str(value).lower()}")
        if len({"DynamicResources" in self.points[point] for point in _NEEDED_FOR_CLAIMS}) > 1:
            raise NotModelled(f"profile {self.name} runs DynamicResources at only some of its extension points")

    def _shared_instance(self, name: str) -> Any:
        """Instantiate a plugin for PreEnqueue, QueueSort or Bind, where one instance serves all templates."""
        return self.users[name].plugin() if name in self.users else _class(name, self._extra)()

    def _first(self, point: str, otherwise: str) -> Any:
        """Return the plugin at a point that has only one, or the default `otherwise` if that plugin is unknown.

        The default only lets pods be listed. Scheduling with an unknown plugin is still reported as not modelled.
        """
        return self._shared_instance(next(iter(self.points[point]), otherwise))


@lru_cache(maxsize=64)  # every prediction builds its profiles again
def _enabled(
    listed: tuple[tuple[tuple[str, int], ...], ...], others: tuple[tuple[str, type], ...], for_volumes: bool
) -> Enabled:
    extra, stock = dict(others), PLUGINS.keys() - (() if for_volumes else FOR_VOLUMES)
    served = points_by_name({name: _class(name, extra) for name, _ in chain(*listed) if name in stock or name in extra})
    points = {
        point: [name for name, _ in plugins if point in served.get(name, ())]
        for point, plugins in zip(METHODS, listed, strict=True)
    }
    return points, {name: _class(name, extra) for point in _IN_A_CYCLE for name in points[point]}


def _class(name: str, extra: Mapping[str, type]) -> Any:
    return extra[name] if name in extra else PLUGINS[name]


def _adapted(name: str, cls: type, points: set[str], args: Object) -> "UserClass":
    from labctl.scheduler.framework.user import UserClass

    return UserClass(name, cls, points, args)


def _not_modelled(given: config.ProfileConfig, whole: config.Config, known: Set[str]) -> str | None:
    """Return what the simulator does not model about this profile's plugins, or None if it models them all."""
    harmless = {*FOR_POD_GROUPS, *(() if whole.proved else whole.unknown_plugins)}
    names = {point: [name for name, _ in plugins] for point, plugins in given.plugins.items()}
    for name in (name for name, _ in given.multi_point if name in whole.unknown_plugins and name not in harmless):
        return f"profile {given.scheduler_name} has the out-of-tree plugin {name}"
    for point, listed in names.items():
        for name in listed:
            if name not in known and name not in harmless:
                return f"profile {given.scheduler_name} has the plugin {name}"
            if listed.count(name) > 1:
                return f"profile {given.scheduler_name} runs {name} twice at {point}"
    for (earlier, later), dependent in NEED_EARLIER_POINT.items():
        for name in dependent:
            if name in names[later] and name not in names[earlier]:
                return (
                    f"profile {given.scheduler_name} has {name} at {later} but not at {earlier}, so every attempt fails"
                )
    return None
