"""What labctl does for an exercise that leaves it out, and that exercises which spell it out still work."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl.course.catalog import Catalog
from labctl.course.records.checks import Checks, judge
from labctl.course.records.record import Placement, Prediction, SeenPod
from labctl.course.runner import steps
from tests.course.world import CATALOG, cluster, named, record_of

FULL_001 = Path(__file__).parents[1] / "data/stored/exercises/001.py.txt"
PREDICTION = "web: the prediction holds"


def test_001_as_first_released_makes_the_same_checks_and_leaves_the_same_config(tmp_path):
    (tmp_path / "exercises").mkdir()
    shutil.copy(FULL_001, tmp_path / "exercises/001.py")
    shutil.copytree(CATALOG.get("001").path.parent / "expected", tmp_path / "exercises/expected")
    old, new = Catalog(tmp_path).get("001"), CATALOG.get("001")
    checks, configs = [], []
    for exercise in (old, new):
        target, settings = cluster(), replace(steps.DEFAULTS, folder=tmp_path if exercise is old else CATALOG.folder)
        record = steps.run(exercise, target, settings)
        checks += [sorted(named(judge(judged_by, record), "pass")) for judged_by in (old, new)]
        assert judge(exercise, record).status == "pass"
        steps.teardown(target, settings)
        assert target.api.list("Pod", "sched-lab") == []
        configs.append({name: data for name, data in target.state().hosts[0].files.items() if "config" in name})
    assert checks == [checks[0]] * 4
    assert configs[0] == configs[1] != {}


@pytest.mark.parametrize(
    ("ending", "status", "prediction"),
    [
        ("del teardown", "fail", ["fail"]),
        ("del teardown; CHECK_PREDICTIONS = False", "pass", ["skip"]),
        ("", "pass", ["skip"]),
        ("CHECK_PREDICTIONS = True", "fail", ["fail"]),
        ("del teardown; expect = lambda seen, check: check.predictions()", "fail", ["fail"]),
        ("del teardown; expect = lambda seen, check: None", "fail", ["fail"]),
    ],
)
def test_a_missed_prediction_is_always_reported_once(exercise, tmp_path, ending, status, prediction):
    exercise("100", do="lab.place('web', deployment('web', 2))", more=ending)
    mine = Catalog(tmp_path).get("100")
    record = steps.run(mine, cluster())
    record.placements["web"].pods[0].node = "elsewhere"
    result = judge(mine, record)
    assert (result.status, [check.status for check in result.checks if check.name == PREDICTION]) == (
        status,
        prediction,
    )


@pytest.mark.parametrize(
    ("nodes", "best", "status"),
    [
        (["a", "b"], ["a"], "pass"),
        (["b", "b"], ["a", "b"], "pass"),
        (["b", "b"], ["b"], "fail"),
        ([None, "b"], [], "fail"),
        (["a"], ["a"], "fail"),
    ],
)
def test_two_runs_may_differ_only_from_a_tie(nodes, best, status):
    record, predicted = record_of("012"), Prediction({}, [], [], [], False)
    record.placements = {
        "one": Placement([SeenPod("p", node, best=["a", "b"]) for node in "ab"], [], predicted),
        "two": Placement([SeenPod("p", node, best=best) for node in nodes], [], predicted),
    }
    check = Checks(record, None)
    check.same_up_to_ties("same", "one", "two")
    record.placements["two"].prediction = None
    check.same_up_to_ties("unknown", "one", "two")
    assert [each.status for each in check.made] == [status, "skip"]
