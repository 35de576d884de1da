import math
from collections import Counter

import pytest
from msgspec.structs import replace

from labctl.cluster.api.quota import Quotas
from labctl.cluster.controllers import daemon_set, deployment, job, node_lifecycle, stateful_set
from labctl.cluster.controllers.disruption import DisruptionController
from labctl.cluster.controllers.ephemeral import EphemeralController
from labctl.cluster.controllers.job import JobController
from labctl.cluster.controllers.nodes import NodeController
from labctl.cluster.fake_provisioner import FakeProvisioner
from labctl.cluster.files import merge
from labctl.cluster.obstacles import Obstacles
from labctl.conform.changes import judge
from labctl.scheduler.queue.scheduling_queue import Queue
from tests.conform.changes.recorded import RELEASES, judged, recordings

# Below its partition, a StatefulSet makes pods from a template that no pod of the dump has.
LOST_TEMPLATES = ("1.34-3-15-partition", "1.34-821-43-drain")


@pytest.mark.parametrize("release", RELEASES)
def test_the_engine_ends_as_the_real_cluster_did(release):
    unmatched = {
        each.change.name: verdict for each, verdict in judged(release) if verdict in ("disagreed", "notModelled")
    }
    assert unmatched == dict.fromkeys(LOST_TEMPLATES if release == "1.34" else (), "notModelled")
    verdicts = Counter(verdict for _, verdict in judged(release))
    assert verdicts["agreed"] > max(20, 0.7 * verdicts.total())


def named(name):
    return next(each for each in recordings("1.34") if each.change.name == name)


@pytest.mark.parametrize(("name", "running", "pending"), [("seed-3-drain", 2, 2), ("seed-21-drain", 1, 0)])
def test_a_drained_job_is_not_at_rest_until_its_back_off_is_over(name, running, pending, monkeypatch):
    """Until then, a real cluster still shows the first Job's 4 pods on their nodes, and none of the second's."""
    recording = named(name)
    [end] = judge.judge(recording).ends
    assert [run.rest for run in recording.runs] == [end] * 3
    assert [(each.running, each.pending) for key, each in end.items() if key.startswith("Job/")] == [(running, pending)]
    monkeypatch.setattr(job, "LONGEST_DELAY", math.inf)
    monkeypatch.setattr(job, "FIRST_DELAY", math.inf)
    assert judge.judge(recording).verdict == "disagreed"


@pytest.mark.parametrize("name", ["1.34-9013-2-preempt-then", "1.34-9013-41-edit-all-then"])
def test_a_recording_is_judged_in_the_order_in_which_it_was_made(name):
    """Each applies files, waits, and then drains or loses a node. Format 1 did not wait, which gives another end."""
    recording = named(name)
    assert judge.judge(recording).verdict != "disagreed"
    assert judge.judge(replace(recording, version=1)).verdict == "disagreed"


def test_which_pending_pod_gets_freed_room_is_a_race_only_by_the_real_runs():
    """Pods of equal priority go by their last attempts, which the loss of a node puts in any order."""
    recording = named("1.34-3-57-partition")
    judgement = judge.judge(recording)
    others = [run for run in recording.runs if run.rest not in judgement.ends]
    assert (judgement.verdict, len(others), len(recording.runs)) == ("race", 5, 7)
    assert judge.judge(replace(recording, runs=others)).verdict == "disagreed"


def test_a_rollout_that_nobody_asked_for_is_caught(monkeypatch):
    """The cluster has restarted Deployments, and the change is empty. A rollback would end with the same counts."""
    recording = named("1.34-7001-22-nothing")
    assert judge.judge(recording).verdict == "agreed"
    monkeypatch.setattr(deployment, "newest", lambda obj, sets: sets[0])
    assert judge.judge(recording).verdict == "disagreed"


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
    "no budget's sync fails": (DisruptionController, "failure", nothing),
    "a budget protects a pod in phase Pending": (DisruptionController, "_is_running", lambda self, pod: bool(pod.node)),
    "a volume attaches to several nodes": (Obstacles, "attached_elsewhere", nothing),
    "an outage evicts nothing": (node_lifecycle, "_interval", nothing),
    "evictions go on in an unhealthy zone": (node_lifecycle, "_interval", lambda size, down: 10),
    "quotas admit every pod": (Quotas, "admit_pod", nothing),
    "a lost node keeps its pods": (NodeController, "_collect_pods", nothing),
    "ephemeral volumes get no claim": (EphemeralController, "_sync", nothing),
    "a file's template keeps what the release drops": (merge, "_as_stored", lambda store, template: template),
    "nothing is provisioned": (FakeProvisioner, "provision", nothing),
    "the queue ignores priority": (Queue, "_activate", first_come_first_served),
    "a bare RollingUpdate has no partition": (stateful_set._Ordinals, "count", lambda self, revision: 0),
    "a refused pod waits for the flush": (Queue, "_helps", nothing),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_engine_is_caught(monkeypatch, fault):
    agreed = [each for release in RELEASES for each, verdict in judged(release) if verdict == "agreed"]
    agreed.sort(key=lambda each: not each.change.name.startswith("corner-"))  # these are the quickest to judge
    monkeypatch.setattr(*FAULTS[fault])
    monkeypatch.setattr(judge, "MOST_SEEDS", 2)  # the right engine agrees under each of these
    assert any(judge.judge(recording).verdict == "disagreed" for recording in agreed)
