import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from labctl.analysis.inputs.snapshot import objects_of
from labctl.common.progress import SILENT
from labctl.conform import generate
from labctl.conform.judge import RealOutcome, judge
from labctl.conform.real import real_scheduler
from labctl.kube.objects.kinds import key
from labctl.kube.versions.releases import DEFAULT
from tests.conform import corners
from tests.programs import AT_HAND, OWN

pytestmark = pytest.mark.binaries


@pytest.mark.parametrize("release", ["1.25", "1.34"])
def test_the_model_agrees_with_the_real_scheduler(labctl, tmp_path, release):
    """Eight cases are one of each shape."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    arguments = ("--kube-version", release, "--cases", 8, "--seed", 1, "--record", "r.jsonl.gz", "-o", "json")
    result = json.loads(labctl("conform", *arguments, env={"TMPDIR": str(scratch)}).stdout)

    assert (result["decisions"], result["disagreements"]) == (160, [])
    assert all(result["outcomes"][outcome] for outcome in ("scored", "onlyNode", "refused", "preempting"))
    assert json.loads(labctl("conform", "--replay", "r.jsonl.gz", "-o", "json").stdout) == result
    assert not list(scratch.iterdir())
    assert not (tmp_path / "state").exists()


def test_a_snapshot_gives_the_same_answers_as_the_objects_that_were_written():
    """Stored objects have been through defaults and admission, and a snapshot then cuts them down."""
    with real_scheduler(DEFAULT, SILENT) as real:
        for number in (0, 1, 2, 6):
            case = generate.case(DEFAULT, 2, number)
            # A pending pod is gone by the time of the snapshot, and its ephemeral claims would name a stale UID.
            case = replace(case, pods=[pod for pod in case.pods if "volumeClaimTemplate" not in str(pod)])
            recording = real.ask(case)
            stored = objects_of(SimpleNamespace(api=real.stage.api, release=DEFAULT))
            verdicts = judge(replace(recording, case=replace(case, objects=stored)))
            assert [(key(verdict.pod), verdict.difference) for verdict in verdicts if verdict.difference] == []


@pytest.mark.parametrize("release", AT_HAND.values(), ids=AT_HAND)
def test_corners_that_random_cases_seldom_reach(release):
    with real_scheduler(release, SILENT, OWN.get(release)) as real:
        verdicts = judge(real.ask(corners.case(release)))
    assert [(key(verdict.pod), verdict.difference) for verdict in verdicts if verdict.difference] == []
    assert RealOutcome.NOT_MODELLED not in {verdict.outcome for verdict in verdicts}


@pytest.mark.parametrize("release", [DEFAULT, *OWN], ids=lambda release: release.name)
def test_like_pods_in_a_row(release):
    with real_scheduler(release, SILENT, OWN.get(release)) as real:
        assert not any(verdict.difference for verdict in judge(real.ask(corners.batch(release))))
