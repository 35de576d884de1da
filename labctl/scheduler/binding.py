"""The binding cycle of an assumed pod: Reserve, Permit, PreBind, and the waits at the last two."""

import math
from collections.abc import Iterator

from labctl.kube.cluster import Cluster
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.storage import SELECTED_NODE, BindVolume, Claim
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.effects import Attempt
from labctl.scheduler.framework.interface import BindsVolumes, Rejected
from labctl.scheduler.framework.refusals import timed_out


class Binding:
    """`attempt` is the effect to give once the pod has passed. `rejected` is set if it never will."""

    def __init__(self, pipeline: Pipeline, pod: Pod, node: str, attempt: Attempt, now: float) -> None:
        self.pipeline, self.pod, self.node, self.attempt = pipeline, pod, node, attempt
        self.deadline = math.inf
        self.rejected = pipeline.reserve(pod, node)
        self.permitted = False
        self._since = now
        self._volumes: tuple[str, list[BindVolume]] = "", []  # the plugin that waits for them, and the bindings
        self._unsent: list[BindVolume] = []

    def advance(self, cluster: Cluster, now: float) -> bool:
        """Says whether the cycle has ended, one way or the other."""
        if not self.rejected and not self.permitted:
            self._permit(now)
        elif not self.rejected:
            self._check_volumes(cluster, now)
        return bool(self.rejected) or (self.permitted and not self._volumes[1])

    def unsent(self) -> Iterator[BindVolume]:
        unsent, self._unsent = self._unsent, []
        return iter(unsent)

    def _permit(self, now: float) -> None:
        answer = self.pipeline.permit(self.pod, self.node)
        if isinstance(answer, Rejected):
            self.rejected = answer
        elif answer:
            plugin, seconds = min(answer.items(), key=lambda wait: wait[1])
            self.deadline = self._since + seconds
            self.rejected = timed_out(plugin, seconds) if now >= self.deadline else None
        else:
            self.permitted, self.rejected = True, self.pipeline.pre_bind(self.pod, self.node)
            for name in () if self.rejected else self.pipeline.stages.pre_binds:
                if isinstance(binder := self.pipeline.plugins[name], BindsVolumes):
                    self._unsent = binder.bindings()
                    self._volumes, self.deadline = (name, self._unsent), now + binder.timeout

    def _check_volumes(self, cluster: Cluster, now: float) -> None:
        name, bindings = self._volumes
        claims = [(each, cluster.get("PersistentVolumeClaim", each.claim.key, Claim)) for each in bindings]
        self._volumes = name, [each for each, claim in claims if not (claim and claim.bound)]
        problem = "context deadline exceeded" if self._volumes[1] and now >= self.deadline else None
        for each, claim in claims:
            if claim is None:
                problem = f'failed to check binding: could not find v1.PersistentVolumeClaim "{each.claim.key}"'
            elif each.node and claim.metadata.annotations.get(SELECTED_NODE, each.node) != each.node:
                problem = f'provisioning failed for PVC "{each.claim.name}"'
        if problem:
            self.rejected = Rejected(name, f'running PreBind plugin "{name}": binding volumes: {problem}', error=True)
