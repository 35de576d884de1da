"""All the profiles of a running scheduler: which pods they accept, and the pipeline for each pod template."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from labctl.common.errors import NotModelled
from labctl.kube.config import Config
from labctl.kube.objects.pods import Template
from labctl.scheduler.cache.cache import Cache
from labctl.scheduler.cycle.pipeline import Pipeline, Pipelines
from labctl.scheduler.cycle.profile import Profile
from labctl.scheduler.framework.interface import Handle, PluginError


class Profiles:
    def __init__(self, config: Config, plugins: Mapping[str, type], cache: Cache) -> None:
        self.by_name = {each.scheduler_name: Profile(each, config, plugins) for each in config.profiles}
        self.rank = next(iter(self.by_name.values())).queue_sort  # all profiles share one queue
        self.shared: dict[Any, Any] = {}
        self._cache, self._new_terms_seen = cache, 0
        self._pipelines: Pipelines | None = None
        self._holds: dict[Template, str | PluginError | None] = {}

    def responsible_for(self, pod: Template) -> bool:
        return pod.spec.scheduler_name in self.by_name and not pod.terminating

    def hold(self, pod: Template, *, strict: bool = False) -> str | None:
        """Return the reason why a pending pod will not be attempted, or None if it will be.

        The failure of a user's plugin counts as a reason, unless `strict` is set, in which case it is raised.
        """
        if pod not in self._holds:
            self._holds[pod] = self._why_held(pod)
        if not isinstance(why := self._holds[pod], PluginError):
            return self._missing_claim(pod) if why is None and pod.spec.resource_claims else why
        if strict:
            raise why
        return str(why)

    def _why_held(self, pod: Template) -> str | PluginError | None:
        if (name := pod.spec.scheduler_name) not in self.by_name:
            return f'no profile has the schedulerName "{name}", so the pod is ignored'
        try:
            return "the pod is being deleted" if pod.terminating else self.by_name[name].holds_back(pod)
        except PluginError as fault:
            return fault

    def _missing_claim(self, pod: Template) -> str | None:
        """Do the work of DynamicResources at PreEnqueue, which cannot be cached because it reads the cluster."""
        from labctl.scheduler.devices.pod_claims import claim_keys, tracker_of

        cluster, profile = self._cache.cluster, self.by_name[pod.spec.scheduler_name]
        with suppress(NotModelled):  # the pod's attempt reports it
            profile.check_modelled(pod, cluster.release)
            found = claim_keys(pod, cluster, tracker_of(cluster, self.shared))
            return found if isinstance(found, str) and profile.waits_for_claims else None
        return None

    def pipeline(self, pod: Template) -> Pipeline:
        if self._pipelines is None:
            cluster = self._cache.cluster
            self._pipelines = Pipelines(
                self.by_name, Handle(self._cache.table(), cluster, {}, cluster.release, self.shared)
            )
        if self._new_terms_seen != self._cache.new_terms_seen:
            self._new_terms_seen = self._cache.new_terms_seen
            self._pipelines.refresh()
        return self._pipelines.of(pod)

    def forget(self, pod: Template, *, spec_too: bool) -> None:
        if self._pipelines:
            self._pipelines.forget(pod, spec_too=spec_too)

    def trim(self) -> None:
        live = {pod.template for pod in self._cache.cluster.pods.values()}
        self._holds = {pod: why for pod, why in self._holds.items() if pod in live}
        self._pipelines = None

    def nodes_changed(self) -> None:
        """Drop all pipelines and cached results, because what the nodes offer has changed."""
        self._pipelines = None

    def objects_changed(self) -> None:
        if self._pipelines:
            self._pipelines.refresh()
