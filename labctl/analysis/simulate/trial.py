"""Tries, on a copy of the cluster, the pods that a change does not create at once, such as a CronJob's."""

from typing import NamedTuple

from labctl.analysis.simulate.findings import Severity
from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.cluster.api.writes import MOST_PODS
from labctl.cluster.controllers import base
from labctl.cluster.engine import Engine
from labctl.common.errors import ApiError, NotModelled
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.controllers import REVISION_LABEL, Controller
from labctl.kube.objects.fields import FieldError, convert, merge
from labctl.kube.objects.kinds import Object, Ref, amended, ref_of
from labctl.scheduler.effects import Attempt, Effect
from labctl.scheduler.scheduler import Scheduler, raise_fault


class TrialFailure(NamedTuple):
    """Why a trial's pods do not all run."""

    why: str
    severity: Severity = Severity.STUCK


class Trial:
    """A copy of the cluster in which one trial runs after another. Pods that were Pending before stay out of it."""

    def __init__(self, settled: Cluster, config: Config, seed: int) -> None:
        self._engine = engine = Engine(Store.of(settled.copy(), seed))
        self._scheduler = Scheduler(engine.cluster, config, settled.release, seed=seed)
        self._refused: dict[str, Attempt] = {}  # the last attempt of each pod that has no node
        engine.add(self._scheduler, self._record)
        for key in self._scheduler.pending():
            self._scheduler.queue.remove(key)

    def run_job(self, named_after: str, spec: Object) -> TrialFailure | None:
        """Create a Job, see whether it starts all its pods, and remove it. `named_after` is a NAMESPACE/NAME."""
        store = self._engine.store
        metadata = {"name": next(store.generated_names(named_after)), "namespace": named_after.partition("/")[0]}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
        try:
            if (typed := convert(job, Controller)).spec.template is None:
                return TrialFailure("it has no pod template")
            if typed.wanted() > MOST_PODS:
                return TrialFailure(f"it makes more than {MOST_PODS:,} pods, which is labctl's limit", Severity.UNKNOWN)
            store.create(job)
        except (FieldError, ApiError) as error:
            return TrialFailure(str(error))
        self._engine.run()
        failure = self._failure(ref := ref_of(job))
        store.put(amended(store.cluster.objects[ref.kind][ref.key], spec={"suspend": True}))
        self._engine.run()
        store.delete(ref)
        return failure

    def replace_pods(self, ref: Ref) -> TrialFailure | None:
        """Delete a StatefulSet's or DaemonSet's outdated pods one at a time, until one does not come back."""
        store, owned = self._engine.store, self._engine.store.owners.pods_of(ref)
        revision = base.revision_of(store.cluster.objects[ref.kind][ref.key]["spec"]["template"])
        outdated = [pod for pod in owned.active.values() if pod.template.labels.get(REVISION_LABEL, "") != revision]
        # Pods that are not Ready go first and together, because an ordered StatefulSet waits for each of them.
        batches = [[pod for pod in outdated if not pod.ready], *([pod] for pod in reversed(outdated) if pod.ready)]
        for batch in batches:
            for pod in batch:
                if current := store.cluster.pods.get(pod.key):
                    store.remove_pod(current)
            self._engine.run()
            if (owned.unready or ref in store.failures) and (failure := self._failure(ref)):
                return failure
        return None

    def roll_out(self, ref: Ref, patch: Object) -> TrialFailure | None:
        """Patch a workload's spec so that its rollout goes on, and see whether that finishes."""
        store = self._engine.store
        store.put(merge(store.cluster.objects[ref.kind][ref.key], {"spec": patch}))
        self._engine.run()
        return self._failure(ref)

    def _failure(self, ref: Ref) -> TrialFailure | None:
        store = self._engine.store
        waiting = {key: pod for each in workload_status.groups(store, ref) for key, pod in each.unready.items()}
        attempts = [self._refused[key] for key in waiting if key in self._refused]
        hold = self._scheduler.profiles.hold
        held = {key: why for key, pod in waiting.items() if not pod.node and (why := hold(pod.template, strict=True))}
        why = workload_status.status(store, ref, {each.pod: each.message or "" for each in attempts} | held).why
        unknown = isinstance(store.failures.get(ref), NotModelled) or any(each.not_modelled for each in attempts)
        return TrialFailure(why, Severity.UNKNOWN if unknown else Severity.STUCK) if why else None

    def _record(self, effect: Effect) -> None:
        if isinstance(effect, Attempt):
            raise_fault(effect)
            self._refused.pop(effect.pod, None)
            if effect.message:
                self._refused[effect.pod] = effect
