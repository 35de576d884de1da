"""Checks whether the Jobs and pods that Helm runs as hooks could start. Helm waits for each to end."""

from collections.abc import Iterator, Sequence

from labctl.analysis.simulate.findings import Finding
from labctl.analysis.simulate.trial import Trial
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.fields import without_nulls
from labctl.kube.objects.kinds import Object, ref_of


def stuck(hooks: Sequence[Object], cluster: Cluster, config: Config, seed: int) -> Iterator[Finding]:
    """Yield a finding for each hook that cannot start all its pods in this cluster."""
    if not hooks:
        return
    trial = Trial(cluster, config, seed)
    for hook in map(without_nulls, hooks):
        if failure := trial.run_job(ref_of(hook).key, hook["spec"] if hook["kind"] == "Job" else _job_spec(hook)):
            cause = f"Helm waits for this hook, which could not run: {failure.why}"
            yield Finding.about(ref_of(hook), failure.severity, cause)


def _job_spec(pod: Object) -> Object:
    spec = pod.get("spec", {}) | {"restartPolicy": "Never"}
    return {"template": {"metadata": {"labels": pod["metadata"].get("labels", {})}, "spec": spec}}
