"""The plugins that have something to say about one pod template."""

from labctl.kube.objects.pods import Template
from labctl.scheduler.cache.table import Bounded
from labctl.scheduler.cycle.cached_results import CachedResults, FilterCall, ScoreCall
from labctl.scheduler.cycle.profile import Profile, checked_score
from labctl.scheduler.cycle.sampling import nodes_to_find
from labctl.scheduler.framework.interface import SKIP, Handle, View
from labctl.scheduler.plugins import PLUGINS


class Pipeline:
    def __init__(self, pod: Template, profile: Profile, handle: Handle, cached: CachedResults | None) -> None:
        profile.check_modelled(pod)
        self.pod, self.profile, self.everywhere = pod, profile, View(handle.nodes)
        known = cached.plugins if cached else {}
        self.plugins = {name: known.get(name) or profile.make(name, pod, handle) for name in profile.classes}
        local = {name: plugin for name, plugin in self.plugins.items() if getattr(plugin, "local", False)}

        verdicts = {name: self.plugins[name].pre_filter(pod, self.everywhere) for name in profile.points["preFilter"]}
        self.pre_filters = [
            (name, self.plugins[name].pre_filter)
            for name, verdict in verdicts.items()
            if verdict is not SKIP and (name not in local or verdict is not None)
        ]
        self.filters: list[tuple[str, FilterCall]] = [
            (name, self.plugins[name].filter) for name in profile.points["filter"] if verdicts.get(name) is not SKIP
        ]
        self.scores = self._scores()
        self.reserves = [self.plugins[n].reserve for n in profile.points["reserve"] if verdicts.get(n) is not SKIP]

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

    def _scores(self) -> dict[str, tuple[ScoreCall, int]]:
        points, plugins = self.profile.points, self.plugins
        skipped = [name for name in points["preScore"] if plugins[name].pre_score(self.pod, self.everywhere) is SKIP]
        return {
            name: (
                plugins[name].score if name in PLUGINS else checked_score(name, plugins[name].score),
                self.profile.weights[name],
            )
            for name in points["score"]
            if name not in skipped
        }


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
