"""Checks whether the Jobs of new CronJobs could run.

Applying a CronJob creates no pod, so each one's Job is tried separately.
"""

from collections.abc import Iterator, Sequence

from labctl.analysis.simulate.findings import Finding, Severity
from labctl.cluster import workload_status
from labctl.cluster.api.store import Store
from labctl.cluster.api.writes import MOST_PODS
from labctl.cluster.engine import Engine
from labctl.common.errors import ApiError
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object, Ref, amended, ref_of
from labctl.kube.objects.types import Loose, Named
from labctl.scheduler.effects import Attempt, Effect
from labctl.scheduler.scheduler import Scheduler, raise_fault


class _JobTemplate(Loose, frozen=True):
    spec: Object


class _Spec(Loose, frozen=True):
    job_template: _JobTemplate
    suspend: bool = False


class _CronJob(Named, frozen=True):
    spec: _Spec


def stuck(cron_jobs: Sequence[Object], settled: Cluster, config: Config, seed: int) -> Iterator[Finding]:
    """Yield a finding for each CronJob whose Job cannot start all its pods."""
    if not cron_jobs:
        return
    trial = JobTrial(settled, config, seed)
    for obj in cron_jobs:
        metadata = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
        try:
            typed = convert(obj, _CronJob)
            key = f"{typed.metadata.namespace or 'default'}/{typed.metadata.name}"
            why = None if typed.spec.suspend else trial.run(key, typed.spec.job_template.spec)
        except (FieldError, ApiError) as error:
            why = str(error)
        if why:
            ref = Ref("CronJob", f"{metadata.get('namespace') or 'default'}/{metadata.get('name')}")
            yield Finding.about(ref, Severity.STUCK, f"its Job could not run: {why}")


class JobTrial:
    """A copy of the cluster in which one Job after another is created, checked and removed."""

    def __init__(self, settled: Cluster, config: Config, seed: int) -> None:
        self._engine = engine = Engine(Store.of(settled.copy(), seed))
        self._scheduler = Scheduler(engine.cluster, config, settled.release, seed=seed)
        self._reasons: dict[str, str] = {}
        engine.add(self._scheduler, self._record)
        for key in self._scheduler.pending():
            self._scheduler.queue.remove(key)

    def run(self, named_after: str, spec: Object) -> str | None:
        """Return why a Job with this spec could not start all its pods. `named_after` is a NAMESPACE/NAME."""
        store = self._engine.store
        metadata = {"name": next(store.generated_names(named_after)), "namespace": named_after.partition("/")[0]}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
        if (typed := convert(job, Controller)).spec.template is None:
            return "it has no pod template"
        if typed.wanted() > MOST_PODS:
            return f"it makes more than {MOST_PODS:,} pods, which is labctl's limit"
        store.create(job)
        self._engine.run()
        kind, key = ref = ref_of(job)
        pending = store.owners.pods_of(ref).unready.values()
        held = {pod.key: why for pod in pending if (why := self._scheduler.profiles.hold(pod.template, strict=True))}
        why = workload_status.status(store, ref, self._reasons | held).why
        store.put(amended(store.cluster.objects[kind][key], spec={"suspend": True}))
        self._engine.run()
        store.delete(ref)
        self._reasons.clear()
        return why

    def _record(self, effect: Effect) -> None:
        if isinstance(effect, Attempt):
            raise_fault(effect)
            self._reasons.pop(effect.pod, None)
            if effect.message:
                self._reasons[effect.pod] = effect.message
