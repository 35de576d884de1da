"""The plugins that have something to say about one pod template."""

from collections.abc import Mapping

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Recent
from labctl.scheduler.cycle.cached_results import CachedResults
from labctl.scheduler.cycle.enabled_plugins import Lineup
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.cycle.sampling import nodes_to_find
from labctl.scheduler.framework.interface import Handle, Rejected, Unreserve, View, Wait, WaitUntil
from labctl.scheduler.framework.refusals import rejected_at
from labctl.scheduler.plugins.dynamic_resources import check_no_devices

LONGEST_WAIT = 15 * 60.0  # at Permit
CACHED_CELLS = 15_000_000


class Pipeline:
    def __init__(
        self, pod: Template, profile: Profile, lineup: Lineup, handle: Handle, cached: CachedResults | None
    ) -> None:
        profile.check_modelled(pod, handle.release)
        check_no_devices(pod, handle)
        self.pod, self.profile, self.everywhere = pod, profile, View(handle.nodes)
        # The profile has checked that each plugin extends the points where it stands.
        self.plugins, self.stages = lineup.set_up(pod, self.everywhere, cached.plugins if cached else {})
        self.cached = cached or CachedResults(pod, handle.nodes, self.plugins, self.stages)
        self._first_fit = not profile.weights and handle.release.first_fit_without_scores
        self.wanted = self.nodes_to_find(handle.nodes.size)

    def nodes_to_find(self, nodes: int) -> int:
        return 1 if self._first_fit else nodes_to_find(nodes, self.profile.percentage)

    def meet(self, pod: Pod) -> None:
        """Tell users' plugins which of the template's pods the next calls are about."""
        for name in self.stages.users:
            self.plugins[name].meet(pod)

    def reserve(self, pod: Pod, node: str) -> Rejected | None:
        """After a rejection here or later, the caller runs `unreserve`."""
        self.meet(pod)
        for name in self.stages.reserves:
            if status := self.plugins[name].reserve(pod.template, node):
                return rejected_at("Reserve", name, status)
        return None

    def unreserve(self, pod: Pod, node: str) -> None:
        self.meet(pod)
        for name in reversed(self.stages.reserves):
            if isinstance(plugin := self.plugins[name], Unreserve):
                plugin.unreserve(pod.template, node)

    def permit(self, pod: Pod, node: str) -> Rejected | dict[str, float]:
        """Unless one rejects the pod, the seconds for which each waiting plugin would wait."""
        self.meet(pod)
        waits = {}
        for name in self.stages.permits:
            if isinstance(status := self.plugins[name].permit(pod.template, node), Wait):
                waits[name] = min(status.seconds, LONGEST_WAIT)
            elif status:
                return rejected_at("Permit", name, status)
        return waits

    def pre_bind(self, pod: Pod, node: str) -> Rejected | dict[str, WaitUntil]:
        """Run the PreBind plugins. Return the first rejection, or else what each waiting plugin waits for."""
        self.meet(pod)
        waits = {}
        for name in self.stages.pre_binds:
            if isinstance(status := self.plugins[name].pre_bind(pod.template, node), WaitUntil):
                waits[name] = status
            elif status:
                return rejected_at("PreBind", name, status)
        return waits


class Pipelines:
    """Templates that differ only in labels, such as a StatefulSet's pods, share their cached results."""

    def __init__(self, profiles: Mapping[str, Profile], handle: Handle) -> None:
        self._profiles, self._handle = profiles, handle
        self._lineups: dict[tuple[object, ...], Lineup] = {}
        self._pipelines: Recent[Template, Pipeline] = Recent(handle.nodes.size, CACHED_CELLS)
        # By the spec's identity, which cannot be reused while the cached results hold on to it.
        self._cached: Recent[int, CachedResults] = Recent(handle.nodes.size, CACHED_CELLS)

    def of(self, pod: Template) -> Pipeline:
        return self._pipelines.get(pod) or self._pipelines.keep(pod, self._set_up(pod))

    def _set_up(self, pod: Template) -> Pipeline:
        profile, cached = self._profiles[pod.spec.scheduler_name], self._cached.get(id(pod.spec))
        concerned = profile, bool(pod.spec.volumes), *[concerns(pod) for concerns in profile.concerns]
        if (lineup := self._lineups.get(concerned)) is None:
            lineup = self._lineups[concerned] = Lineup(profile, self._handle, pod)
        pipeline = Pipeline(pod, profile, lineup, self._handle, cached)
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
