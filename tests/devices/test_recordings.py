"""Real decisions for generated claims, kept from `labctl conform --claims --cases 52 --seed 2` on 1.34."""

from labctl.cluster.controllers.resource_claims import ResourceClaimController
from labctl.conform.changes import judge as changes
from labctl.conform.judge import RealOutcome, judge
from labctl.scheduler.devices.search import Search
from tests.conform.changes import recorded as recorded_changes
from tests.conform.recorded import recordings


def verdicts():
    return (verdict for each in recordings("claims") for verdict in judge(each))


def test_the_model_gives_the_recorded_answers_and_devices():
    found = list(verdicts())
    assert [each.difference for each in found if each.difference] == []
    assert sum(each.outcome is not RealOutcome.NOT_MODELLED for each in found) >= 100


def test_the_recordings_catch_another_choice_of_devices(monkeypatch):
    selected = Search._selected
    monkeypatch.setattr(Search, "_selected", lambda self, option: selected(self, option)[::-1])
    assert any(each.difference and each.difference.what == "devices" for each in verdicts())


def change_verdicts():
    """The changes are kept from `labctl conform --claims --changes 25 --seed 1` on 1.34."""
    return (changes.judge(each).verdict for each in recorded_changes.recordings("claims"))


def test_the_engine_ends_as_real_clusters_with_claims_did():
    assert not {"disagreed", "notModelled"} & set(change_verdicts())


def test_the_recorded_changes_catch_claims_that_are_never_released(monkeypatch):
    monkeypatch.setattr(ResourceClaimController, "_pod_changed", lambda self, old, new: None)
    assert "disagreed" in change_verdicts()
