"""Checks whether the Jobs and pods that Helm runs as hooks could start. Helm waits for each to end."""

from collections.abc import Iterator, Sequence

from labctl.analysis.simulate.findings import Finding
from labctl.analysis.simulate.trial import Trial
from labctl.cluster.api.store import Store
from labctl.cluster.engine import Engine
from labctl.cluster.files.merge import with_nulls_stored
from labctl.cluster.files.read import ClusterFiles
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.fields import without_nulls
from labctl.kube.objects.kinds import Object, is_stored, ref_of


def stuck(files: ClusterFiles, settled: Cluster, config: Config, seed: int) -> Iterator[Finding]:
    """Yield a finding for each hook that cannot start all its pods, before or after the files are applied."""
    if "pre" in files.hooks:
        yield from _stuck_in(_before_the_chart(files, seed), files.hooks["pre"], config, seed)
    if "post" in files.hooks:
        yield from _stuck_in(settled, files.hooks["post"], config, seed)


def _before_the_chart(files: ClusterFiles, seed: int) -> Cluster:
    """Return the cluster without the new workloads, once the controllers have provisioned any claims."""
    cluster = files.cluster.copy()
    for ref in files.applied:
        if not (is_stored(cluster.objects[ref.kind][ref.key]) or cluster.inferred[ref].assumed):
            cluster.remove(*ref)
    engine = Engine(Store.of(cluster, seed))
    engine.start()
    engine.run()
    return cluster


def _stuck_in(cluster: Cluster, hooks: Sequence[Object], config: Config, seed: int) -> Iterator[Finding]:
    trial = Trial(cluster, config, seed)
    for hook in (without_nulls(with_nulls_stored(each)) for each in hooks):
        if failure := trial.run_job(ref_of(hook).key, hook["spec"] if hook["kind"] == "Job" else _job_spec(hook)):
            cause = f"Helm waits for this hook, which could not run: {failure.why}"
            yield Finding.about(ref_of(hook), failure.severity, cause)


def _job_spec(pod: Object) -> Object:
    spec = pod["spec"] | {"restartPolicy": "Never"}
    return {"template": {"metadata": {"labels": pod["metadata"].get("labels", {})}, "spec": spec}}
