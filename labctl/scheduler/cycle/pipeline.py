"""The plugin instances for one pod template, and the cache that holds them between pods."""

from collections.abc import Mapping

from labctl.kube.objects.pods import Pod, Template
from labctl.scheduler.cache.table import Recent
from labctl.scheduler.cycle.cached_results import CachedResults
from labctl.scheduler.cycle.enabled_plugins import EnabledPlugins
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.cycle.sampling import nodes_to_find
from labctl.scheduler.framework.interface import Handle, Rejected, Unreserve, View, Wait, WaitUntil
from labctl.scheduler.framework.refusals import rejected_at

LONGEST_WAIT = 15 * 60.0  # seconds, which is kube-scheduler's limit on a wait at Permit
CACHED_BYTES = 120_000_000


class Pipeline:
    """The plugins of a profile, set up for one pod template. Creating one raises NotModelled for an unsupported pod."""

    def __init__(
        self, pod: Template, profile: Profile, enabled: EnabledPlugins, handle: Handle, cached: CachedResults | None
    ) -> None:
        profile.check_modelled(pod, handle.release)
        self.pod, self.profile, self.everywhere = pod, profile, View(handle.nodes)
        # The profile has checked that each plugin implements the extension points at which it is enabled.
        self.plugins, self.stages = enabled.set_up(pod, self.everywhere, cached.plugins if cached else {})
        self.cached = cached or CachedResults(pod, handle.nodes, self.plugins, self.stages)
        self._first_fit = not profile.weights and handle.release.first_fit_without_scores
        self.wanted = self.nodes_to_find(handle.nodes.size)

    def nodes_to_find(self, nodes: int) -> int:
        return 1 if self._first_fit else nodes_to_find(nodes, self.profile.percentage)

    def set_pod(self, pod: Pod) -> None:
        """Set the pod that users' plugins are given in the following calls. Built-in plugins need only the template."""
        for name in self.stages.users:
            self.plugins[name].set_pod(pod)

    def _set_pod_to_bind(self, pod: Pod) -> None:
        for name in {*self.stages.users, *self.stages.reserves}:
            self.plugins[name].set_pod(pod)

    def reserve(self, pod: Pod, node: str) -> Rejected | None:
        """Run the Reserve plugins and return the first rejection. After any rejection, the caller must `unreserve`."""
        self._set_pod_to_bind(pod)
        for name in self.stages.reserves:
            if status := self.plugins[name].reserve(pod.template, node):
                return rejected_at("Reserve", name, status)
        return None

    def unreserve(self, pod: Pod, node: str) -> None:
        self._set_pod_to_bind(pod)
        for name in reversed(self.stages.reserves):
            if isinstance(plugin := self.plugins[name], Unreserve):
                plugin.unreserve(pod.template, node)

    def permit(self, pod: Pod, node: str) -> Rejected | dict[str, float]:
        """Run the Permit plugins.

        Return the first rejection, or else the timeout in seconds of each plugin that waits.
        """
        self.set_pod(pod)
        waits = {}
        for name in self.stages.permits:
            if isinstance(status := self.plugins[name].permit(pod.template, node), Wait):
                waits[name] = min(status.seconds, LONGEST_WAIT)
            elif status:
                return rejected_at("Permit", name, status)
        return waits

    def pre_bind(self, pod: Pod, node: str) -> Rejected | dict[str, WaitUntil]:
        """Run the PreBind plugins. Return the first rejection, or else what each waiting plugin waits for."""
        self._set_pod_to_bind(pod)
        waits = {}
        for name in self.stages.pre_binds:
            if isinstance(status := self.plugins[name].pre_bind(pod.template, node), WaitUntil):
                waits[name] = status
            elif status:
                return rejected_at("PreBind", name, status)
        return waits


class Pipelines:
    """A cache of the Pipeline of each template.

    Templates that differ only in labels, such as those of a StatefulSet's pods, share their cached results.
    """

    def __init__(self, profiles: Mapping[str, Profile], handle: Handle) -> None:
        self._profiles, self._handle = profiles, handle
        self._enabled_plugins: dict[tuple[object, ...], EnabledPlugins] = {}
        self._pipelines: Recent[Template, Pipeline] = Recent(handle.nodes.size, CACHED_BYTES)
        # Keyed by id(spec). The id cannot be reused, because each value keeps its spec alive.
        self._cached: Recent[int, CachedResults] = Recent(handle.nodes.size, CACHED_BYTES)

    def of(self, pod: Template) -> Pipeline:
        return self._pipelines.get(pod) or self._pipelines.keep(pod, self._set_up(pod))

    def _set_up(self, pod: Template) -> Pipeline:
        profile, cached = self._profiles[pod.spec.scheduler_name], self._cached.get(id(pod.spec))
        concerned = profile, bool(pod.spec.volumes), *[concerns(pod) for concerns in profile.concerns]
        if (enabled := self._enabled_plugins.get(concerned)) is None:
            enabled = self._enabled_plugins[concerned] = EnabledPlugins(profile, self._handle, pod)
        pipeline = Pipeline(pod, profile, enabled, self._handle, cached)
        if cached is None:
            self._cached.keep(id(pod.spec), pipeline.cached)
        return pipeline

    def refresh(self) -> None:
        """Drop all pipelines, because an object has changed that plugins read when they are instantiated.

        Cached results are kept, since local plugins read no such objects.
        """
        self._pipelines.clear()

    def forget(self, pod: Template, *, spec_too: bool) -> None:
        """Drop the pipeline of a template that has no more queued pods. `spec_too` also drops its cached results."""
        self._pipelines.discard(pod)
        if spec_too:
            self._cached.discard(id(pod.spec))
