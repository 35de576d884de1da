"""The state of one troubled workload, from which its fixes and the reasons behind its problem are derived."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from labctl.cluster import workload_status
from labctl.cluster.controllers import base, deployment
from labctl.cluster.engine import Engine
from labctl.cluster.obstacles import is_unreachable
from labctl.common.errors import NotModelled
from labctl.kube.objects.controllers import CONTROLLERS, REVISION_LABEL, Controller
from labctl.kube.objects.kinds import Ref
from labctl.kube.objects.pods import Pod
from labctl.scheduler.framework.causes import Cause
from labctl.scheduler.scheduler import Scheduler


class Situation:
    """A workload, or a pod that has none, in an engine's cluster. `scheduler` gives a scheduler for that cluster."""

    def __init__(self, engine: Engine, ref: Ref, scheduler: Callable[[], Scheduler]) -> None:
        self.engine, self.cluster, self.ref, self._scheduler = engine, engine.cluster, ref, scheduler
        self.typed = self.cluster.get(*ref, Controller) if ref.kind in CONTROLLERS else None
        if ref.kind == "Pod":
            pods = [self.cluster.pods[ref.key]] if ref.key in self.cluster.pods else []
        else:
            pods = [pod for owned in workload_status.groups(engine.store, ref) for pod in owned]
        self.pods = [pod for pod in pods if not pod.template.terminating]
        self.blocked = [pod for pod in pods if pod.key in engine.drain.left]  # those that a drain cannot evict
        self.stranded = [pod for pod in pods if is_unreachable(self.cluster.nodes.get(pod.node))]
        # The pods that are not Ready for a reason of their own, such as a crash.
        self.failing = [pod for pod in self.pods if pod.node and not (pod.ready or engine.store.obstacles.of(pod))]

    @property
    def name(self) -> str:
        return " ".join(self.ref)

    @cached_property
    def outdated(self) -> dict[str, Pod]:
        """The pods that were made from an earlier template."""
        if not (self.typed and self.typed.spec.template) or self.cluster.inferred[self.ref].assumed:
            return {}
        obj = self.cluster.objects[self.ref.kind][self.ref.key]
        if self.ref.kind == "Deployment":
            new = deployment.newest(obj, deployment.replica_sets(self.engine.store, self.ref.key))
            return {pod.key: pod for pod in self.pods if not (new and pod.key in new.pods.active)}
        if self.ref.kind not in ("StatefulSet", "DaemonSet"):
            return {}
        revision = base.revision_of(obj["spec"]["template"])
        return {pod.key: pod for pod in self.pods if pod.template.labels.get(REVISION_LABEL, "") != revision}

    @cached_property
    def pending(self) -> list[Pod]:
        """The pods that have the current template and no node."""
        return [pod for pod in self.pods if not pod.node and pod.key not in self.outdated]

    @cached_property
    def missing(self) -> int:
        """How many more pods need a node. A controller may not have created all of them yet."""
        placed = sum(bool(pod.node) and pod.key not in self.outdated for pod in self.pods)
        return max(self.typed.wanted() - placed if self.typed else 0, len(self.pending))

    @cached_property
    def causes(self) -> dict[str, list[Cause]]:
        """Why each node rejects the first of the `pending` pods."""
        with suppress(NotModelled):
            if self.pending and not self._scheduler().profiles.hold(self.pending[0].template):
                return self._scheduler().causes(self.pending[0].key)
        return {}
