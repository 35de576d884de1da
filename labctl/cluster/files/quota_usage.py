"""What a dump's quotas say is in use, beyond the objects that the dump has."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import astuple

from labctl.cluster.api.owners import Owners
from labctl.cluster.api.quota import Quotas, Usage, count_of
from labctl.cluster.controllers import base
from labctl.common.errors import ApiError
from labctl.kube.cluster import Cluster
from labctl.kube.objects import kinds, resources
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import Object, Ref, amended
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Count, Loose, Quota

# A dump's pods tell of the controllers that it lacks, and those are then counted as they are inferred.
_INFERRED = {count_of(kind) for kind in CONTROLLERS} | {"replicationcontrollers"}


class _Status(Loose, frozen=True):
    """Each kind has its own word for how many pods it has."""

    replicas: Count = 0
    active: Count = 0
    current_number_scheduled: Count = 0


class _Workload(Loose, frozen=True):
    status: _Status = _Status()


def usage(cluster: Cluster, quotas: dict[str, Quota], pods: Iterable[Pod]) -> dict[str, Usage]:
    """By the quota's key. `cluster` has the dump's objects but no pod; `pods` are those in the quotas' namespaces."""
    seen = cluster.copy()
    seen.pods = {pod.key: pod for pod in pods}
    counted = Quotas(seen)
    used = {key: counted.used(key) for key in quotas}  # each follows what is counted below
    for ref, lacking in _lacking(seen, {key.partition("/")[0] for key in quotas}):
        obj = seen.objects[ref.kind][ref.key]
        with suppress(FieldError, ApiError):  # the engine will not make it either
            made = seen.inferred[ref].admit(base.pod_of(obj))
            if pod := seen.pod_from(amended(made, metadata={"name": ref.name})):
                counted.count_pod(pod.template, lacking)
        for claim in _first_claims(obj):
            if kinds.key(claim) not in seen.objects[claim["kind"]]:
                counted.count_object(claim, lacking)
    return {
        key: {
            name: size - used[key][name]
            for name, size in resources.in_milli(quota.status.used).items()
            if size > used[key][name] and name not in _INFERRED
        }
        for key, quota in quotas.items()
    }


def _lacking(cluster: Cluster, namespaces: Collection[str]) -> Iterator[tuple[Ref, int]]:
    """The workloads whose status counts more pods than the dump has. The engine makes those again."""
    owners, held = Owners(cluster), Counter[Ref]()
    for ref, owned in owners.pods.items():
        inferred = ref.kind == "ReplicaSet" and ref.key not in cluster.objects[ref.kind]
        held[Ref("Deployment", ref.key.rpartition("-")[0]) if inferred else owners.top(ref)] += len(owned.active)
    for kind in CONTROLLERS:
        for key, obj in cluster.objects[kind].items():
            typed = (
                key.partition("/")[0] in namespaces
                and obj["spec"].get("template")
                and cluster.get(kind, key, _Workload)
            )
            lacking = max(astuple(typed.status)) - held[Ref(kind, key)] if typed else 0
            if lacking > 0 and owners.top(Ref(kind, key)) == (kind, key):
                yield Ref(kind, key), lacking


def _first_claims(controller: Object) -> Iterator[Object]:
    for template in controller["spec"].get("volumeClaimTemplates") or ():
        name = f"{template['metadata']['name']}-{controller['metadata']['name']}-0"
        yield base.claim_of(template, base.owned_by(controller, name, {}))
