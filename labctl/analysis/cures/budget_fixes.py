"""Proposes fixes for a PodDisruptionBudget that blocks a drain."""

from collections.abc import Iterator

from labctl.analysis.cures.fix import Fix, setting
from labctl.analysis.cures.situation import Situation
from labctl.cluster.controllers.disruption import KIND
from labctl.cluster.engine import Engine
from labctl.kube.objects.controllers import HASH_LABEL, REVISION_LABEL, SCALABLE
from labctl.kube.objects.kinds import Object, Ref
from labctl.kube.objects.pods import FinishedPod, Template
from labctl.kube.objects.selectors import flatten, matches
from labctl.kube.objects.types import Budget

_POLICY_SINCE = 27  # the release that turned unhealthyPodEvictionPolicy on
_CHANGING_LABELS = (HASH_LABEL, REVISION_LABEL, "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")


def propose(found: Situation) -> Iterator[Fix]:
    """Yield fixes for the budgets that refuse the eviction of a workload's pods."""
    engine = found.engine
    keys = engine.budgets.protecting(found.blocked[0])
    for key in keys:
        ref = Ref(KIND, key)
        if len(keys) > 1:
            caveat = "Any pod that only this budget selects is then unprotected."
            yield Fix(f"delete the budget {key}, as only one may select a pod", delete=["/".join(ref)], caveat=caveat)
        elif engine.budgets.failure(key):
            yield from _for_failed_sync(engine, ref)
        else:
            yield from _for_numbers(found, ref)


def _for_numbers(found: Situation, ref: Ref) -> Iterator[Fix]:
    cluster, status = found.cluster, found.engine.budgets.status(ref.key)
    spec = cluster.typed(KIND, Budget)[ref.key].spec
    if not all(pod.ready for pod in found.blocked) and cluster.release.minor >= _POLICY_SINCE:
        text = f"set unhealthyPodEvictionPolicy: AlwaysAllow in the budget {ref.key}"
        yield setting(text, ref, {"unhealthyPodEvictionPolicy": "AlwaysAllow"})
    typed = found.typed if found.ref.kind in SCALABLE else None
    # In the simulator every new pod becomes Ready, so it cannot prove more replicas of a pod that is failing.
    if typed and spec.min_available is not None and not found.failing:
        replicas = typed.spec.replicas + max(status.desired - status.healthy, 0) + 1
        more = "another replica" if replicas == typed.spec.replicas + 1 else "more replicas"
        text = f"run {more}: set replicas: {replicas} in {found.name}"
        yield setting(text, found.ref, {"replicas": replicas})
    if typed:
        number = max(status.expected - status.healthy, 0) + 1
        instead = ", in place of minAvailable" * (spec.min_available is not None)
        text = f"set maxUnavailable: {number} in the budget {ref.key}{instead}"
        yield setting(text, ref, {"minAvailable": None, "maxUnavailable": number})
    else:  # maxUnavailable works only for pods whose controller has replicas
        yield _min_available(ref, max(status.healthy - 1, 0))


def _min_available(ref: Ref, number: int) -> Fix:
    text = f"set minAvailable: {number} in the budget {ref.key}"
    return setting(text, ref, {"maxUnavailable": None, "minAvailable": number})


def _for_failed_sync(engine: Engine, ref: Ref) -> Iterator[Fix]:
    """Propose a selector that leaves out the pods whose controller has no replicas, or a limit that needs none."""
    cluster = engine.cluster
    selector = flatten(cluster.typed(KIND, Budget)[ref.key].spec.selector)
    running = [
        pod.template
        for pod in cluster.pods.values()
        if pod.template.namespace == ref.namespace and matches(selector, pod.template.labels)
    ]
    finished = [pod for pod in cluster.finished if pod.namespace == ref.namespace and matches(selector, pod.labels)]
    selected: list[Template | FinishedPod] = [*running, *finished]
    wanted = [pod.labels for pod in selected if pod.owner and pod.owner.kind in SCALABLE]
    others = [pod.labels for pod in selected if pod.owner and pod.owner.kind not in SCALABLE]
    if wanted and others:
        yield from _narrowed(ref, cluster.objects[KIND][ref.key]["spec"]["selector"], wanted, others)
    yield _min_available(ref, max(len(running) - 1, 0))


def _narrowed(ref: Ref, selector: Object, wanted: list[dict[str, str]], others: list[dict[str, str]]) -> Iterator[Fix]:
    """Yield a fix for the selector, if one label tells the `wanted` pods from the `others`."""
    start = f"narrow the selector of the budget {ref.key} to pods"
    for name, value in wanted[0].items():
        is_shared = name not in _CHANGING_LABELS and all(each.get(name) == value for each in wanted)
        if is_shared and all(each.get(name) != value for each in others):
            yield setting(f"{start} with {name}={value}", ref, {"selector": {"matchLabels": {name: value}}})
            return
    for name in sorted(others[0], key=lambda name: "name" not in name):  # job-name reads better than controller-uid
        if all(name in each for each in others) and all(name not in each for each in wanted):
            expressions = [*(selector.get("matchExpressions") or ()), {"key": name, "operator": "DoesNotExist"}]
            yield setting(f"{start} without the label {name}", ref, {"selector": {"matchExpressions": expressions}})
            return
