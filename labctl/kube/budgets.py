"""What the disruption controller writes in a PodDisruptionBudget's status."""

from collections import Counter
from collections.abc import Iterable, Mapping

from labctl.kube.objects.pods import Pod
from labctl.kube.objects.selectors import flatten, matches
from labctl.kube.objects.types import Budget, BudgetSpec


def desired_healthy(spec: BudgetSpec, expected: int) -> int:
    """Percentages round up."""

    def amount(given: int | str) -> int:
        return given if isinstance(given, int) else -(-int(given[:-1]) * expected // 100)

    if spec.max_unavailable is not None:
        return max(expected - amount(spec.max_unavailable), 0)
    return amount(spec.min_available or 0)


def disruptions_allowed(spec: BudgetSpec, expected: int, healthy: int) -> int:
    says_something = spec.min_available is not None or spec.max_unavailable is not None
    return max(healthy - desired_healthy(spec, expected), 0) if expected and says_something else 0


def allowances(budgets: Mapping[str, Budget], pods: Iterable[Pod]) -> dict[str, int]:
    """By the budget's key. One with no status gets what the controller would find among these pods."""
    result = {key: given for key, each in budgets.items() if (given := each.status.disruptions_allowed) is not None}
    unsettled = {key: budget.spec for key, budget in budgets.items() if key not in result}
    groups = Counter((pod.template, bool(pod.node) and pod.ready) for pod in pods) if unsettled else Counter()
    for key, spec in unsettled.items():
        namespace, selector = key.partition("/")[0], flatten(spec.selector)
        # Anything but a whole minAvailable goes by the controllers' replicas, to which a bare pod adds nothing.
        counts_bare_pods = isinstance(spec.min_available, int)
        expected = healthy = 0
        for (pod, up), count in groups.items():
            if pod.namespace == namespace and not pod.terminating and matches(selector, pod.labels):
                expected += count * bool(counts_bare_pods or pod.owner)
                healthy += count * up
        result[key] = disruptions_allowed(spec, expected, healthy)
    return result
