from collections import Counter

import pytest

from labctl.analysis.conform.changes import judge
from labctl.cluster.api.quota import Quotas
from labctl.cluster.controllers import daemon_set, deployment, stateful_set
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.cluster.controllers.ephemeral import EphemeralController
from labctl.cluster.controllers.job import JobController
from labctl.cluster.controllers.nodes import NodeController
from labctl.cluster.standins import Provisioner
from labctl.scheduler.queue.scheduling_queue import Queue
from tests.analysis.conform.changes.recorded import RELEASES, judged


@pytest.mark.parametrize("release", RELEASES)
def test_the_engine_ends_as_the_real_cluster_did(release):
    assert [each.change.name for each, verdict in judged(release) if verdict in ("disagreed", "notModelled")] == []
    verdicts = Counter(verdict for _, verdict in judged(release))
    assert verdicts["agreed"] > max(20, 0.7 * verdicts.total())


def nothing(*_, **__):
    return None


def all_at_once(self, daemons, count):
    return list(daemons)


def first_come_first_served(self, key, rank, ticket, event, activate=Queue._activate):
    activate(self, key, 0, ticket, event)


FAULTS = {
    "a rollout does not wait for its new pods": (deployment._Rollout, "roll", deployment._Rollout.recreate),
    "scaling ignores a rollout": (deployment._Rollout, "_scale_in_proportion", nothing),
    "a StatefulSet does not wait for a pod": (stateful_set._Ordinals, "healthy", lambda self, pod: bool(pod)),
    "a StatefulSet updates nothing": (stateful_set.StatefulSetController, "_update", nothing),
    "a DaemonSet rolls all nodes at once": (daemon_set.DaemonSetController, "_some", all_at_once),
    "a Job never fails": (JobController, "_pod_changed", nothing),
    "budgets stop no eviction": (DisruptionController, "check_eviction", nothing),
    "quotas admit every pod": (Quotas, "admit_pod", nothing),
    "a lost node keeps its pods": (NodeController, "_sync", nothing),
    "ephemeral volumes get no claim": (EphemeralController, "_sync", nothing),
    "nothing is provisioned": (Provisioner, "provision", nothing),
    "the queue ignores priority": (Queue, "_activate", first_come_first_served),
    "a refused pod waits for the flush": (Queue, "_helps", nothing),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_engine_is_caught(monkeypatch, fault):
    agreed = [each for release in RELEASES for each, verdict in judged(release) if verdict == "agreed"]
    monkeypatch.setattr(*FAULTS[fault])
    monkeypatch.setattr(judge, "MOST_SEEDS", 2)  # the right engine agrees under each of these
    assert any(judge.judge(recording).verdict == "disagreed" for recording in agreed)
