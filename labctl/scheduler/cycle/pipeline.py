"""The plugins that have something to say about one pod template."""

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Bounded
from labctl.scheduler.cycle.cached_results import CachedResults, FilterCall, ScoreCall
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.cycle.sampling import nodes_to_find
from labctl.scheduler.framework.interface import (
    SKIP,
    Code,
    Handle,
    Permit,
    PreBind,
    Rejected,
    Reserve,
    Status,
    Unreserve,
    View,
    Wait,
)
from labctl.scheduler.framework.refusals import none_available
from labctl.scheduler.framework.user import UserPlugin

LONGEST_WAIT = 15 * 60.0  # at Permit


class Pipeline:
    def __init__(self, pod: Template, profile: Profile, handle: Handle, cached: CachedResults | None) -> None:
        profile.check_modelled(pod)
        self.pod, self.profile, self.everywhere = pod, profile, View(handle.nodes)
        known = cached.plugins if cached else {}
        self.plugins = {name: known.get(name) or profile.make(name, pod, handle) for name in profile.classes}
        local = {name: plugin for name, plugin in self.plugins.items() if getattr(plugin, "local", False)}

        # A user's plugin may answer differently for each pod and at each attempt, so only cycles call it.
        self.users: list[UserPlugin] = [self.plugins[name] for name in profile.users if name in self.plugins]
        verdicts = {
            name: None if name in profile.users else self.plugins[name].pre_filter(pod, self.everywhere)
            for name in profile.points["preFilter"]
        }
        self.pre_filters = [
            (name, self.plugins[name].pre_filter)
            for name, verdict in verdicts.items()
            if verdict is not SKIP and (name not in local or verdict is not None)
        ]
        self.filters: list[tuple[str, FilterCall]] = [
            (name, self.plugins[name].filter) for name in profile.points["filter"] if verdicts.get(name) is not SKIP
        ]
        self.scores = self._scores()
        late = {
            point: [(name, self.plugins[name]) for name in profile.points[point] if verdicts.get(name) is not SKIP]
            for point in ("reserve", "permit", "preBind")
        }
        self.reserves: list[tuple[str, Reserve]] = late["reserve"]
        self.permits: list[tuple[str, Permit]] = late["permit"]
        self.pre_binds: list[tuple[str, PreBind]] = late["preBind"]

        steady = {name for name, plugin in local.items() if not getattr(plugin, "relative", False)}
        self.fresh_filters = [call for name, call in self.filters if name not in local]
        self.fresh_scores = [weighted for name, weighted in self.scores.items() if name not in steady]
        self.cached = cached or CachedResults(pod, handle.nodes, local)
        self.cached.filters = [call for name, call in self.filters if name in local]
        self.cached.scores = [weighted for name, weighted in self.scores.items() if name in steady]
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
        for name, plugin in self.reserves:
            if status := plugin.reserve(pod.template, node):
                return _rejected("Reserve", name, status)
        return None

    def unreserve(self, pod: Pod, node: str) -> None:
        self.meet(pod)
        for _, plugin in reversed(self.reserves):
            if isinstance(plugin, Unreserve):
                plugin.unreserve(pod.template, node)

    def permit(self, pod: Pod, node: str) -> Rejected | dict[str, float]:
        """Unless one rejects the pod, the seconds for which each waiting plugin would wait."""
        self.meet(pod)
        waits = {}
        for name, plugin in self.permits:
            if isinstance(status := plugin.permit(pod.template, node), Wait):
                waits[name] = min(status.seconds, LONGEST_WAIT)
            elif status:
                return _rejected("Permit", name, status)
        return waits

    def pre_bind(self, pod: Pod, node: str) -> Rejected | None:
        self.meet(pod)
        for name, plugin in self.pre_binds:
            if status := plugin.pre_bind(pod.template, node):
                return _rejected("PreBind", name, status)
        return None

    def _scores(self) -> dict[str, tuple[ScoreCall, int]]:
        points, plugins = self.profile.points, self.plugins
        stock = [name for name in points["preScore"] if name not in self.profile.users]
        skipped = [name for name in stock if plugins[name].pre_score(self.pod, self.everywhere) is SKIP]
        return {
            name: (plugins[name].score, self.profile.weights[name]) for name in points["score"] if name not in skipped
        }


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
        self._pipelines: Bounded[Template, Pipeline] = Bounded(handle.nodes.size)
        # By the spec's identity, which cannot be reused while the cached results hold on to it.
        self._cached: Bounded[int, CachedResults] = Bounded(handle.nodes.size)

    def of(self, pod: Template) -> Pipeline:
        if (pipeline := self._pipelines.get(pod)) is None:
            cached = self._cached.get(id(pod.spec))
            pipeline = self._pipelines.keep(
                pod, Pipeline(pod, self._profiles[pod.spec.scheduler_name], self._handle, cached)
            )
            if cached is None:
                self._cached.keep(id(pod.spec), pipeline.cached)
        return pipeline

    def forget(self, pod: Template) -> None:
        """No more pods of this spec are waiting."""
        self._pipelines.pop(pod, None)
        self._cached.pop(id(pod.spec), None)
