import pytest

from labctl.analysis.conform.judge import Outcome, judge
from labctl.kube.objects.kinds import key
from labctl.kube.versions.releases import RELEASES
from labctl.scheduler.plugins import PLUGINS
from tests.analysis.conform.recorded import recordings


@pytest.mark.parametrize("release", RELEASES)
def test_the_model_gives_the_recorded_answers(release):
    verdicts = [(each.case.name, verdict) for each in recordings(release) for verdict in judge(each)]
    assert [(case, key(verdict.pod), verdict.difference) for case, verdict in verdicts if verdict.difference] == []
    assert sum(verdict.outcome is not Outcome.NOT_MODELLED for _, verdict in verdicts) >= 300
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
        ("PodTopologySpread", "label_reason"),
        ("InterPodAffinity", "existing_reason"),
        ("DefaultPreemption", "never_reason"),
    ],
)
def test_the_recordings_reach_this_refusal(plugin, reason):
    assert any(getattr(PLUGINS[plugin], reason) in (answer.message or "") for answer in answers())


def test_the_recordings_have_a_score_from_every_plugin_that_scores():
    seen = {name for answer in answers() for scores in answer.scores.values() for name in scores}
    assert seen == {name for name, plugin in PLUGINS.items() if hasattr(plugin, "score")}
