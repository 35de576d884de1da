"""Checks whether the new template of a workload with the OnDelete strategy would fit.

Applying such a workload replaces no pod, so a bad template shows only when someone deletes one.
"""

from collections.abc import Iterator, Mapping

from labctl.analysis.simulate.findings import Finding
from labctl.analysis.simulate.trial import Trial
from labctl.cluster.files.read import ClusterFiles
from labctl.cluster.workload_status import Workload
from labctl.kube.cluster import Cluster
from labctl.kube.config import Config
from labctl.kube.objects.controllers import Controller
from labctl.kube.objects.kinds import Ref


def stuck(
    files: ClusterFiles, workloads: Mapping[Ref, Workload], settled: Cluster, config: Config, seed: int
) -> Iterator[Finding]:
    """Yield a finding for each applied OnDelete workload whose old pods could not all be replaced."""
    waiting = [
        ref
        for ref, each in workloads.items()
        if ref in files.applied and each.updated < each.running and not each.why and _is_on_delete(settled, ref)
    ]
    if not waiting:
        return
    trial = Trial(settled, config, seed)
    for ref in waiting:
        if failure := trial.replace_pods(ref):
            cause = f"it is updated OnDelete, and a deleted pod would not come back: {failure.why}"
            yield Finding.about(ref, failure.severity, cause)


def _is_on_delete(cluster: Cluster, ref: Ref) -> bool:
    typed = cluster.get(*ref, Controller)
    return typed is not None and typed.spec.update_strategy.type == "OnDelete"
