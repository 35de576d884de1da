import json
from pathlib import Path

import pytest

from labctl.common.errors import InputError
from labctl.surgery.editing import fields
from tests.kube.config.pods import INPUTS, load

KUBEADM = INPUTS / "manifests" / "kubeadm-1.34.3.yaml"
WITH_CONFIG = INPUTS / "manifests" / "existing-config-leader-flag-overrides.yaml"
CONFIGS = INPUTS / "configs"


def test_check_follows_the_release(labctl):
    old = CONFIGS / "v1beta3.yaml"
    assert "accepts" in labctl("scheduler", "check", old, "--kube-version", "1.25").stdout
    refused = labctl("scheduler", "check", old, "-o", "json", code=2)
    assert json.loads(refused.stdout)["accepted"] is False
    assert "use apiVersion kubescheduler.config.k8s.io/v1" in refused.stderr


def test_plan_writes_two_files_that_need_no_second_change(labctl):
    value = "a b [/c] $(d) 'e'"
    setting = f"--set=leaderElection.resourceName={value}"
    assert value in labctl("scheduler", "plan", "--manifest", KUBEADM, setting, "--out", "out").stdout
    assert load(Path("out/sched-config.yaml").read_bytes())["leaderElection"]["resourceName"] == value
    again = ["scheduler", "plan", "--manifest", "out/kube-scheduler.yaml", "--config", "out/sched-config.yaml", setting]
    assert json.loads(labctl(*again, "--out", "again", "-o", "json").stdout)["changed"] is False
    assert [file.read_bytes() for file in sorted(Path("again").iterdir())] == [
        file.read_bytes() for file in sorted(Path("out").iterdir())
    ]
    assert "would overwrite the input" in labctl(*again, "--out", "out", code=2).stderr


def test_plan_takes_the_release_from_the_image(labctl):
    old = INPUTS / "manifests" / "lock-object-flags-1.25.yaml"
    assert "resourceName: lab-lock" in labctl("scheduler", "plan", "--manifest", old).stdout
    refused = labctl("scheduler", "plan", "--manifest", old, "--kube-version", "1.34", "--out", "out", code=2)
    assert "unknown flag: --lock-object-name" in refused.stderr
    assert not Path("out").exists()


def test_plan_says_when_it_has_not_seen_the_config(labctl):
    assert "was not given" in labctl("scheduler", "plan", "--manifest", WITH_CONFIG).stdout
    seen = labctl("scheduler", "plan", "--manifest", WITH_CONFIG, "--config", CONFIGS / "minimal.yaml", "-o", "json")
    edit = json.loads(seen.stdout)["edits"][0]
    assert (edit["path"], edit["new"]) == ("/etc/kubernetes/sched.yaml", False)
    assert "was not given" not in seen.stdout


def test_plan_writes_no_replacement_for_a_config_that_it_has_not_seen(run):
    command = ("scheduler", "plan", "--manifest", WITH_CONFIG, "--set", "parallelism=3", "--out", "out")
    with pytest.raises(InputError, match="would lose its settings"):
        run(*command)
    assert not Path("out").exists()
    run(*command, "--config", CONFIGS / "minimal.yaml")
    assert "parallelism: 3" in Path("out/sched-config.yaml").read_text()


def test_plan_on_a_target_stores_nothing(labctl):
    plan = json.loads(labctl("scheduler", "plan", "--set", "parallelism=4", "-o", "json").stdout)
    assert "+parallelism: 4" in plan["hosts"]["cp"]["edits"][0]["diff"]
    assert not Path("state").exists()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("parallelism=4", 4),
        ("leaderElection.leaderElect=no", False),
        ("leaderElection.resourceName=no", "no"),
        ("clientConnection.kubeconfig=/a=b: #c", "/a=b: #c"),
        ("profiles=[{schedulerName: a}]", [{"schedulerName": "a"}]),
    ],
)
def test_the_value_of_set(text, value):
    assert fields.assignment(text) == (text.partition("=")[0], value)


@pytest.mark.parametrize("text", ["parallelism", "parallelism=", "=4", "profiles=[", "profiles[=1", "kind=\udcff"])
def test_a_bad_set(text):
    with pytest.raises(InputError):
        fields.assignment(text)
