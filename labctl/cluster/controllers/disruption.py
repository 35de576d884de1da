"""The PodDisruptionBudget controller, and the Eviction API's check against budgets."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from labctl.cluster.api.store import Store
from labctl.common.errors import ApiError
from labctl.kube.objects.controllers import CONTROLLERS, SCALABLE, Controller, scaled
from labctl.kube.objects.kinds import Object, Ref
from labctl.kube.objects.pods import Pod, Template
from labctl.kube.objects.selectors import SelectorIndex, flatten
from labctl.kube.objects.types import Budget

KIND = "PodDisruptionBudget"


class BudgetCounts(NamedTuple):
    """A budget's status: expectedPods, currentHealthy, desiredHealthy and disruptionsAllowed."""

    expected: int
    healthy: int
    desired: int
    allowed: int


class _Members:
    """Counts of the pods that one budget selects."""

    def __init__(self) -> None:
        self.healthy = 0
        self.by_owner: Counter[Ref | None] = Counter()


class DisruptionController:
    """Computes each budget's status. A status that was read from a dump is kept until the budget's pods change."""

    def __init__(self, store: Store) -> None:
        self._store, self._cluster = store, store.cluster
        self._members: dict[str, _Members] | None = None
        self._index = SelectorIndex({})
        self._whole_namespaces: dict[str, list[str]] = {}
        self._over: dict[Template, list[str]] = {}
        self._by_workload: dict[Ref, set[str]] = defaultdict(set)
        self.on_status: list[Callable[[str], None]] = []
        store.controllers[KIND] = self._sync
        store.on_kind[KIND].append(self._budget_changed)
        self._cluster.on_object.append(self._rescaled)
        self._cluster.on_pod.append(self._pod_changed)

    def start(self) -> None:
        """Give a status to each budget that came without one."""
        for key, budget in self._cluster.typed(KIND, Budget).items():
            if budget.status.disruptions_allowed is None:
                self._sync(key)

    def status(self, key: str) -> BudgetCounts:
        budget, members = self._cluster.typed(KIND, Budget)[key], self._counted()[key]
        spec = budget.spec
        expected = (
            members.by_owner.total() if isinstance(spec.min_available, int) else self._scale(key, budget, members)
        )
        if spec.max_unavailable is not None:
            desired = max(expected - scaled(spec.max_unavailable, 0, expected, math.ceil), 0)
        else:
            desired = scaled(spec.min_available, 0, expected, math.ceil)
        has_limit = spec.min_available is not None or spec.max_unavailable is not None
        allowed = max(members.healthy - desired, 0) if expected and has_limit else 0
        return BudgetCounts(expected, members.healthy, desired, allowed)

    def check_eviction(self, pod: Pod) -> None:
        """Raise the ApiError with which the Eviction API would refuse to evict the pod, if it would."""
        budgets = self.budgets_over(pod.template) if pod.node and not pod.template.terminating else []
        if len(budgets) > 1:
            raise ApiError(
                500, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."
            )
        for key in budgets:
            status = self.status(key)
            lenient = self._cluster.typed(KIND, Budget)[key].spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            if not status.allowed and (pod.ready or not (lenient or 0 < status.desired <= status.healthy)):
                raise ApiError(429, "Cannot evict pod as it would violate the pod's disruption budget.")

    def budgets_over(self, pod: Template) -> list[str]:
        """Return the keys of the budgets that select a pod."""
        self._counted()
        if pod not in self._over:
            matching = self._index.matching(pod.namespace, pod.labels)
            self._over[pod] = [*matching, *self._whole_namespaces.get(pod.namespace, ())]
        return self._over[pod]

    def _scale(self, key: str, budget: Budget, members: _Members) -> int:
        """Return a budget's expected pod count: the sum of the replicas of its pods' controllers.

        A pod without a controller adds nothing. A controller with no scale subresource makes the result 0, which blocks
        all evictions.
        """
        total = 0
        for ref in {self._store.owners.top(ref) for ref, count in members.by_owner.items() if ref and count}:
            self._by_workload[ref].add(key)
            if ref.kind in CONTROLLERS and ref.kind not in SCALABLE:
                return 0
            if ref.kind in SCALABLE and (controller := self._cluster.get(*ref, Controller)):
                total += controller.spec.replicas
            else:
                return budget.status.expected_pods or members.by_owner.total() - members.by_owner[None]
        return total

    def _counted(self) -> dict[str, _Members]:
        if self._members is None:
            selectors = {key: flatten(each.spec.selector) for key, each in self._cluster.typed(KIND, Budget).items()}
            self._members, self._over, self._whole_namespaces = defaultdict(_Members), {}, {}
            self._index = SelectorIndex({key: selector for key, selector in selectors.items() if selector})
            for key in (key for key, selector in selectors.items() if selector == ()):
                self._whole_namespaces.setdefault(key.partition("/")[0], []).append(key)
            for pod in self._cluster.pods.values() if selectors else ():
                self._count(pod, 1)
        return self._members

    def _count(self, pod: Pod, sign: int) -> None:
        template = pod.template
        for key in self.budgets_over(template):
            members = self._counted()[key]
            members.by_owner[self._store.owners.of_pod(template).ref if template.owner else None] += sign
            members.healthy += sign * bool(pod.node and pod.ready and not template.terminating)

    def _sync(self, key: str) -> None:
        if key in self._cluster.objects[KIND]:
            self._cluster.disruptions_allowed[key] = self.status(key).allowed
            self._store.synced(Ref(KIND, key))
            for handler in self.on_status:
                handler(key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._cluster.objects[KIND]:
            return
        counted = self._members is not None  # otherwise the first count, made below, includes this change
        for pod, sign in ((old, -1), (new, 1)):
            if pod and counted:
                self._count(pod, sign)
            for key in self.budgets_over(pod.template) if pod else ():
                self._store.clock.soon(self._sync, key)

    def _budget_changed(self, key: str, old: Object | None, new: Object | None) -> None:
        if not (old and new) or old.get("spec") != new.get("spec"):
            self._members = None

    def _rescaled(self, kind: str, name: str, old: Object | None, new: Object | None) -> None:
        for key in sorted(self._by_workload.get(Ref(kind, name), ())):
            self._store.clock.soon(self._sync, key)
