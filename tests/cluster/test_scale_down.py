"""The order in which a ReplicaSet gives up its pods, which is kept up to date through a rollout."""

from labctl.cluster.controllers.replica_set import _Family
from tests.scheduler.build import controller, node, scheduler


def test_each_step_of_a_rollout_takes_the_pod_that_ranks_lowest_then(monkeypatch):
    steps, least_needed = [], _Family.least_needed

    def checked(self, owned, count):
        found = least_needed(self, owned, count)
        family = [pod for each in self.sets for pod in each.active.values() if pod.node]
        assert {node: len(pods) for node, pods in self._on.items() if pods} == {
            pod.node: sum(other.node == pod.node for other in family) for pod in family
        }
        steps.append(found == sorted(owned.active.values(), key=lambda pod: self._rank(owned, pod))[:count])
        return found

    monkeypatch.setattr(_Family, "least_needed", checked)
    strategy = {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}
    nodes = [node(f"n{number}", 2 + number) for number in range(6)]
    model = scheduler([*nodes, controller("Deployment", "web", replicas=40, strategy=strategy)])
    model.run()
    for selected in ("n1", "n4"):
        spec = {"nodeSelector": {"kubernetes.io/hostname": selected}}
        model.update(controller("Deployment", "web", spec, replicas=40, strategy=strategy))
        model.run()
    assert len(steps) > 20
    assert all(steps)
