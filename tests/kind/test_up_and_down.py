"""What `labctl kind up` and `down` leave behind. These tests run last, because they delete the shared cluster."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.kind import lab
from tests.kind.laptop import engine_objects, finish, labctl, start, until

pytestmark = pytest.mark.kind


def test_down_deletes_its_own_cluster_and_no_other(laptop):
    name = json.loads(labctl("kind", "up", "-o", "json").stdout)["name"]
    labels = ("--label", "io.x-k8s.kind.cluster=labctl", "--label", "io.x-k8s.kind.role=control-plane")
    lab.run("sh", "-c", 'podman create --name labctl-control-plane "$@" "$LABCTL_KIND_IMAGE"', "sh", *labels)
    assert f"{name}-worker2" in engine_objects()
    labctl("kind", "down")
    assert not [each for each in engine_objects() if name in each]
    lab.run("podman", "rm", "labctl-control-plane")  # which fails if it is gone
    assert "labctl kind up" in labctl("status", "--on", "kind", code=3).stderr


def test_an_interrupted_up_leaves_nothing(laptop, tmp_path):
    before = engine_objects()
    process = start("kind", "up", "--topology", "pair", env={"LABCTL_STATE_DIR": tmp_path})
    until(lambda: engine_objects() != before)
    os.killpg(process.pid, signal.SIGINT)
    finish(process, 130)
    assert engine_objects() == before
    assert not (tmp_path / "kind").exists()


def test_a_failed_up_leaves_nothing(laptop, tmp_path):
    before = engine_objects()
    Path("bad.yaml").write_text("kind: Cluster\nkubeadmConfigPatches: ['{kind: InitConfiguration, skipPhases: 7}']")
    arguments = ("kind", "up", "--topology", "pair", "--config", "bad.yaml")
    assert "kubeadm" in labctl(*arguments, code=3, env={"LABCTL_STATE_DIR": tmp_path}).stderr
    assert engine_objects() == before
    assert not (tmp_path / "kind").exists()
