"""Each test breaks one part of the simulator, and checks that the conformance comparison detects it."""

import pytest
from msgspec.structs import replace

from labctl.analysis.prediction import Replay
from labctl.common.errors import NotModelled
from labctl.conform import judge as judging
from labctl.conform.judge import RealOutcome, judge
from labctl.scheduler.cycle import pipeline
from labctl.scheduler.plugins import PLUGINS
from tests.conform.recorded import recordings

pytestmark = pytest.mark.slow


class ScoresOneLess(PLUGINS["NodeResourcesFit"]):
    def score(self, pod, nodes):
        return (super().score(pod, nodes) - 1).clip(0)


class IgnoresTaints(PLUGINS["TaintToleration"]):
    def filter(self, pod, nodes):
        return []


class Misworded(PLUGINS["NodeResourcesFit"]):
    reason = "Not enough {resource}"


class SparesOne(PLUGINS["DefaultPreemption"]):
    def post_filter(self, failure):
        result = super().post_filter(failure)
        return result._replace(victims=result.victims[1:] or result.victims)


class NominatesElsewhere(PLUGINS["DefaultPreemption"]):
    def post_filter(self, failure):
        result = super().post_filter(failure)
        return result._replace(node=result.node and "n000")


class PromisesNothing(PLUGINS["VolumeBinding"]):
    def reserve(self, pod, node):
        pass


class OpensGates(PLUGINS["SchedulingGates"]):
    def pre_enqueue(self, pod):
        return None


class GivesUp(PLUGINS["NodeAffinity"]):
    def __init__(self, pod, handle):
        raise NotModelled("anything")


def differences(plugins=None, wanted=lambda case: True):
    for release in ("1.34", "1.33", "1.32", "1.31", "1.30", "1.29"):
        for recording in recordings(release):
            if wanted(recording.case):
                yield from (verdict.difference.what for verdict in judge(recording, plugins) if verdict.difference)


@pytest.mark.parametrize(
    ("wrong", "what"),
    [
        (ScoresOneLess, "scores on"),
        (IgnoresTaints, "feasible nodes"),
        (Misworded, "message"),
        (SparesOne, "victims"),
        (NominatesElsewhere, "nominated node"),
    ],
)
def test_a_wrong_plugin(wrong, what):
    assert any(found.startswith(what) for found in differences({wrong.__base__.__name__: wrong}))


def test_a_gate_that_does_not_hold():
    assert any(differences({"SchedulingGates": OpensGates}, lambda case: "schedulingGates" in str(case.pods)))


def test_a_volume_that_is_given_out_twice():
    assert any(differences({"VolumeBinding": PromisesNothing}, lambda case: case.sequence))


def test_a_sample_of_the_wrong_size(monkeypatch):
    right = pipeline.nodes_to_find
    monkeypatch.setattr(pipeline, "nodes_to_find", lambda nodes, percentage: right(nodes, percentage) + 1)
    assert "simulated feasibleNodes" in differences(wanted=lambda case: len(case.objects) > 150)


def test_a_replay_that_does_not_hold(monkeypatch):
    monkeypatch.setattr(judging, "replay", lambda *_: Replay(False, [], "it went elsewhere"))
    assert "replay" in differences(wanted=lambda case: case.sequence)


def test_only_the_order_of_preemptions_errors_is_tolerated():
    real = judging._with_sorted_errors("0/2 nodes. preemption: [on b, on a]")
    assert real == judging._with_sorted_errors("0/2 nodes. preemption: [on a, on b]")
    assert real != judging._with_sorted_errors("0/2 nodes. preemption: [on a, on c]")


def test_a_pod_that_is_not_modelled_is_no_agreement():
    recording = recordings("1.34")[0]
    tried = [
        verdict for verdict in judge(recording, {"NodeAffinity": GivesUp}) if verdict.outcome is not RealOutcome.HELD
    ]
    assert {verdict.outcome for verdict in tried} == {RealOutcome.NOT_MODELLED}


def test_objects_that_the_api_took_must_not_be_refused():
    recording = recordings("1.34")[0]
    objects = [obj for obj in recording.case.objects if obj["kind"] != "PriorityClass"]
    verdicts = judge(replace(recording, case=replace(recording.case, objects=objects)))
    assert {verdict.difference.what for verdict in verdicts} == {"input"}
