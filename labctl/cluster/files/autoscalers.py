"""The part of a HorizontalPodAutoscaler that needs no metrics: keeping a workload's replicas within its bounds."""

from typing import Annotated

from msgspec import Meta

from labctl.cluster.api.owners import owner_ref
from labctl.cluster.api.store import Store
from labctl.cluster.api.writes import MOST_PODS
from labctl.kube.objects.controllers import SCALABLE, Controller
from labctl.kube.objects.kinds import Ref, amended
from labctl.kube.objects.types import Count, Loose, Name, Named

KIND = "HorizontalPodAutoscaler"


class _Target(Loose, frozen=True):
    kind: Name
    name: Name
    api_version: str = ""


class _Spec(Loose, frozen=True):
    scale_target_ref: _Target
    max_replicas: Count
    min_replicas: Annotated[int, Meta(ge=0, le=MOST_PODS)] = 1


class Autoscaler(Named, frozen=True):
    """A HorizontalPodAutoscaler."""

    spec: _Spec

    @property
    def target(self) -> Ref:
        ref = self.spec.scale_target_ref
        return owner_ref(ref.kind, ref.api_version, self.metadata.namespace or "default", ref.name)

    def scale(self, store: Store) -> None:
        """Bring the target's replicas within the bounds. As in Kubernetes, a target with 0 replicas is left alone."""
        kind, key = self.target
        if kind in SCALABLE and (typed := store.cluster.get(kind, key, Controller)) and typed.spec.replicas:
            replicas = min(max(typed.spec.replicas, self.spec.min_replicas), self.spec.max_replicas)
            if replicas != typed.spec.replicas:
                store.put(amended(store.cluster.objects[kind][key], spec={"replicas": replicas}))
