"""A command says which changes it leaves behind, and whether the scheduler is down."""

import pytest

from labctl.common.errors import TargetError
from labctl.course.runner import steps
from labctl.surgery import topology_labels
from labctl.surgery.session import begin
from tests.course.world import as_real, cluster, record_of
from tests.surgery import world as w

ZONE = "topology.kubernetes.io/zone"


def change_everything_until(target, error, notes):
    """Make one change of each kind, and then raise `error` from one call. A lost connection fails all later calls."""
    doomed = w.failing(target, lambda call: call.args[:2] == ("Pod", "fatal"), error)
    with begin(doomed, notes) as session:
        session.start("001")
        session.scheduler(w.knob(50))
        taint = {"key": "lesson", "value": "1", "effect": "NoSchedule"}
        labels = {"disk": "ssd", "kubernetes.io/os": "none"}
        session.change_node("cp", labels=labels, add_taints=[taint], unschedulable=True)
        for name in ("kept", "deleted"):
            session.create(w.pod(name))
        session.delete("Pod", "deleted")
        doomed.api.get("Pod", "fatal")


@pytest.mark.parametrize("error", [TargetError, w.ConnectionLost, KeyboardInterrupt, ZeroDivisionError])
def test_an_abnormal_exit_lists_each_change_with_the_command_that_removes_it(sim, error):
    with pytest.raises(error) as raised:
        change_everything_until(sim, error, notes := w.Notes())
    said = f"{raised.value}\n{notes.text}"
    for expected in (
        "`labctl teardown --on sim` removes them",
        "kubectl taint node cp lesson:NoSchedule-\n",
        "kubectl label node cp disk-\n",
        "kubectl label --overwrite node cp kubernetes.io/os=linux\n",
        "kubectl uncordon cp\n",
        "kubectl delete --ignore-not-found -n sched-lab pod kept\n",
        w.KNOB,
        "`labctl teardown --on sim --restore` removes them",
        f"the edited file cp:{w.MANIFEST}",
        f"the new file cp:{w.CONFIG}",
        "the namespace sched-lab",
    ):
        assert said.count(expected) == 1, said
    assert ("could not check whether the scheduler is running" in said) == (error is w.ConnectionLost)


def test_a_change_that_was_rolled_back_is_not_listed(sim):
    with pytest.raises(TargetError, match="rolled back") as raised:
        w.apply(w.crashing(sim), w.knob(50))
    assert "remain" not in str(raised.value)


def test_repeating_an_exercise_never_reuses_a_scheduler_manifest():
    manifests = []

    def around(call, perform):
        manifests.extend(call.args[1:2] if w.is_write_of(call, w.MANIFEST) else ())
        return perform()

    target = w.intercepted(as_real(cluster()), around)
    for _ in range(3):
        record_of("020", target)
    assert len(set(manifests)) == len(manifests) == 5


@pytest.mark.parametrize("zone", [None, "rack-a"])
def test_004_refuses_pods_with_their_own_zone_for_exactly_as_long_as_it_could_overwrite_the_label(zone):
    real, exposed = as_real(cluster()), []
    real.api.patch("Node", "w1", None, {"metadata": {"labels": {ZONE: zone}}})

    def protected():
        return all(real.api.list(kind) for kind in topology_labels.POLICY_KINDS)

    def around(call, perform):
        result = perform()
        gate = b"PodTopologyLabelsAdmission" in real.hosts[0].read(w.API_MANIFEST)
        if gate and topology_labels.on_some_node(real.api, [ZONE]):
            exposed.append(not protected())
        return result

    assert not record_of("004", w.intercepted(real, around)).skipped
    assert exposed
    assert not any(exposed)
    assert not any(real.api.list(kind) for kind in topology_labels.POLICY_KINDS)
    steps.teardown(real)
