"""A kubelet that backs off from the original pod. The kubeadm lab's tests show that a real one behaves so."""

from contextlib import nullcontext
from itertools import count

import pytest

from labctl.common.errors import TargetError
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.surgery import status
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.session import begin
from labctl.targets.base import MANIFESTS, Component
from tests.surgery import world as w
from tests.surgery.world import MANIFEST

LOG = "/var/log/pods/stopped/0.log"


def backing_off(sim, misses=0):
    """Once the original manifest is back, its pod is held until the kubelet sees another replace it."""
    (host,) = sim.hosts
    original, returns, replaced = host.read(MANIFEST), [], count()

    def around(call, perform):
        if w.is_write_of(call, MANIFEST):
            if call.args[1] == original and not returns:
                returns.append(host.create(LOG, b""))
            elif call.args[1] != original and returns and next(replaced) >= misses:
                host.remove(LOG)
        if call.operation == "component" and host.stat(LOG):
            return Component("starting", held_by=LOG)
        return perform()

    return w.intercepted(sim, around)


@pytest.mark.parametrize("misses", [0, 1, 2])
def test_a_rollback_ends_the_back_off_and_leaves_the_original_bytes(sim, misses):
    before, started = w.files(sim), sim.clock.now()
    with pytest.raises(TargetError, match="was rolled back"):
        w.apply(backing_off(w.crashing(sim), misses), w.knob(50))
    assert sim.clock.now() - started < 45
    assert w.files(sim) == before


def test_a_restore_ends_it_too(sim):
    before, target = w.files(sim), backing_off(sim)
    w.apply(target, w.knob(50))
    w.restore(target)
    assert w.files(sim) == before


def test_a_kill_under_the_interim_manifest_leaves_a_scheduler_and_no_drift(sim):
    before, target = w.files(sim), backing_off(sim)
    w.apply(target, w.knob(50))
    with w.killed(target, lambda call: w.is_write_of(call, MANIFEST) and b"interim" in call.args[1]) as doomed:
        w.restore(doomed)
    assert w.schedules_pods(sim)
    assert status.read(sim).drift == []
    w.restore(sim)
    assert w.files(sim) == before


@pytest.mark.parametrize("ended", [["interim"] * 5, ["first", "first", "second"]], ids=["a stop", "a crash loop"])
def test_an_interim_process_that_is_stopped_is_no_crash(sim, ended):
    target, shown = backing_off(sim), iter(ended)
    w.apply(target, w.knob(50))

    def around(call, perform):
        found = perform()
        back = call.operation == "component" and found.state == "running" and found.revision is None
        return Component("crashed", None, process) if back and (process := next(shown, None)) else found

    with pytest.raises(TargetError, match="crashed") if "second" in ended else nullcontext():
        w.restore(w.intercepted(target, around))
    assert w.running_knob(sim) == [50 if "second" in ended else 0]


def held_after(sim, component, trigger):
    """After the call that `trigger` picks, the component stays down until the kubelet sees its pod replaced."""
    (host,) = sim.hosts
    path, triggered = f"{MANIFESTS}/{component}.yaml", []
    if not host.stat(path):
        host.create(path, host.read(MANIFEST).replace(b"kube-scheduler", component.encode()))

    def around(call, perform):
        if trigger(call) and not triggered:
            triggered.append(host.create(LOG, b""))
        if w.is_write_of(call, path) and b"interim" in call.args[1]:
            host.remove(LOG)
        if call.operation == "component" and call.args == (component,):
            if host.stat(LOG):
                return Component("starting", held_by=LOG)
            if component != SCHEDULER:
                return Component("running", process="1")
        return None if call.operation == "configz" and component == SCHEDULER and host.stat(LOG) else perform()

    return w.intercepted(sim, around)


def test_the_back_off_after_a_kill_is_ended(sim, host):
    before, target = w.files(sim), held_after(sim, SCHEDULER, lambda call: call.operation == "kill")
    with begin(target) as session:
        process = host.component(SCHEDULER).process
        target.hosts[0].kill(SCHEDULER)
        session.await_restart(host, process)
    assert not host.stat(LOG)
    assert w.files(sim) == before


@pytest.mark.parametrize("component", [SCHEDULER, "kube-controller-manager"])
@pytest.mark.parametrize("labctl_is_killed", [False, True])
def test_the_back_off_of_a_component_that_lost_the_api_is_ended(sim, host, component, labctl_is_killed):
    target = held_after(sim, component, lambda call: w.is_write_of(call, w.API_MANIFEST))
    before = w.files(sim)

    def is_interim(call):
        return w.is_write_of(call, f"{MANIFESTS}/{component}.yaml") and b"interim" in call.args[1]

    with w.killed(target, is_interim) if labctl_is_killed else nullcontext(target) as used, begin(used) as session:
        session.apiserver({"profiling": "false"})
    assert not host.stat(LOG)
    w.restore(target)
    assert w.files(sim) == before


@pytest.mark.parametrize("component", [SCHEDULER, "kube-controller-manager"])
def test_a_learners_edit_of_the_api_server_leaves_no_component_in_back_off(sim, host, component):
    target = held_after(sim, component, lambda call: w.is_write_of(call, w.API_MANIFEST))
    with begin(target) as session:
        for handover in session.hand_over(APISERVER, SettingsChange(flags={"profiling": "false"}), None):
            target.hosts[0].replace(w.API_MANIFEST, handover.plan.edits[-1].after)
            handover.adopt()
            assert host.stat(LOG)
    assert not host.stat(LOG)


def test_putting_a_learners_edit_back_ends_the_back_off(sim, host):
    with begin(backing_off(sim)) as session:
        for handover in session.hand_over(SCHEDULER, w.knob(50), None):
            host.replace(MANIFEST, handover.plan.edits[-1].after)
            handover.put_back()
    assert not host.stat(LOG)


def test_the_controller_manager_is_started_before_the_schedulers_lease_is_waited_for(sim, host):
    def around(call, perform):
        assert not (call.args[:1] == ("Lease",) and host.stat(LOG))
        return perform()

    target = held_after(sim, "kube-controller-manager", lambda call: w.is_write_of(call, w.API_MANIFEST))
    with begin(w.intercepted(target, around)) as session:
        session.apiserver({"profiling": "false"})


def test_a_change_that_stops_the_controllers_is_rolled_back(sim, host):
    metadata = {"name": "kube-controller-manager", "namespace": "kube-system"}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
    sim.api.create(lease | {"spec": {"holderIdentity": "cp_1", "renewTime": "2026-01-01T00:00:00.000000Z"}})
    with begin(sim) as session:  # Controllers that were not running before do not block a change.
        session.apiserver({"profiling": "true"})
    original, renewals = host.read(w.API_MANIFEST), count()

    def around(call, perform):
        if call.args[:2] == ("Lease", "kube-controller-manager") and host.read(w.API_MANIFEST) == original:
            return lease | {"spec": {"holderIdentity": "cp_1", "renewTime": str(next(renewals))}}
        return perform()

    target = w.intercepted(held_after(sim, "kube-controller-manager", lambda call: False), around)
    with pytest.raises(TargetError, match="kube-controller-manager to renew its Lease"), begin(target) as session:
        session.apiserver({"profiling": "false"})
    assert host.read(w.API_MANIFEST) == original
