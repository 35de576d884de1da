"""Checks whether the Jobs of new CronJobs could run.

Applying a CronJob creates no pod, so each one's Job is tried separately.
"""

from collections.abc import Iterator, Sequence

from labctl.analysis.simulate.findings import Finding
from labctl.analysis.simulate.trial import Trial, TrialFailure
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.fields import FieldError, convert
from labctl.kube.objects.kinds import Object, Ref
from labctl.kube.objects.types import Loose, Named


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
    trial = Trial(settled, config, seed)
    for obj in cron_jobs:
        try:
            typed = convert(obj, _CronJob)
            key = f"{typed.metadata.namespace or 'default'}/{typed.metadata.name}"
            failure = None if typed.spec.suspend else trial.run_job(key, typed.spec.job_template.spec)
        except FieldError as error:
            failure = TrialFailure(str(error))
        if failure:
            yield Finding.about(ref_of(obj), failure.severity, f"its Job could not run: {failure.why}")


def ref_of(cron_job: Object) -> Ref:
    """Return the reference to a CronJob, which may be malformed."""
    metadata = cron_job["metadata"] if isinstance(cron_job.get("metadata"), dict) else {}
    return Ref("CronJob", f"{metadata.get('namespace') or 'default'}/{metadata.get('name')}")
