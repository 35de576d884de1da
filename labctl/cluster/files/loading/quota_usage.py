"""Works out how much of a dumped quota's reported usage comes from objects that are not in the dump."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import astuple

from labctl.cluster.api.owners import Owners
from labctl.cluster.api.quota import ONE, Quotas, Usage, count_of
from labctl.cluster.controllers import base
from labctl.common.errors import ApiError
from labctl.kube.cluster import Cluster
from labctl.kube.objects import kinds, resources
from labctl.kube.objects.controllers import CONTROLLERS
from labctl.kube.objects.fields import FieldError
from labctl.kube.objects.kinds import Object, Ref, amended, is_stored
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.types import Count, Loose, Quota

# Controllers that are missing from a dump are inferred from their pods, and get counted then.
_INFERRED = {count_of(kind) for kind in CONTROLLERS} | {"replicationcontrollers"}


class _Status(Loose, frozen=True):
    """The status fields in which the different kinds of workload count their pods."""

    replicas: Count = 0
    active: Count = 0
    current_number_scheduled: Count = 0


class _Workload(Loose, frozen=True):
    status: _Status = _Status()


def usage(cluster: Cluster, quotas: dict[str, Quota], pods: Iterable[Pod]) -> dict[str, Usage]:
    """Return, by quota key, the reported usage that the dump's own objects do not account for.

    `cluster` has the dump's objects but no pods. `pods` are the dump's pods in the quotas' namespaces.
    """
    seen = cluster.copy()
    seen.pods = {pod.key: pod for pod in pods}
    counted = Quotas(seen)
    used = {key: counted.used(key) for key in quotas}  # live counters, which the loop below adds to
    for ref, missing in _missing_pods(seen, {key.partition("/")[0] for key in quotas}):
        obj = seen.objects[ref.kind][ref.key]
        with suppress(FieldError, ApiError):  # the simulator cannot create this pod either
            made = seen.inferred[ref].admit(base.pod_of(obj))
            if pod := seen.pod_from(amended(made, metadata={"name": ref.name})):
                counted.count_pod(pod.template, missing)
        for claim in _first_claims(obj):
            if kinds.key(claim) not in seen.objects[claim["kind"]]:
                counted.count_object(claim, missing)
    return {
        key: {
            name: size - used[key][name]
            for name, size in resources.in_milli(quota.status.used).items()
            if size > used[key][name] and name not in _INFERRED
        }
        for key, quota in quotas.items()
    }


def add_missing_workloads(cluster: Cluster, quotas: dict[str, Quota]) -> None:
    """Record the workloads that these quotas count, and that are neither in the dump nor inferred from its pods."""
    for kind in CONTROLLERS:
        names = (count_of(kind), "replicationcontrollers") if kind == "ReplicationController" else (count_of(kind),)
        if counted := [(key, name) for key, quota in quotas.items() for name in names if name in quota.status.used]:
            objects = ((Ref(kind, key), obj) for key, obj in cluster.objects[kind].items())
            known = Counter(ref.namespace for ref, obj in objects if is_stored(obj) or ref not in cluster.sources)
            for key, name in counted:
                missing = resources.in_milli(quotas[key].status.used)[name] - known[key.partition("/")[0]] * ONE
                if missing > 0:
                    cluster.usage_outside_files[key][name] = missing


def _missing_pods(cluster: Cluster, namespaces: Collection[str]) -> Iterator[tuple[Ref, int]]:
    """Yield each workload whose status counts more pods than the dump has, with how many the simulator will add."""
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
            missing = max(astuple(typed.status)) - held[Ref(kind, key)] if typed else 0
            if missing > 0 and owners.top(Ref(kind, key)) == (kind, key):
                yield Ref(kind, key), missing


def _first_claims(controller: Object) -> Iterator[Object]:
    for template in controller["spec"].get("volumeClaimTemplates") or ():
        name = f"{template['metadata']['name']}-{controller['metadata']['name']}-0"
        yield base.claim_of(template, base.owned_by(controller, name, {}))
