import subprocess
import sys
import tempfile
import threading

import pytest

from labctl.common.progress import SILENT
from labctl.surgery import status
from labctl.surgery.journal.lock import EXPIRY, Lock, LockClaim, LockError
from labctl.surgery.session import begin
from labctl.targets.intercept import intercepted
from tests.surgery import world as w
from tests.surgery.world import HOME


@pytest.fixture
def change_laptop(tmp_path, monkeypatch):
    """Another machine sees none of this one's witnesses."""
    return lambda: monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))


def test_a_live_holder_here_blocks_others_however_long_it_idles(sim):
    with begin(sim) as first:
        sim.clock.sleep(10 * EXPIRY)
        with pytest.raises(LockError, match="Another labctl is changing this cluster: process"):
            w.recover(sim)
        assert not status.read(sim).lock.dead
        first.scheduler(w.knob(1))
    assert (w.recover(sim), status.read(sim).lock) == ("", None)


def test_a_dead_holder_here_is_taken_over_at_once(ha):
    with w.killed(ha, lambda call: call.operation == "read") as target:
        w.recover(target)
    started = ha.clock.now()
    assert "took over the lock" in w.recover(ha)
    assert ha.clock.now() == started
    assert not any(host.stat(HOME) for host in ha.hosts)


def test_the_kernel_frees_the_witness_of_a_killed_process(tmp_path):
    script = (
        "from labctl.surgery.journal.lock import Lock; from labctl.targets.sim import SimTarget\n"
        "lock = Lock(SimTarget().clock, None); print(lock._name, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], env={"TMPDIR": str(tmp_path)}, **pipes) as holder:
        claim = LockClaim(holder.stdout.readline().strip(), "it", renewed=0)
        assert claim.seconds_left(now=10 * EXPIRY) > 0
        holder.kill()
    assert claim.seconds_left(now=0) == 0


def test_a_silent_holder_elsewhere_blocks_for_a_bounded_time_and_then_stops(sim, change_laptop):
    with begin(sim) as first:
        change_laptop()
        with pytest.raises(LockError, match=r"frees itself in 1[78]"):
            w.recover(sim)
        sim.clock.sleep(EXPIRY)
        w.apply(sim, w.knob(2))
        for change in (lambda: first.scheduler(w.knob(1)), lambda: first.create(w.pod("late"))):
            with pytest.raises(LockError, match="lost its lock"):
                change()
    assert w.running_knob(sim) == [2]


def test_a_working_holder_elsewhere_keeps_its_lock(sim, change_laptop):
    with begin(sim) as first:
        change_laptop()
        for value in range(1, 4):
            sim.clock.sleep(EXPIRY / 2)
            first.scheduler(w.knob(value))
        with pytest.raises(LockError):
            w.recover(sim)


def test_a_claim_from_a_clock_far_ahead_expires_too():
    assert LockClaim("elsewhere", "it", renewed=1e6).seconds_left(now=0) == 0


def test_a_holder_that_loses_the_lock_in_a_rollout_writes_nothing_more(ha, change_laptop):
    def take_over():
        change_laptop()
        ha.clock.sleep(EXPIRY)
        w.apply(ha, w.knob(2))

    with pytest.raises(LockError):
        w.apply(w.meddling(ha, lambda call: call.place == "cp2" and call.operation == "configz", take_over), w.knob(1))
    assert (w.running_knob(ha), status.read(ha).outstanding) == ([2, 2, 2], [])


def test_a_refused_process_leaves_no_claim(ha):
    other = Lock(ha.clock, SILENT)
    other.take(ha.hosts[2:])
    with pytest.raises(LockError, match="on cp3"):
        w.recover(ha)
    assert [len(host.list(HOME)) for host in ha.hosts] == [0, 0, 1]
    other.release()


def test_of_two_that_arrive_together_exactly_one_gets_it(sim):
    both_claimed, one_refused, outcomes = threading.Barrier(2), threading.Event(), []
    sim.clock.sleep = lambda seconds: one_refused.wait(10)

    def around(call, perform):
        with one_call_at_a_time:
            result = perform()
        if call.operation == "create":
            both_claimed.wait(10)
        return result

    def contend():
        try:
            with begin(intercepted(sim, around)):
                outcomes.append("held")
        except LockError:
            outcomes.append("refused")
            one_refused.set()

    one_call_at_a_time = threading.Lock()
    threads = [threading.Thread(target=contend) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcomes) == ["held", "refused"]


def test_the_lock_follows_the_hosts_of_a_new_topology(sim):
    with begin(sim) as session:
        sim.set_nodes(w.topology.load("ha", []).nodes())
        session.scheduler(w.knob(1))
        assert all(any(name.startswith("lock-") for name in host.list(HOME)) for host in sim.hosts)
    assert (w.running_knob(sim), status.read(sim).lock) == ([1, 1, 1], None)
