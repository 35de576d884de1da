"""Finds the new pods and the evictions that may be refused by a policy that the files leave out."""

from collections.abc import Collection, Iterator

from labctl.analysis.inputs.missing_kinds import BUDGET
from labctl.analysis.run import Run
from labctl.analysis.simulate.findings import Finding, Severity
from labctl.kube.objects.kinds import Ref, is_stored
from labctl.kube.pod_security.standard import SecurityStandard

_DEFAULTED = b'"kubernetes.io/limit-ranger"'  # the annotation of a pod to which a LimitRange gave defaults


def findings(run: Run, with_new_pods: Collection[Ref]) -> Iterator[Finding]:
    """Yield an unknown for each of these workloads that such a policy may affect."""
    cluster, owners, why = run.files.cluster, run.engine.store.owners, {}
    applied = [ref for ref in with_new_pods if ref in run.files.applied]
    limit_ranges = cluster.objects["LimitRange"]
    if applied and not any(map(is_stored, limit_ranges.values())):  # a dump with one LimitRange has them all
        limited = {pod.template.namespace for pod in cluster.pods.values() if _DEFAULTED in pod.annotations}
        limited -= {Ref("LimitRange", key).namespace for key in limit_ranges}
        for ref in applied:
            if ref.namespace in limited and _leaves_resources_unset(run, ref):
                why[ref] = "a LimitRange has given defaults to pods in its namespace, and the files have none"
    for refused, refusal in [(ref, each.refusal) for ref, each in cluster.inferred.items() if ref and each.refusal]:
        if "exceeded quota" in refusal or "failed quota" in refusal:
            cause = f"a quota that the files lack refuses the pods of {refused.name}, in the same namespace"
            why |= {ref: cause for ref in with_new_pods if ref.namespace == refused.namespace}
        elif "violates PodSecurity" in refusal and SecurityStandard.of(cluster.namespace_labels(refused.namespace)):
            continue  # the new pods are checked against that standard
        elif (ref := owners.top(refused)) in applied:
            why[ref] = (
                f"something that is not in the files refuses its present pods, and may refuse the new ones: {refusal}"
            )
    yield from (Finding.about(ref, Severity.UNKNOWN, f"cannot be judged: {why[ref]}") for ref in sorted(why))


def of_budgets(run: Run) -> Iterator[Finding]:
    """Yield an unknown if a drain evicts pods, and the dump has evidently left the disruption budgets out."""
    gaps = run.files.cluster.gaps
    if BUDGET in gaps.kinds - gaps.unread.keys() and any(
        each.reason == "drain" for each in run.engine.store.disruptions
    ):
        cause = "cannot be judged: the dump leaves this kind out, and a budget could block the drain"
        yield Finding(BUDGET, Severity.UNKNOWN, cause, (Ref(BUDGET, "*"),))


def _leaves_resources_unset(run: Run, ref: Ref) -> bool:
    """Whether a container of a workload lacks a CPU or memory limit, so that a LimitRange's defaults apply."""
    containers = run.cluster.objects[ref.kind][ref.key]["spec"]["template"]["spec"]["containers"]
    resources = [each.get("resources") or {} for each in containers]
    return not all({"cpu", "memory"} <= (each.get("limits") or {}).keys() for each in resources)
