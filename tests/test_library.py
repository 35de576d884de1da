import copy
import gc
import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import labctl
from tests.analysis.objects import PACKING, config, deployment, node, pod, saved

OBJECTS = [node("a", zone="x"), node("b", zone="y"), deployment("web", 3, cpu="1"), pod("big", "5")]


def test_questions_in_a_loop_leave_their_garbage_to_the_collector():
    def alive_after(questions):
        for _ in range(questions):
            labctl.simulate(OBJECTS[:3])
        gc.collect(1)
        return len(gc.get_objects())

    start = alive_after(2)
    assert alive_after(20) - start < 2000


def test_the_import_alone_loads_no_model():
    code = "import sys, labctl; assert 'numpy' not in sys.modules; labctl.explain; assert 'numpy' in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert {"load", "explain", "simulate", "compare", "capacity"} <= set(dir(labctl))
    assert (Path(labctl.__file__).parent / "py.typed").exists()
    assert not hasattr(labctl, "missing")


@pytest.mark.parametrize(
    ("command", "options", "keywords"),
    [
        ("explain", [], {}),
        ("simulate", ["--lose", "a"], {"lose": "a"}),
        ("compare", ["--config", "given", "--trials", "2"], {"config": config(PACKING), "trials": 2}),
        ("capacity", ["--pod", "web"], {"pod": "web"}),
        ("capacity", ["--survive", "zone"], {"survive": "zone"}),
    ],
)
def test_a_result_is_the_commands_json_from_a_path_from_objects_or_from_load(command, options, keywords):
    file, untouched = saved("c", OBJECTS), copy.deepcopy(OBJECTS)
    saved("given", config(PACKING))
    line = [sys.executable, "-m", "labctl", command, file, *options, "-o", "json"]
    printed = json.loads(subprocess.run(line, check=True, capture_output=True).stdout)
    loaded = labctl.load(Path(file))
    for sources in ([file], [OBJECTS], OBJECTS, [loaded], [loaded], [labctl.load(OBJECTS[:2]), *OBJECTS[2:]]):
        assert json.loads(msgspec.json.encode(getattr(labctl, command)(*sources, **keywords))) == printed
    assert untouched == OBJECTS


def test_the_options_of_load_stand_unless_a_question_gives_its_own():
    loaded = labctl.load(pod("p"), topology="fleet:3", kube_version="1.30")
    assert labctl.simulate(loaded, pod("q")).kube_version.startswith("1.30")
    assert len(labctl.simulate(loaded, topology="fleet:5").after.nodes) == 5


def test_what_is_passed_over_is_logged(caplog):
    spec = {"jobTemplate": {"spec": {"template": pod("p")}}}
    labctl.load(OBJECTS, {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})
    assert "CronJob" in caplog.text


@pytest.mark.parametrize(
    ("sources", "keywords", "error", "words"),
    [
        ([], {}, labctl.InputError, "no objects"),
        (["absent.yaml"], {}, labctl.InputError, "absent.yaml"),
        ([pod("p", "lots")], {}, labctl.InputError, "the given objects: Pod default/p"),
        ([{"kind": "Pod", "metadata": object()}], {}, labctl.InputError, "not plain JSON"),
        ([3], {}, TypeError, "not int"),
        (OBJECTS, {"kube_verison": "1.30"}, TypeError, 'did you mean "kube_version"'),
        (OBJECTS, {"kube_version": 1.30}, TypeError, "must be a string"),
        (OBJECTS, {"config": config(percentageOfNodesToScore=200)}, labctl.InputError, "percentageOfNodesToScore"),
    ],
)
def test_bad_input(sources, keywords, error, words):
    with pytest.raises(error, match=words):
        labctl.explain(*sources, **keywords)
