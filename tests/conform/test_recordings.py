import numpy as np
import pytest

from labctl.conform.judge import RealOutcome, judge
from labctl.kube.objects.kinds import key
from labctl.kube.versions.releases import RELEASES
from labctl.scheduler.cycle import selection
from labctl.scheduler.plugins import PLUGINS
from tests.conform.recorded import recordings
from tests.scheduler.build import scheduler


@pytest.mark.parametrize(
    "release", [pytest.param(name, marks=[] if name in ("1.25", "1.36") else pytest.mark.slow) for name in RELEASES]
)
def test_the_model_gives_the_recorded_answers(release):
    verdicts = [(each.case.name, verdict) for each in recordings(release) for verdict in judge(each)]
    assert [(case, key(verdict.pod), verdict.difference) for case, verdict in verdicts if verdict.difference] == []
    assert sum(verdict.outcome is not RealOutcome.NOT_MODELLED for _, verdict in verdicts) >= 300
    assert {each.case.kube_version for each in recordings(release)} == {release}


def answers():
    return [answer for release in RELEASES for each in recordings(release) for answer in each.answers.values()]


@pytest.mark.parametrize(
    ("plugin", "reason"),
    [
        ("VolumeBinding", "unbound_reason"),
        ("VolumeBinding", "affinity_reason"),
        ("VolumeBinding", "old_affinity_reason"),
        ("VolumeBinding", "no_volume_reason"),
        ("VolumeBinding", "no_space_reason"),
        ("VolumeRestrictions", "disk_reason"),
        ("VolumeRestrictions", "old_claim_reason"),
        ("VolumeZone", "reason"),
        ("NodeVolumeLimits", "reason"),
        ("NodePorts", "reason"),
        ("NodeDeclaredFeatures", "reason"),
        ("PodTopologySpread", "label_reason"),
        ("InterPodAffinity", "existing_reason"),
        ("DefaultPreemption", "never_reason"),
    ],
)
def test_the_recordings_reach_this_refusal(plugin, reason):
    assert any(getattr(PLUGINS[plugin], reason) in (answer.message or "") for answer in answers())


def test_the_recordings_have_a_score_from_every_plugin_that_scores():
    seen = {name for answer in answers() for scores in answer.scores.values() for name in scores}
    seen.add("DynamicResources")  # its scores are in tests/data/decisions/claims-1.36.jsonl.gz
    assert seen == {name for name, plugin in PLUGINS.items() if hasattr(plugin, "score")}


@pytest.mark.parametrize("recording", recordings("batches"), ids=lambda each: each.case.kube_version)
def test_a_batch_goes_to_the_real_schedulers_nodes_in_the_same_order(recording):
    """These are of `corners.batch`, from a run that was quick enough for one batch to hold."""
    case, real = recording.case, [(answer.node, answer.feasible_nodes) for answer in recording.answers.values()]
    settings = {name: case.config[name] for name in ("parallelism", "profiles")}
    attempts = scheduler([*case.objects, *case.pods], case.kube_version, **settings).run()
    assert [(attempt.node, attempt.feasible) for attempt in attempts] == real
    verdicts = judge(recording)
    assert RealOutcome.BATCHED in {verdict.outcome for verdict in verdicts}
    assert not any(verdict.difference for verdict in verdicts)


@pytest.mark.parametrize("release", ["1.35", "1.36"])
def test_the_recordings_catch_another_rule_for_ties(release, monkeypatch):
    monkeypatch.setattr(selection, "_preorder", lambda levels: -np.arange(2**levels))
    differences = (verdict.difference for each in recordings(release) for verdict in judge(each))
    assert next(filter(None, differences)).what == "simulated winner of a tie"
