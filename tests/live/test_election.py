"""Leader election between `labctl scheduler serve` processes, on a real API server."""

import json
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from labctl.common.errors import InputError, TargetError
from labctl.common.progress import SILENT
from labctl.kube.config import loader
from labctl.kube.versions.releases import DEFAULT
from labctl.live.election import Election, ElectionSettings
from labctl.live.settings import ServeSettings
from labctl.live.threads import serving
from labctl.targets.base import wait
from labctl.targets.local.cluster import LocalCluster
from labctl.targets.local.target import open_local
from labctl.targets.rest import RealClock, RestApi
from tests.scheduler.build import node, pod

pytestmark = pytest.mark.binaries
SETTINGS = ElectionSettings("kube-system", lease_duration=15, renew_deadline=10, retry_period=0.1)


def until(what, probe):
    return wait(RealClock(), SILENT, what, probe, 300)


@pytest.fixture
def target(request):
    cluster = LocalCluster(DEFAULT)
    request.addfinalizer(cluster.down)
    with closing(open_local(cluster)) as writer:
        writer.set_nodes([node(f"n{number}") for number in range(100)])
    with closing(open_local(cluster, read_only=True)) as reader:
        yield reader


class Served:
    """One `scheduler serve` process."""

    def __init__(self, log, seed=0, **config):
        self._log = Path(log)
        Path(f"{log}.json").write_text(json.dumps(loader.EMPTY | config))
        command = ["labctl", "scheduler", "serve", "--name", "mine", "--on", "local", "--config", f"{log}.json"]
        with self._log.open("w") as out:
            self.process = subprocess.Popen([sys.executable, "-m", *command, f"--seed={seed}"], stdout=out, stderr=out)

    def output(self):
        return self._log.read_text()

    def prints(self, text, times=1):
        until(f"{self._log} to print {text}", lambda: self.output().count(text) >= times or self.process.poll())
        assert self.output().count(text) >= times, self.output()

    def bound(self):
        return self.output().count(" bound  ")


@pytest.fixture
def serve(target):
    started = []

    def start(log, **config):
        started.append(Served(log, **config))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()


def lease(target, name="labctl-mine"):
    return target.api.get("Lease", name, "kube-system")


def test_the_second_process_takes_over_from_a_killed_one_and_no_node_is_overcommitted(target, serve):
    pods = [pod(f"p{number}", "200m", schedulerName="mine") for number in range(2000)]  # exactly 20 fit on a node
    # Two schedulers that both ran would break ties differently, and packing would make them race for the last slots.
    packing = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]
    first = serve("first", seed=1, profiles=[{"pluginConfig": packing}])
    first.prints("Serving")
    second = serve("second", seed=2, profiles=[{"pluginConfig": packing}])
    second.prints(f"Waiting for {lease(target)['spec']['holderIdentity']}")

    with ThreadPoolExecutor(8) as threads:
        created = threads.map(target.api.create, pods[:1500])
        first.prints(" bound  ", times=1000)
        assert second.bound() == 0
        first.process.kill()
        list(created)
        list(threads.map(target.api.create, pods[1500:]))
    second.prints("takes over.")
    pending = "/api/v1/pods?fieldSelector=spec.nodeName%3D&limit=1"
    until("every pod to be bound", lambda: not target.api.request("GET", pending)["items"])
    assert list(Counter(each["spec"]["nodeName"] for each in target.api.list("Pod")).values()) == [20] * 100
    assert second.bound() >= 400


def test_a_clean_exit_hands_over_at_once_and_leaves_no_lease(target, serve):
    # A copy of the cluster's own config names the real scheduler's Lease.
    election = {"resourceName": "kube-scheduler", "leaseDuration": "1h", "renewDeadline": "30m", "retryPeriod": "200ms"}
    real = until("the real scheduler to lead", lambda: lease(target, "kube-scheduler"))["spec"]["holderIdentity"]
    first = serve("first", leaderElection=election)
    first.prints("Serving")
    assert "resourceName is ignored" in first.output()
    second, third = serve("second", leaderElection=election), serve("third", leaderElection=election)
    second.prints("Waiting for")
    third.prints("Waiting for")
    holder = lease(target)["spec"]["holderIdentity"]
    third.process.terminate()
    assert (third.process.wait(60), lease(target)["spec"]["holderIdentity"]) == (0, holder)
    first.process.terminate()
    second.prints("Serving")
    second.process.terminate()
    assert (first.process.wait(60), second.process.wait(60), lease(target)) == (0, 0, None)
    assert lease(target, "kube-scheduler")["spec"]["holderIdentity"] == real


def test_a_leader_that_was_frozen_binds_nothing_until_it_leads_again(target, serve):
    first = serve("first")
    first.prints("Serving")
    second = serve("second")
    first.process.send_signal(signal.SIGSTOP)
    second.prints("Serving")
    second.process.send_signal(signal.SIGSTOP)
    target.api.create(pod("p", schedulerName="mine"))
    first.process.send_signal(signal.SIGCONT)
    first.prints(" bound  ")
    lines = first.output()
    assert (
        lines.index("Stopped scheduling")
        < lines.index("Waiting for")
        < lines.index("now holds")
        < lines.index(" bound  ")
    )


def test_no_write_is_sent_after_the_term_is_over(target):
    target.api.create(pod("p", schedulerName="mine"))
    settings = ServeSettings("mine")
    with closing(Election(target.api, ["mine"], SETTINGS._replace(renew_deadline=300), print)) as election:
        term = election.lead()
        with serving(target, settings.config(DEFAULT, {}), settings, print, term=term) as watches:
            target.api.delete("Lease", "labctl-mine", "kube-system")
            until("the term to end", term.is_over)
            watches.server.step(target.clock.now())
            assert not watches.server.has_written()
            target.clock.sleep(1)
    assert not target.api.get("Pod", "p")["spec"].get("nodeName")


def test_each_name_has_a_lease_and_other_leases_are_left_alone(target):
    class Waits(Exception):
        pass

    def say(line):
        raise Waits(line)

    with closing(Election(target.api, ["b"], SETTINGS, print)) as first:
        first.lead()
        with pytest.raises(Waits, match=first.identity), closing(Election(target.api, "ba", SETTINGS, say)) as second:
            second.lead()
        assert (lease(target, "labctl-a"), lease(target, "labctl-b")["spec"]["holderIdentity"]) == (
            None,
            first.identity,
        )

    metadata = {"name": "labctl-c", "namespace": "kube-system"}
    theirs = target.api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
    with pytest.raises(InputError, match="did not create"), closing(Election(target.api, "c", SETTINGS, say)) as third:
        third.lead()
    assert lease(target, "labctl-c") == theirs

    plane = LocalCluster(DEFAULT).plane
    powerless = RestApi(plane.server, plane.tls(), headers=[("Impersonate-User", "nobody")])
    with closing(powerless), pytest.raises(TargetError, match="Allow get, create, update and delete on leases"):
        Election(powerless, ["d"], SETTINGS, say).lead()
