"""kubectl's evictions do not all arrive at the same instant, so a replacement can be scheduled between them."""

import labctl
from labctl.analysis.simulate import seeds
from labctl.kube.objects.types import ZONE
from tests.analysis.objects import deployment, node


def test_with_some_seeds_a_replacement_still_counts_the_pods_that_are_about_to_be_evicted(monkeypatch):
    monkeypatch.setattr(seeds, "MOST_SEEDS", 1)
    selector = {"matchLabels": {"app": "web"}}
    spread = {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    web = deployment("web", 4, topologySpreadConstraints=[spread])
    cluster = labctl.load(node("a", zone="a"), node("b", zone="b"), web)
    results = (labctl.simulate(cluster, drain="b", seed=seed) for seed in range(20))
    running = [each.workloads["Deployment/default/web"].running for each in results]
    assert running[0] == 2
    assert set(running) == {2, 3}
