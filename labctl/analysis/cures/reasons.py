"""Says what lies behind a problem, as far as the input shows it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from labctl.analysis.cures.situation import Situation
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.disruption import KIND as BUDGET
from labctl.kube.cluster import Cluster
from labctl.kube.objects.pods import Pod
from labctl.kube.objects.quantity import written
from labctl.kube.objects.resources import in_milli, in_units
from labctl.kube.objects.types import Budget
from labctl.scheduler.framework.causes import listed


def of_workload(found: Situation) -> list[str]:
    """Return sentences on what keeps a workload from going on."""
    return [*_budgets(found), *_unhealthy_pods(found), *_old_pods(found), *_resizes_in_the_way(found)]


def _budgets(found: Situation) -> Iterator[str]:
    budgets = found.engine.budgets
    for key in dict.fromkeys(key for pod in found.blocked for key in budgets.protecting(pod)):
        if failure := budgets.failure(key):
            yield f"The budget {key} is SyncFailed, and so allows no eviction: {failure}."
            continue
        spec, status = found.cluster.typed(BUDGET, Budget)[key].spec, budgets.status(key)
        limits = {"minAvailable": spec.min_available, "maxUnavailable": spec.max_unavailable}
        limit = next((f"{name}: {value}" for name, value in limits.items() if value is not None), "no limit")
        yield (
            f"The budget {key} has {limit}. Healthy pods: {status.healthy} of {status.expected}, "
            f"and it requires {status.desired}. Disruptions allowed: {status.allowed}."
        )


def _unhealthy_pods(found: Situation) -> Iterator[str]:
    if nodes := sorted({pod.node for pod in found.stranded}):
        subject = f"The node {nodes[0]} is" if len(nodes) == 1 else f"The nodes {listed(nodes)} are"
        yield f"{subject} unreachable. Pods there count as unavailable, and cannot finish terminating."
    if unready := found.failing:
        yield f"{_pods(unready)} {'is' if len(unready) == 1 else 'are'} not Ready."


def _old_pods(found: Situation) -> Iterator[str]:
    stale = [pod for pod in found.outdated.values() if not (pod.node and pod.ready)]
    if stale and found.ref.kind == "StatefulSet":
        yield (
            f"{_pods(stale)} {'has' if len(stale) == 1 else 'have'} the old template, "
            "and the StatefulSet will not replace a pod that is not Ready."
        )
    for node, causes in found.causes.items() if found.outdated and found.ref.kind != "StatefulSet" else ():
        own = [name for each in causes for name in each.objects if name.removeprefix("Pod/") in found.outdated]
        if own and all(own[0] in each.objects for each in causes):
            what = listed([each.facts["resource"] for each in causes if each.kind == "resource"])
            does = f"holds the {what} that the new pod needs" if what else "keeps the new pod away"
            name = own[0].rpartition("/")[2]
            yield f"On {node}, the {found.ref.kind}'s own old pod {name} {does}, and stays until a new pod is Ready."
            return


def _resizes_in_the_way(found: Situation) -> Iterator[str]:
    cluster = found.cluster
    for key in cluster.pod_notes.resizes:
        pod = cluster.pods.get(key)
        if pod and any(each.kind == "resource" for each in found.causes.get(pod.node, ())):
            yield from _resize(cluster, pod)


def of_pod(cluster: Cluster, key: str) -> list[str]:
    """Return what the dump says of a pod: the real scheduler's message, or a resize that is waiting."""
    pod, said = cluster.pods.get(key), cluster.pod_notes.scheduler_messages.get(key)
    if pod is None:
        return []
    return [f"In the dump, the real scheduler said: {said}"] if said and not pod.node else list(_resize(cluster, pod))


def _resize(cluster: Cluster, pod: Pod) -> Iterator[str]:
    if (resize := cluster.pod_notes.resizes.get(pod.key)) is None:
        return
    holds, wants = Counter[str](), Counter[str]()
    for container in (*pod.template.spec.containers, *pod.template.spec.init_containers):
        if (held := resize.held.get(container.name)) is not None:
            holds.update(in_units(in_milli(held)))
            wants.update(in_units(in_milli(container.resources.requests)))
    parts = [
        f"holds {written(name, holds[name])} {name}, and waits for a resize to {written(name, amount)}"
        for name, amount in wants.items()
        if amount != holds[name]
    ]
    counted = " The scheduler already counts the larger amount." * (resize.reason == "Deferred")
    said = f" The kubelet said: {resize.message}" * bool(resize.message)
    state = "; it ".join(parts) or "waits for a resize"
    yield f"The pod {pod.key} {state}. The resize is {resize.reason} on {pod.node}.{counted}{said}"


def lost_data(store: Store) -> dict[str, list[str]]:
    """Return the emptyDir volumes of each pod that a drain has evicted."""
    drained = (each.pod for each in store.disruptions if each.reason == "drain")
    return {pod.key: names for pod in drained if (names := pod.template.empty_dirs)}


def _pods(pods: Sequence[Pod]) -> str:
    return f"The pod{'s' * (len(pods) > 1)} {listed([pod.key.partition('/')[2] for pod in pods])}"
