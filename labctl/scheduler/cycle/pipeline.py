"""The plugins that have something to say about one pod template."""

from collections.abc import Container
from typing import Any

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Recent
from labctl.scheduler.cycle.cached_results import CachedResults, FilterCall, ScoreCall
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.cycle.sampling import nodes_to_find
from labctl.scheduler.framework.interface import (
    SKIP,
    Code,
    Filter,
    Handle,
    Permit,
    PostFilter,
    PreBind,
    PreFilter,
    PreScore,
    Rejected,
    Reserve,
    Score,
    Status,
    Unreserve,
    View,
    Wait,
)
from labctl.scheduler.framework.refusals import none_available
from labctl.scheduler.framework.user import UserPlugin
from labctl.scheduler.plugins.dynamic_resources import check_no_devices

LONGEST_WAIT = 15 * 60.0  # at Permit
CACHED_CELLS = 15_000_000


class Pipeline:
    def __init__(self, pod: Template, profile: Profile, handle: Handle, cached: CachedResults | None) -> None:
        profile.check_modelled(pod, handle.release)
        check_no_devices(pod, handle)
        self.pod, self.profile, self.everywhere = pod, profile, View(handle.nodes)
        known = cached.plugins if cached else {}
        self.plugins = {name: known.get(name) or profile.make(name, pod, handle) for name in profile.classes}
        local = {name: plugin for name, plugin in self.plugins.items() if plugin.local}
        # A user's plugin may answer differently for each pod and at each attempt, so only cycles call it.
        self.users = [plugin for plugin in self.plugins.values() if type(plugin) is UserPlugin] if profile.users else []

        pre_filters: dict[str, PreFilter] = self._at("preFilter")
        verdicts = {
            name: None if name in profile.users else plugin.pre_filter(pod, self.everywhere)
            for name, plugin in pre_filters.items()
        }
        skipped = {name for name, verdict in verdicts.items() if verdict is SKIP}
        self.pre_filters = [
            (name, plugin.pre_filter)
            for name, plugin in pre_filters.items()
            if name not in skipped and (name not in local or verdicts[name] is not None)
        ]
        filters: dict[str, Filter] = self._at("filter", skipped)
        self.filters: list[tuple[str, FilterCall]] = [(name, plugin.filter) for name, plugin in filters.items()]
        self.post_filters: dict[str, PostFilter] = self._at("postFilter")
        self.scores = self._scores()
        self.reserves: dict[str, Reserve] = self._at("reserve", skipped)
        self.permits: dict[str, Permit] = self._at("permit", skipped)
        self.pre_binds: dict[str, PreBind] = self._at("preBind", skipped)

        self.cached = cached = cached or CachedResults(pod, handle.nodes, local, self.filters, self.scores)
        self.fresh_filters = [call for name, call in self.filters if name not in cached.filters]
        self.fresh_scores = [weighted for name, weighted in self.scores.items() if name not in cached.scores]
        self._first_fit = not profile.weights and handle.release.first_fit_without_scores
        self.wanted = self.nodes_to_find(handle.nodes.size)

    def nodes_to_find(self, nodes: int) -> int:
        return 1 if self._first_fit else nodes_to_find(nodes, self.profile.percentage)

    def meet(self, pod: Pod) -> None:
        """Tell users' plugins which of the template's pods the next calls are about."""
        for plugin in self.users:
            plugin.meet(pod)

    def reserve(self, pod: Pod, node: str) -> Rejected | None:
        """After a rejection here or later, the caller runs `unreserve`."""
        self.meet(pod)
        for name, plugin in self.reserves.items():
            if status := plugin.reserve(pod.template, node):
                return _rejected("Reserve", name, status)
        return None

    def unreserve(self, pod: Pod, node: str) -> None:
        self.meet(pod)
        for plugin in reversed(self.reserves.values()):
            if isinstance(plugin, Unreserve):
                plugin.unreserve(pod.template, node)

    def permit(self, pod: Pod, node: str) -> Rejected | dict[str, float]:
        """Unless one rejects the pod, the seconds for which each waiting plugin would wait."""
        self.meet(pod)
        waits = {}
        for name, plugin in self.permits.items():
            if isinstance(status := plugin.permit(pod.template, node), Wait):
                waits[name] = min(status.seconds, LONGEST_WAIT)
            elif status:
                return _rejected("Permit", name, status)
        return waits

    def pre_bind(self, pod: Pod, node: str) -> Rejected | None:
        self.meet(pod)
        for name, plugin in self.pre_binds.items():
            if status := plugin.pre_bind(pod.template, node):
                return _rejected("PreBind", name, status)
        return None

    def _scores(self) -> dict[str, tuple[ScoreCall, int]]:
        pre_scores: dict[str, PreScore] = self._at("preScore", self.profile.users)
        skipped = [name for name, plugin in pre_scores.items() if plugin.pre_score(self.pod, self.everywhere) is SKIP]
        scores: dict[str, Score] = self._at("score", skipped)
        return {name: (plugin.score, self.profile.weights[name]) for name, plugin in scores.items()}

    def _at(self, point: str, but: Container[str] = ()) -> dict[str, Any]:
        """The plugins of an extension point in running order. The profile has checked that each extends it."""
        return {name: self.plugins[name] for name in self.profile.points[point] if name not in but}


def _rejected(point: str, plugin: str, status: Status) -> Rejected:
    said = ", ".join(status.reasons)
    if status.code is Code.ERROR:
        return Rejected(plugin, f'running {point} plugin "{plugin}": {said}', error=True)
    # Upstream words a rejection in the scheduling cycle as if the chosen node were the only one.
    message = said if point == "PreBind" else none_available(1, dict.fromkeys(status.reasons, 1))
    return Rejected(plugin, message, error=False)


class Pipelines:
    """Templates that differ only in labels, such as a StatefulSet's pods, share their cached results."""

    def __init__(self, profiles: dict[str, Profile], handle: Handle) -> None:
        self._profiles, self._handle = profiles, handle
        self._pipelines: Recent[Template, Pipeline] = Recent(handle.nodes.size, CACHED_CELLS)
        # By the spec's identity, which cannot be reused while the cached results hold on to it.
        self._cached: Recent[int, CachedResults] = Recent(handle.nodes.size, CACHED_CELLS)

    def of(self, pod: Template) -> Pipeline:
        if (pipeline := self._pipelines.get(pod)) is None:
            cached = self._cached.get(id(pod.spec))
            pipeline = self._pipelines.keep(
                pod, Pipeline(pod, self._profiles[pod.spec.scheduler_name], self._handle, cached)
            )
            if cached is None:
                self._cached.keep(id(pod.spec), pipeline.cached)
        return pipeline

    def refresh(self) -> None:
        """An object has changed that plugins read when they are set up. Local ones read none, so their results stay."""
        self._pipelines.clear()

    def forget(self, pod: Template) -> None:
        """No more pods of this spec are waiting."""
        self._pipelines.discard(pod)
        self._cached.discard(id(pod.spec))
