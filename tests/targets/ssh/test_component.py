"""What the kubelet's traces mean, row by row. The kubeadm lab's tests show that a real kubelet leaves them."""

import pytest

from labctl.common.errors import TargetError
from labctl.kube.component.startup import REVISION
from labctl.targets.base import Component
from labctl.targets.kubeadm import component
from labctl.targets.kubeadm.component import (
    Manifest,
    Observation,
    StaticContainer,
    StaticPodProbe,
    crash_reason,
    plain_log,
)

NEW = Manifest(changed=1000, revision="new")


class Shell:
    def run(self, *args):
        return b"2027-01-02T08:00:00Z stderr F it broke\n"


def container(uid, started, *, alive):
    log = f"/var/log/pods/kube-system_kube-scheduler-cp_{uid}/kube-scheduler/0.log"
    return StaticContainer(started, f"id-{uid}", log, "kube-scheduler" if alive else "")


def mirror(uid, revision, **state):
    annotations = {"kubernetes.io/config.hash": uid} | ({REVISION: revision} if revision else {})
    return {"metadata": {"annotations": annotations}, "status": {"containerStatuses": [{"state": state}]}}


def static_pod(shown):
    def get(name):
        if shown is None:
            raise TargetError("the API is down")
        return shown

    return StaticPodProbe("kube-scheduler", "cp", Shell(), get)


ROWS = {
    "the old one still runs": (1001, container("a", 5, alive=True), mirror("a", None), ("running", None, "id-a")),
    "the old one was stopped": (1002, container("a", 5, alive=False), mirror("a", None), ("starting", "new")),
    "the mirror lags": (1013, container("b", 1012, alive=True), mirror("a", None), ("running", "new", "id-b")),
    "new, with the API down": (1013, container("b", 1012, alive=True), None, ("running", "new", "id-b")),
    "crash, with the API down": (1013, container("b", 1012, alive=False), None, ("crashed", "new", "id-b", "it broke")),
    "there and back again": (1002, container("b", 5, alive=False), mirror("b", "new"), ("starting", "new")),
    "a late crash of the one undone": (
        1002,
        container("c", 1001, alive=False),
        mirror("c", "bad"),
        ("starting", "new"),
    ),
    "old or new, nothing tells": (1001, container("a", 5, alive=True), None, ("starting",)),
    "only a comment changed": (2000, container("b", 5, alive=True), None, ("running", "new", "id-b")),
    "a stray copy won": (2000, container("s", 1012, alive=True), mirror("s", "old"), ("running", "old", "id-s")),
    "no image": (
        1013,
        None,
        mirror("b", "new", waiting={"reason": "ErrImagePull", "message": "not found"}),
        ("crashed", "new", "", "ErrImagePull: not found"),
    ),
}


@pytest.mark.parametrize(("now", "seen", "shown", "expected"), ROWS.values(), ids=ROWS)
def test_state(now, seen, shown, expected):
    assert static_pod(shown).state(Observation(now, NEW, seen)) == Component(*expected)


@pytest.mark.parametrize("now", [1003, 1300], ids=["at once", "in a five-minute back-off"])
def test_a_clean_exit_from_before_the_manifest_came_back_is_no_crash(now):
    stopped = container("b", 5, alive=False)
    found = static_pod(mirror("b", "new")).state(Observation(now, NEW, stopped, stopped.log))
    assert (found.state, found.held_by) == ("starting", stopped.log)


def test_a_crash_since_the_manifest_was_written_is_one():
    crashed = container("b", 1012, alive=False)
    assert static_pod(None).state(Observation(1013, NEW, crashed, crashed.log)).state == "crashed"


def test_no_manifest():
    assert static_pod(None).state(Observation(9, None, container("a", 5, alive=False))) == Component("absent")


def test_a_crash_loop_is_not_taken_for_the_restored_manifest_s():
    pod = static_pod(None)
    assert pod.state(Observation(1013, NEW, container("b", 1012, alive=False))).state == "crashed"
    assert pod.state(Observation(1015, Manifest(1014, None), container("b", 1014.1, alive=False))) == Component(
        "starting"
    )


@pytest.mark.parametrize(
    ("flags", "address"),
    [
        ("", "127.0.0.1:10259"),
        ("--bind-address=0.0.0.0 --secure-port 99", "127.0.0.1:99"),
        ("--bind-address=127.0.0.2 --bind_address=::1", "[::1]:10259"),
    ],
)
def test_address(flags, address):
    assert StaticContainer(0, "", "", f"kube-scheduler {flags}").address(10259) == address


def test_log_formats():
    assert (
        plain_log("ail of a cut line\nT stderr P one, \nT stderr F two\nT stdout F \nT stderr F unfini")
        == "one, two\n\n"
    )
    assert plain_log('{"log":"one\\n","stream":"stderr"}\n{"log":"tw') == "one\n"


def test_crash_reason():
    assert crash_reason("I0102 starting\npanic: nil map\n\ngoroutine 1\n\tmain.go:3\n") == "panic: nil map"
    assert crash_reason("I0102 starting\nE0102 lost the lease\n\n") == "E0102 lost the lease"


def test_a_manifest_s_time_has_its_fraction_of_a_second(laptop, tmp_path, monkeypatch):
    monkeypatch.setattr(component, "MANIFESTS", str(tmp_path))
    (manifest := tmp_path / "a b.yaml").write_text(
        "{kind: Pod, metadata: {name: kube-scheduler, namespace: kube-system}}"
    )
    laptop.serve("cp")
    seen = StaticPodProbe("kube-scheduler", "cp", laptop.host("cp").shell, None).look()
    assert seen.manifest.changed == pytest.approx(manifest.stat().st_ctime, abs=1e-5)
