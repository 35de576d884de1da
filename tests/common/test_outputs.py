"""Each command that writes where the user asks: it replaces its own earlier output, and nothing else."""

import os
from pathlib import Path
from xml.etree import ElementTree as ET

import pytest

from labctl import library
from labctl.common.errors import InputError
from labctl.conform import run as decisions
from labctl.conform.changes import run as changes
from labctl.course.learning import handins
from labctl.course.runner import batch
from labctl.report.outputs import CHART, JUNIT, PAGE
from tests.analysis.objects import PACKING, config, deployment, node, pod, saved
from tests.conform.recorded import path_of

MANIFEST = Path(__file__).parents[1] / "data/inputs/manifests/kubeadm-1.25.3.yaml"
COMMANDS = {
    "simulate in.json --html out": "out",
    "simulate in.json --junit out": "out",
    "compare in.json --config packing.json --trials 1 --html out": "out",
    "run 009 --junit out": "out",
    "verify 009 --junit out": "out",
    "report --out out": "out",
    "report --hand-in out --name Ada": "out",
    "scheduler plan --manifest manifest.yaml --set parallelism=8 --out .": "sched-config.yaml",
    "scheduler plan --manifest manifest.yaml --set parallelism=4 --out .": "kube-scheduler.yaml",
}


@pytest.fixture(autouse=True)
def inputs(private_state):
    saved("in.json", [node("a"), pod("p")])
    saved("packing.json", config(PACKING))
    Path("manifest.yaml").write_bytes(MANIFEST.read_bytes())


@pytest.mark.parametrize(("command", "file"), COMMANDS.items())
def test_a_command_replaces_only_its_own_output_and_refuses_before_the_work(run, monkeypatch, command, file):
    if command.startswith(("report", "verify")):
        run("run", "009")
    for _ in range(2):
        run(*command.split())
    Path(file).write_text("my thesis")
    for module, name in ((library, "simulate"), (library, "compare"), (batch, "take")):
        monkeypatch.delattr(module, name)
    with pytest.raises(InputError, match="already exists, and is not"):
        run(*command.split())
    assert Path(file).read_text() == "my thesis"


@pytest.mark.parametrize("source", [".", "empty.yaml"])
def test_even_an_empty_input_is_not_replaced(run, source):
    Path("empty.yaml").touch()
    with pytest.raises(InputError, match="would overwrite the input"):
        run("simulate", "in.json", source, "--html", Path("empty.yaml").absolute())


def test_two_outputs_cannot_share_a_file_but_can_share_a_device(run):
    with pytest.raises(InputError, match="both name"):
        run("simulate", "in.json", "--html", "out", "--junit", "./out")
    run("simulate", "in.json", "--html", os.devnull, "--junit", os.devnull)


def test_a_notebook_can_go_to_a_pipe(run, labctl):
    run("run", "009")
    assert "# Scheduler lab notebook" in labctl("report", "--out", "/dev/stdout").stdout


def test_a_file_in_place_of_a_chart_is_kept(run):
    run("run", "001")
    for _ in range(2):
        run("report")
    chart = min(Path("notebook-charts").iterdir())
    chart.write_text("<svg>my drawing</svg>")
    with pytest.raises(InputError, match="is not a chart"):
        run("report")
    assert chart.read_text() == "<svg>my drawing</svg>"


def test_expected_outputs_are_refused_before_a_cluster_starts(run, monkeypatch):
    run("new", "100")
    Path("exercises/expected").mkdir()
    Path("exercises/expected/100.json").write_text('{"format": 1, "mine": true}')
    monkeypatch.delattr("labctl.cli.course.run.opened")
    with pytest.raises(InputError, match="is not a file of expected outputs"):
        run("run", "100", "--on", "local", "--record-expected")


def test_a_recording_replaces_only_a_recording_of_its_kind(run):
    decisions.RECORDING.check(path_of("1.34"))
    with pytest.raises(InputError, match="is not a recording of changes"):
        changes.RECORDING.check(path_of("1.34"))
    with pytest.raises(InputError, match="is not a recording of decisions"):
        run("conform", "--record", "in.json")


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        (JUNIT, '<testsuites tests="1" failures="0" errors="0" time="0" name="labctl">'),
        (JUNIT, '<testsuites name="labctl" tests="3" failures="0" errors="0" time="0.1">'),
        (
            PAGE,
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" '
            "content=\"default-src 'none'; style-src 'unsafe-inline'\"><meta name=\"viewport\" "
            'content="width=device-width, initial-scale=1"><title>labctl simulate</title><style>',
        ),
        (
            CHART,
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 380" width="760" font-family="sans-serif" '
            'font-size="13" role="img">',
        ),
        (handins.OUTPUT, '{"handIn":1,"name":"Ada","written":"20'),
    ],
)
def test_the_files_of_earlier_releases_are_recognised_even_if_cut_short(kind, start):
    Path("old").write_text(start)
    kind.write(Path("old"), b"new")
    assert Path("old").read_text() == "new"


def test_a_junit_failure_has_its_message_as_text(run):
    run("simulate", "in.json", saved("big.json", [deployment("web", 1, cpu="99")]), "--junit", "out")
    (failure,) = ET.parse("out").iter("failure")
    assert failure.text == failure.get("message") != ""
