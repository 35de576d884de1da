import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl.conform import cases, generate, log
from labctl.kube.versions import releases
from tests.conform.recorded import path_of, recordings

pytestmark = pytest.mark.slow


def write(*kept):
    Path("r.jsonl.gz").write_bytes(cases.encode(kept))
    return "r.jsonl.gz"


def test_agreement_exits_0_and_saves_nothing(labctl, tmp_path):
    done = labctl("conform", "--replay", write(recordings("1.34")[0]))
    assert "20 of 20 decisions agree with Kubernetes 1.34" in done.stdout
    assert not (tmp_path / "state").exists()


def test_a_disagreement_is_saved_with_its_config_and_release(labctl):
    recording, pod, real = next(
        (recording, pod, answer)
        for recording in recordings("1.25")
        if not recording.case.sequence and len(recording.case.config["profiles"]) > 1
        for (pod, answer), obj in zip(recording.answers.items(), recording.case.pods, strict=True)
        if 0 < len(answer.scores) < 10 and "schedulerName" in obj["spec"]
    )
    spoilt = replace(real, scores=real.scores | {real.node: {"ImageLocality": 1}})
    file = write(replace(recording, answers=recording.answers | {pod: spoilt}))

    result = json.loads(labctl("conform", "--replay", file, "--out", "found", "-o", "json", code=1).stdout)
    [found] = result["disagreements"]
    assert (found["pod"], found["real"], found["model"]) == (pod, {"ImageLocality": 1}, real.scores[real.node])
    assert result["decisions"] == sum(result["outcomes"].values()) == 20

    explained = json.loads(labctl("explain", found["file"], "-o", "json").stdout)["pods"][pod]
    assert {node: {n: s for n, s in row.items() if s} for node, row in explained["scores"].items()} == real.scores
    assert "labctl explain " in labctl("conform", "--replay", file, code=1).stdout


def test_comparing_nothing_is_no_pass(labctl):
    assert "0 of 0" in labctl("conform", "--replay", write(), code=1).stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"kind: Pod", "not a readable recording"),
        (path_of("1.34").read_bytes()[:500], "not a readable recording"),
        (path_of("1.34").read_bytes()[:50] + b"\xff" * 500, "not a readable recording"),
        (gzip.compress(b'{"version": 2}'), "format 2"),
    ],
    ids=["not gzip", "cut short", "damaged", "newer"],
)
def test_a_bad_recording(labctl, data, cause):
    Path("bad").write_bytes(data)
    assert cause in labctl("conform", "--replay", "bad", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kube-version", "1.3"], "1.3 is older than labctl"),
        (["--cases", "0"], "--cases"),
        (["--record", "nowhere/r.gz"], "there is no folder nowhere"),
        (["--replay", "r.gz", "--record", "s.gz"], "without --record"),
    ],
)
def test_bad_usage_starts_nothing(labctl, arguments, cause):
    assert cause in labctl("conform", *arguments, code=2).stderr


def test_a_seed_gives_the_same_cases_in_every_process():
    script = (
        "from labctl.conform.generate import case; from labctl.kube.versions.releases import DEFAULT;"
        "print([case(DEFAULT, 7, number) for number in range(7)])"
    )
    env = os.environ | {"PYTHONHASHSEED": "1"}
    there = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True).stdout
    assert there.strip() == str([generate.case(releases.DEFAULT, 7, number) for number in range(7)])
    assert generate.case(releases.DEFAULT, 7, 0).pods != generate.case(releases.DEFAULT, 8, 0).pods


def test_log_lines_keep_quoted_text():
    line = r'I0102 08:00:00.1  7 schedule_one.go:1] "No fit" pod="a/b" err="claim \"x\" not found" nodes=3 rest={}'
    assert log.parse(line) == {"msg": "No fit", "pod": "a/b", "err": 'claim "x" not found', "nodes": "3"}
    assert log.parse("goroutine 1 [running]:") is None
