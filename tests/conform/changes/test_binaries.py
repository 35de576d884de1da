import json
from random import Random

import pytest

from labctl.common.progress import SILENT
from labctl.conform.changes import settle
from labctl.conform.changes.cases import Pace
from labctl.conform.changes.fakes import ApiKubelet
from labctl.conform.changes.judge import judge
from labctl.conform.changes.mirror import path_of
from labctl.conform.changes.real import real_cluster
from labctl.kube.versions.releases import DEFAULT
from tests.conform.changes.corners import CORNERS, corner, job
from tests.conform.changes.recorded import judged

pytestmark = pytest.mark.binaries


@pytest.mark.parametrize("release", ["1.25", "1.34"])
def test_the_engine_ends_as_a_real_cluster_does(labctl, tmp_path, release):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    arguments = ("--kube-version", release, "--changes", 3, "--seed", 1, "--record", "r.jsonl.gz", "-o", "json")
    result = json.loads(labctl("conform", *arguments, env={"TMPDIR": str(scratch)}).stdout)

    assert (result["changes"], result["disagreements"], result["notModelled"]) == (3, [], {})
    assert json.loads(labctl("conform", "--replay", "r.jsonl.gz", "-o", "json").stdout) == result
    assert not list(scratch.iterdir())


def test_a_cluster_that_is_made_again_from_its_dump_ends_alike():
    """An unchanged file must roll nothing there either, so each revision and owner has to come back as it was."""
    unchanged = [each for each, _ in judged("1.34") if each.change.name.endswith("-same")]
    assert unchanged
    with real_cluster(DEFAULT, SILENT) as real:
        for recording in unchanged:
            first, *_, last = real.again(recording, Pace.ERRATIC).runs
            assert (last.rest, last.pods) == (first.rest, first.pods)


def test_a_dead_node_keeps_its_volume_under_the_real_controllers():
    [change] = [each for each in CORNERS if each.name == "corner-volume-on-a-dead-node"]
    with real_cluster(DEFAULT, SILENT) as real:
        recording = real.record(change)
    assert recording.runs[0].rest["Deployment/default/web"].stalled == 1
    assert judge(recording).verdict == "agreed"


def test_a_jobs_pod_that_is_deleted_before_it_has_a_node_comes_to_an_end(monkeypatch):
    """Its finalizer keeps it until it has failed, and no kubelet will say so."""
    monkeypatch.setattr(settle, "PATIENCE", 60)
    waiting = job("web", backoffLimit=0, podReplacementPolicy="Failed")
    waiting["spec"]["template"]["spec"]["nodeSelector"] = {"disk": "none"}
    with real_cluster(DEFAULT, SILENT) as real:
        real.record(corner("unbound", [waiting]))
        api, mirror = real._api, real._mirror
        [pod] = mirror.of("Pod")
        api.request("DELETE", path_of(pod))
        real._settler.settle(ApiKubelet(api, mirror, Pace.STEADY, Random(0)))
        assert not mirror.of("Pod")
