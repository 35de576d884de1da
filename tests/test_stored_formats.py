"""What users have stored stays usable. Each archive is a state folder as a release left it, and is never remade.

format-1: after `labctl run 010 004 001` and `labctl snapshot`. The simulated host holds a journal and backups.
"""

import json
import shutil
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).parent.glob("data/stored/*.zip"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_an_earlier_state_folder_opens_whole(labctl, tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path / "state")

    results = json.loads(labctl("verify", "001", "004", "010", "--kube-version", "1.34", "-o", "json").stdout)
    assert [result["status"] for result in results["exercises"]] == ["pass"] * 3
    assert len(json.loads(labctl("simulate", "state/snapshot.yaml", "--reschedule", "-o", "json").stdout)["pods"]) == 20

    undone = json.loads(labctl("teardown", "--restore", "--kube-version", "1.34", "-o", "json").stdout)
    assert undone["tornDown"] == "001"
    assert {"host": "cp", "path": "/etc/kubernetes/manifests/kube-scheduler.yaml", "outcome": "restored"} in undone[
        "files"
    ]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_an_earlier_standing_exercise_is_torn_down_without_what_was_applied_since(labctl, tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path / "state")
    labctl("scheduler", "apply", "--set", "parallelism=3")
    shown = labctl("teardown").stdout
    assert "-percentageOfNodesToScore: 100\n+percentageOfNodesToScore: 0\n" in shown
    assert "-    - --vmodule=" in shown
    assert "-parallelism" not in shown
