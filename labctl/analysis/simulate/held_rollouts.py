"""Checks whether a new template would fit, where OnDelete, a pause or a partition holds its rollout back.

Applying such a workload leaves old pods running, so a bad template shows only when someone lets the rollout go on.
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
    """Yield a finding for each applied workload that keeps old pods on purpose, and could not replace them all."""
    held = [
        ref for ref, each in workloads.items() if ref in files.applied and each.updated < each.running and not each.why
    ]
    if not held:
        return
    trial = Trial(settled, config, seed)
    for ref in held:
        typed = settled.get(*ref, Controller)
        assert typed
        if typed.spec.update_strategy.type == "OnDelete":
            cause = "it is updated OnDelete, and a deleted pod would not come back"
            failure = trial.replace_pods(ref)
        elif typed.spec.paused:
            cause = "it is paused, and its rollout would not finish once it is resumed"
            failure = trial.roll_out(ref, {"paused": False})
        else:
            cause = "its rollout would not finish once its partition is lowered to 0"
            failure = trial.roll_out(ref, {"updateStrategy": {"rollingUpdate": {"partition": 0}}})
        if failure:
            yield Finding.about(ref, failure.severity, f"{cause}: {failure.why}")
