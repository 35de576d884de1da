import gzip
import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl.common.progress import SILENT
from labctl.conform.cases import encode
from labctl.conform.changes import generate, real, run
from labctl.conform.changes.cases import Counts
from labctl.conform.changes.judge import judge
from labctl.kube.versions.releases import DEFAULT
from tests.conform.changes.recorded import first
from tests.conform.recorded import path_of

pytestmark = pytest.mark.slow


def write(*kept):
    Path("r.jsonl.gz").write_bytes(encode(kept))
    return "r.jsonl.gz"


def spoilt(recording):
    """As if the real cluster had ended with 99 pods of its first workload."""
    [only] = recording.runs
    return replace(recording, runs=[replace(only, rest=only.rest | {next(iter(only.rest)): Counts(99)})])


def test_a_tie_and_a_race_are_not_counted_as_agreement(labctl, tmp_path):
    agreed, tie = first("agreed"), first("tie")
    race = replace(agreed, change=replace(agreed.change, name="racy"), runs=[*spoilt(agreed).runs, *agreed.runs])
    result = json.loads(labctl("conform", "--replay", write(agreed, tie, race), "-o", "json").stdout)
    assert result["verdicts"] == {"agreed": 1, "tie": 1, "race": 1, "notModelled": 0, "disagreed": 0}
    assert (result["ties"], result["races"]) == ([tie.change.name], ["racy"])
    assert not (tmp_path / "state").exists()


def test_a_disagreement_comes_with_the_command_that_repeats_it(labctl):
    recording = first("agreed")
    name, counts = next(iter(recording.runs[0].rest.items()))
    shown = labctl("conform", "--replay", write(spoilt(recording)), "--out", "found", code=1).stdout
    assert "real   99 running" in shown
    assert "0 of 1 changes end as on Kubernetes 1.34" in shown

    command = next(line for line in shown.splitlines() if "labctl simulate" in line)
    again = json.loads(labctl(*shlex.split(command)[1:], "-o", "json").stdout)["workloads"][name]
    assert Counts(again["running"], again["updated"], again["pending"]) == counts


def test_real_runs_that_differ_excuse_nothing_unless_one_is_the_engines():
    wrong = spoilt(first("agreed"))
    assert judge(replace(wrong, runs=[*wrong.runs, replace(wrong.runs[0], rest={})])).verdict == "disagreed"


def test_objects_that_the_engine_refuses_are_a_disagreement():
    recording = first("agreed")
    judgement = judge(replace(recording, change=replace(recording.change, drain=["elsewhere"])))
    assert judgement.verdict == "disagreed"
    assert "elsewhere" in judgement.error


@pytest.mark.parametrize(("wrong_runs", "runs", "verdict"), [(0, 1, "agreed"), (2, 3, "race"), (99, 10, "disagreed")])
def test_the_real_side_is_asked_again_only_after_a_miss(monkeypatch, wrong_runs, runs, verdict):
    right = first("agreed")
    ends = iter(spoilt(right).runs * wrong_runs + right.runs)

    class Cluster:
        def record(self, change):
            return replace(right, runs=[next(ends)])

        def again(self, recording, pace):
            return replace(recording, runs=[*recording.runs, next(ends)])

    monkeypatch.setattr(real, "real_cluster", contextmanager(lambda *_: iter([Cluster()])))
    monkeypatch.setattr("labctl.conform.changes.judge.MOST_SEEDS", 1)
    [(recording, judgement)] = run.ask_real(DEFAULT, 0, 1, SILENT)
    assert (len(recording.runs), judgement.verdict) == (runs, verdict)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--changes", "1", "--cases", "1"], "without --cases"),
        (["--changes", "1", "--record", "nowhere/r.gz"], "there is no folder nowhere"),
        (["--replay", "r.jsonl.gz", "--replay", path_of("1.34")], "separate runs"),
        (["--replay", "newer.gz"], "format 4"),
        (["--replay", "escapes.gz"], "change.name"),
    ],
)
def test_bad_usage_starts_nothing(labctl, arguments, cause):
    recording = first("agreed")
    write(recording)
    Path("newer.gz").write_bytes(gzip.compress(b'{"version": 4, "change": {}}'))
    Path("escapes.gz").write_bytes(encode([replace(recording, change=replace(recording.change, name="../up"))]))
    assert cause in labctl("conform", *arguments, code=2).stderr


def test_a_seed_gives_the_same_changes_in_every_process():
    script = (
        "from labctl.conform.changes.generate import change;"
        "from labctl.kube.versions.releases import DEFAULT;"
        "print([change(DEFAULT, 7, number) for number in range(42)])"
    )
    env = os.environ | {"PYTHONHASHSEED": "1"}
    there = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True).stdout
    assert there.strip() == str([generate.change(DEFAULT, 7, number) for number in range(42)])
    assert generate.change(DEFAULT, 7, 0).history != generate.change(DEFAULT, 8, 0).history
