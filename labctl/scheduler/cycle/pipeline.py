"""The plugins that have something to say about one pod template."""

from collections.abc import Callable, Collection, Container
from typing import Any

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Recent
from labctl.scheduler.cycle.cached_results import CachedResults, FilterCall, ScoreCall
from labctl.scheduler.cycle.profile import Lineup, Profile
from labctl.scheduler.cycle.sampling import nodes_to_find
from labctl.scheduler.framework.interface import (
    SKIP,
    Code,
    Handle,
    Permit,
    Plugin,
    PostFilter,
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
from labctl.scheduler.plugins.dynamic_resources import check_no_devices

PreFilterCall = Callable[[Template, View], Status | Collection[str] | None]

LONGEST_WAIT = 15 * 60.0  # at Permit
CACHED_CELLS = 15_000_000


class Pipeline:
    def __init__(
        self, pod: Template, profile: Profile, lineup: Lineup, handle: Handle, cached: CachedResults | None
    ) -> None:
        profile.check_modelled(pod, handle.release)
        check_no_devices(pod, handle)
        self.pod, self.profile, self.everywhere = pod, profile, (everywhere := View(handle.nodes))
        known, points, users = cached.plugins if cached else {}, lineup.points, profile.users
        # The profile has checked that each plugin extends the points where it stands.
        plugins: dict[str, Any] = {name: known.get(name) or make(pod) for name, make in lineup.makers.items()}
        self.plugins: dict[str, Plugin] = plugins
        local = known or {name: plugin for name, plugin in plugins.items() if plugin.local}
        # A user's plugin may answer differently for each pod and at each attempt, so only cycles call it.
        self.users: list[UserPlugin] = [plugins[name] for name in plugins if name in users] if users else []

        skipped: set[str] = set()
        self.pre_filters: list[tuple[str, PreFilterCall]] = []
        for name in points["preFilter"]:
            verdict = None if name in users else plugins[name].pre_filter(pod, everywhere)
            if verdict is SKIP:
                skipped.add(name)
            elif verdict is not None or name not in local:
                self.pre_filters.append((name, plugins[name].pre_filter))
        self.filters: list[tuple[str, FilterCall]] = [
            (name, plugins[name].filter) for name in points["filter"] if name not in skipped
        ]
        self.post_filters: list[PostFilter] = [plugins[name] for name in points["postFilter"]]
        idle = [n for n in points["preScore"] if n not in users and plugins[n].pre_score(pod, everywhere) is SKIP]
        self.scores: dict[str, tuple[ScoreCall, int]] = {
            name: (plugins[name].score, profile.weights[name]) for name in points["score"] if name not in idle
        }
        self.reserves: dict[str, Reserve] = _among(plugins, points["reserve"], skipped)
        self.permits: dict[str, Permit] = _among(plugins, points["permit"], skipped)
        self.pre_binds: dict[str, PreBind] = _among(plugins, points["preBind"], skipped)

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


def _among(plugins: dict[str, Any], names: list[str], but: Container[str]) -> dict[str, Any]:
    return {name: plugins[name] for name in names if name not in but} if names else {}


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
        self._lineups: dict[tuple[Profile, bool], Lineup] = {}
        self._pipelines: Recent[Template, Pipeline] = Recent(handle.nodes.size, CACHED_CELLS)
        # By the spec's identity, which cannot be reused while the cached results hold on to it.
        self._cached: Recent[int, CachedResults] = Recent(handle.nodes.size, CACHED_CELLS)

    def of(self, pod: Template) -> Pipeline:
        if (pipeline := self._pipelines.get(pod)) is None:
            cached = self._cached.get(id(pod.spec))
            profile, volumes = self._profiles[pod.spec.scheduler_name], bool(pod.spec.volumes)
            if (lineup := self._lineups.get((profile, volumes))) is None:
                lineup = self._lineups[profile, volumes] = profile.lineup(self._handle, volumes=volumes)
            pipeline = self._pipelines.keep(pod, Pipeline(pod, profile, lineup, self._handle, cached))
            if cached is None:
                self._cached.keep(id(pod.spec), pipeline.cached)
        return pipeline

    def refresh(self) -> None:
        """An object has changed that plugins read when they are set up. Local ones read none, so their results stay."""
        self._pipelines.clear()

    def forget(self, pod: Template, *, spec_too: bool) -> None:
        """No more pods of this template are waiting, and perhaps none of its spec."""
        self._pipelines.discard(pod)
        if spec_too:
            self._cached.discard(id(pod.spec))
