"""The PodDisruptionBudget controller, and the Eviction API's check against budgets."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import filterfalse
from typing import NamedTuple

from labctl.cluster.api.owners import owner_ref
from labctl.cluster.api.store import Store
from labctl.common.errors import ApiError
from labctl.kube.objects.controllers import CONTROLLERS, SCALABLE, Controller, scaled
from labctl.kube.objects.kinds import Object, Ref
from labctl.kube.objects.nodes import Node
from labctl.kube.objects.pods import FinishedPod, Pod, Template
from labctl.kube.objects.selectors import SelectorIndex, flatten
from labctl.kube.objects.types import Budget

KIND = "PodDisruptionBudget"
_WITHOUT_SCALE = {"Job": "jobs.batch", "DaemonSet": "daemonsets.apps", "Node": "nodes"}


class BudgetCounts(NamedTuple):
    """A budget's status: expectedPods, currentHealthy, desiredHealthy and disruptionsAllowed."""

    expected: int
    healthy: int
    desired: int
    allowed: int


class _Members:
    """The pods that one budget selects: the keys of the healthy ones, and how many each controller has."""

    def __init__(self) -> None:
        self.healthy: set[str] = set()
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
        self._finished: list[FinishedPod] = []  # the finished pods that some budget selects
        self._deletions: list[Callable[[FinishedPod], bool]] = []
        self._last: dict[str, BudgetCounts] = {}  # each budget's status at its last sync
        self._unexplained: dict[str, str] = {}  # failures in the dump whose cause is not in it
        self.on_status: list[Callable[[str], None]] = []
        store.controllers[KIND] = self._sync
        store.on_kind[KIND].append(self._budget_changed)
        self._cluster.on_object.append(self._owner_changed)
        self._cluster.on_pod.append(self._pod_changed)
        self._cluster.on_node.append(self._node_changed)
        store.on_started.append(lambda pod: self._pod_changed(pod, pod))

    def start(self) -> None:
        """Give a status to each budget that came without one, and note the failures that the files do not explain."""
        for key, budget in self._cluster.typed(KIND, Budget).items():
            if budget.status.disruptions_allowed is None:
                self._sync(key)
            for each in budget.status.conditions:
                if each.reason == "SyncFailed" and not self.failure(key):
                    self._unexplained[key] = each.message or "the controller cannot count its expected pods"

    def status(self, key: str) -> BudgetCounts:
        """Return a budget's status. While its sync fails, it allows nothing and keeps its other numbers."""
        budget, members = self._cluster.typed(KIND, Budget)[key], self._counted()[key]
        spec, healthy = budget.spec, len(members.healthy)
        if self.failure(key):
            given = BudgetCounts(
                budget.status.expected_pods, budget.status.current_healthy, budget.status.desired_healthy, 0
            )
            return self._last.get(key, given)._replace(allowed=0)
        expected = self._scale(key, budget, members) if _needs_scale(budget) else members.by_owner.total()
        if spec.max_unavailable is not None:
            desired = max(expected - scaled(spec.max_unavailable, 0, expected, math.ceil), 0)
        elif spec.min_available is not None:
            desired = scaled(spec.min_available, 0, expected, math.ceil)
        else:
            expected = desired = 0
        return BudgetCounts(expected, healthy, desired, max(healthy - desired, 0) if expected else 0)

    def failure(self, key: str) -> str | None:
        """Return why the controller cannot compute a budget's status, which it reports as SyncFailed, or None."""
        if _needs_scale(self._cluster.typed(KIND, Budget)[key]):
            for ref, count in self._counted()[key].by_owner.items():
                if ref and count and ref.kind in _WITHOUT_SCALE:
                    return (
                        f"it selects a pod of the {ref.kind} {ref.name}, "
                        f"and {_WITHOUT_SCALE[ref.kind]} does not implement the scale subresource"
                    )
        return self._unexplained.get(key)

    def check_eviction(self, pod: Pod) -> None:
        """Raise the ApiError with which the Eviction API would refuse to evict the pod, if it would."""
        budgets = self.protecting(pod)
        if len(budgets) > 1:
            raise ApiError(
                500, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."
            )
        for key in budgets:
            status = self.status(key)
            lenient = self._cluster.typed(KIND, Budget)[key].spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            if not status.allowed and (pod.ready or not (lenient or 0 < status.desired <= status.healthy)):
                raise ApiError(429, "Cannot evict pod as it would violate the pod's disruption budget.")

    def protecting(self, pod: Pod) -> list[str]:
        """Return the budgets that the Eviction API checks for a pod: none if it is terminating or in phase Pending."""
        return self.budgets_over(pod.template) if self._is_running(pod) else []

    def budgets_over(self, pod: Template) -> list[str]:
        """Return the keys of the budgets that select a pod."""
        self._counted()
        if pod not in self._over:
            self._over[pod] = self._selecting(pod)
        return self._over[pod]

    def remove_finished(self, is_deleted: Callable[[FinishedPod], bool]) -> None:
        """Delete some of the finished pods, which may let a budget's sync succeed again."""
        members = self._counted()
        self._deletions.append(is_deleted)
        for pod in filter(is_deleted, self._finished):
            for key in self._selecting(pod):
                members[key].by_owner[_owner_of(pod)] -= 1
                self._store.clock.soon(self._sync, key)
        self._finished = list(filterfalse(is_deleted, self._finished))

    def has_removed(self, pod: FinishedPod) -> bool:
        """Whether `remove_finished` has deleted this pod."""
        return any(is_deleted(pod) for is_deleted in self._deletions)

    def _selecting(self, pod: Template | FinishedPod) -> list[str]:
        return [*self._index.matching(pod.namespace, pod.labels), *self._whole_namespaces.get(pod.namespace, ())]

    def _is_running(self, pod: Pod) -> bool:
        return bool(pod.node) and not (pod.unstarted or pod.template.terminating or pod.key in self._store.starting)

    def _scale(self, key: str, budget: Budget, members: _Members) -> int:
        """Return a budget's expected pod count: the sum of the replicas of its pods' controllers.

        A pod without a controller adds nothing. If a controller is not in the files, the dump's count is used.
        """
        total = 0
        for ref in {self._store.owners.top(ref) for ref, count in members.by_owner.items() if ref and count}:
            self._by_workload[ref].add(key)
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
            self._finished = list(filter(self._selecting, self._cluster.finished if selectors else ()))
            for is_deleted in self._deletions:
                self._finished = list(filterfalse(is_deleted, self._finished))
            for finished in self._finished:
                for key in self._selecting(finished):
                    self._members[key].by_owner[_owner_of(finished)] += 1
        return self._members

    def _count(self, pod: Pod, sign: int) -> None:
        template = pod.template
        for key in self.budgets_over(template):
            members = self._counted()[key]
            members.by_owner[self._store.owners.of_pod(template).ref if template.owner else None] += sign
            is_healthy = sign > 0 and pod.ready and self._is_running(pod)
            (members.healthy.add if is_healthy else members.healthy.discard)(pod.key)

    def _sync(self, key: str) -> None:
        if key in self._cluster.objects[KIND]:
            self._last[key] = self.status(key)
            self._cluster.disruptions_allowed[key] = self._last[key].allowed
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
            self._unexplained.pop(key, None)

    def _owner_changed(self, kind: str, name: str, old: Object | None, new: Object | None) -> None:
        for key in sorted(self._by_workload.get(Ref(kind, name), ())):
            self._store.clock.soon(self._sync, key)
        if old and not new and kind in CONTROLLERS:  # the garbage collector deletes its finished pods too
            self.remove_finished(lambda pod: _owner_of(pod) == Ref(kind, name))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and not new:
            self.remove_finished(lambda pod: pod.node == old.name)


def _needs_scale(budget: Budget) -> bool:
    """Whether a budget's limit depends on the replicas of its pods' controllers."""
    return budget.spec.max_unavailable is not None or isinstance(budget.spec.min_available, str)


def _owner_of(pod: FinishedPod) -> Ref | None:
    return owner_ref(pod.owner.kind, pod.owner.api_version, pod.namespace, pod.owner.name) if pod.owner else None
