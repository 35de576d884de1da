"""The binding cycle of an assumed pod: Reserve, Permit and PreBind, with the waits at Permit and PreBind."""

import math

from labctl.kube.cluster import Cluster
from labctl.kube.objects.pods import Pod
from labctl.scheduler.cycle.pipeline import Pipeline
from labctl.scheduler.effects import Attempt, ObjectWrite
from labctl.scheduler.framework.interface import Rejected, Status, WaitUntil
from labctl.scheduler.framework.refusals import rejected_at, timed_out


class Binding:
    """One pod's binding cycle, which starts by running Reserve and continues with each call of `advance`.

    `attempt` is the effect to yield if the cycle succeeds, and `rejected` is set if it fails. `deadline` is the time
    at which the current wait expires.
    """

    def __init__(self, pipeline: Pipeline, pod: Pod, node: str, attempt: Attempt, now: float) -> None:
        self.pipeline, self.pod, self.node, self.attempt = pipeline, pod, node, attempt
        self.deadline = math.inf
        self.rejected = pipeline.reserve(pod, node)
        self.permitted = False
        self._since = now  # when the current wait, at Permit or at PreBind, began
        self._waits: dict[str, WaitUntil] = {}  # the unfinished PreBind waits, by plugin name
        self._patches: list[ObjectWrite] = []
        self.undo: list[ObjectWrite] = []  # the patches to apply if the pod is rejected

    def advance(self, cluster: Cluster, now: float) -> bool:
        """Run the cycle as far as it can go now, and return whether it has ended, in success or in rejection."""
        if not self.rejected and not self.permitted:
            self._permit(now)
        elif not self.rejected:
            self._check_waits(cluster, now)
        if self._waits:
            self.deadline = self._since + min(wait.seconds for wait in self._waits.values())
        return bool(self.rejected) or (self.permitted and not self._waits)

    def take_patches(self) -> list[ObjectWrite]:
        """Return the patches that PreBind plugins have asked for. Each patch is returned only once."""
        patches, self._patches = self._patches, []
        return patches

    def _permit(self, now: float) -> None:
        answer = self.pipeline.permit(self.pod, self.node)
        if isinstance(answer, Rejected):
            self.rejected = answer
        elif answer:
            plugin = min(answer, key=answer.__getitem__)
            self.deadline = self._since + answer[plugin]
            self.rejected = timed_out(plugin, answer[plugin]) if now >= self.deadline else None
        else:
            self.permitted = True
            self._pre_bind(now)

    def _pre_bind(self, now: float) -> None:
        answer = self.pipeline.pre_bind(self.pod, self.node)
        if isinstance(answer, Rejected):
            self.rejected = answer
        else:
            self._since, self._waits = now, answer
            self._patches = [patch for wait in answer.values() for patch in wait.patches]
            self.undo = [patch for wait in answer.values() for patch in wait.undo]

    def _check_waits(self, cluster: Cluster, now: float) -> None:
        for plugin, wait in list(self._waits.items()):
            outcome = wait.condition(cluster)
            if outcome is False and now >= self._since + wait.seconds:
                outcome = wait.on_timeout
            if isinstance(outcome, Status):
                self.rejected = rejected_at("PreBind", plugin, outcome)
                return
            if outcome:
                del self._waits[plugin]
