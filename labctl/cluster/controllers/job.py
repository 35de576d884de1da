"""The Job controller. Simulated pods never finish, but a pod that is evicted counts as a failure."""

import heapq
from collections import defaultdict
from itertools import count, islice

from labctl.cluster.api.owners import Owned
from labctl.cluster.api.store import Store
from labctl.cluster.controllers.base import WorkloadController, pod_of
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.kinds import Object, amended
from labctl.kube.objects.pods import Pod

INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
FIRST_DELAY, LONGEST_DELAY = 10, 600  # seconds before a failed pod is replaced, doubling with each failure
_FAILED = {"type": "Failed", "status": "True"}


class JobController(WorkloadController):
    def __init__(self, store: Store, kind: str) -> None:
        super().__init__(store, kind)
        # By Job, the pods that something else has deleted since the last sync.
        self._lost: dict[str, int] = defaultdict(int)
        # By Job, the failures that podFailurePolicy ignores, which still lengthen the back-off.
        self._ignored: dict[str, int] = defaultdict(int)
        self._not_before: dict[str, float] = {}
        self._failing: set[str] = set()
        self._deleting = False
        store.on_pod.append(self._pod_changed)

    def sync(self, obj: Object, typed: Controller, owned: Owned) -> None:
        key, clock = owned.ref.key, self.store.clock
        if (lost := self._lost.pop(key, 0)) and typed.wanted():
            self._fail(obj, typed, key, lost)
            return
        surplus = len(owned.active) - typed.wanted()
        self._deleting = True
        for pod in heapq.nsmallest(
            surplus, owned.active.values(), lambda pod: (bool(pod.node), pod.key not in owned.unready, -pod.started)
        ):
            self.store.delete_pod(pod)
        self._deleting = False
        missing = -surplus - (len(owned.terminating) if typed.spec.waits_for_terminating else 0)
        if missing > 0 and clock.now >= self._not_before.get(key, clock.now):
            self._create(obj, typed, owned, min(self.next_batch(owned.ref, missing), missing))

    def _fail(self, obj: Object, typed: Controller, key: str, lost: int) -> None:
        spec = typed.spec
        ignored = lost if spec.on_disruption == "Ignore" else 0
        self._ignored[key] += ignored
        failed = typed.status.failed + lost - ignored
        status: Object = {"failed": failed}
        if spec.on_disruption == "FailJob":
            status["conditions"] = [_FAILED | {"reason": "PodFailurePolicy"}]
        elif failed > spec.backoff_limit:
            status["conditions"] = [_FAILED | {"reason": "BackoffLimitExceeded"}]
        delay = min(FIRST_DELAY * 2 ** min(failed + self._ignored[key] - 1, 10), LONGEST_DELAY)
        self._not_before[key] = self.store.clock.now + delay
        self.store.clock.after(delay, self._sync, key)
        self.store.put(amended(obj, status=status))

    def _create(self, obj: Object, typed: Controller, owned: Owned, missing: int) -> None:
        labels = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), typed.metadata.name[:63].rstrip("-."))
        if typed.spec.completion_mode != "Indexed":
            self.store.create_pods(
                pod_of(obj, None, labels), islice(self.store.generated_names(owned.ref.key), missing)
            )
            return
        taken = {pod.template.labels.get(INDEX_LABEL) for pod in owned.active.values()}
        for index in islice((index for index in map(str, count()) if index not in taken), missing):
            names = self.store.generated_names(f"{owned.ref.key}-{index}")
            self.store.create_pods(pod_of(obj, None, labels | {INDEX_LABEL: index}), islice(names, 1))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Count a pod as failed when its deletion begins or, if the Job waits for terminating pods, when it is gone."""
        if not (old and old.template.owner and old.template.owner.kind == self.kind):
            return
        if not old.template.terminating and (new is None or new.template.terminating) and not self._deleting:
            self._failing.add(old.key)
        if old.key in self._failing:
            key = self.store.owners.of_pod(old.template).ref.key
            job = self.cluster.get(self.kind, key, Controller)
            if new is None or not (job and job.spec.waits_for_terminating):
                self._failing.remove(old.key)
                self._lost[key] += 1
