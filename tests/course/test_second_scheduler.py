"""`lab.serve`: a second scheduler is journalled, spares the user's pods, and ends with its Lease or with the run."""

import pytest
from msgspec.structs import replace

from labctl.common.errors import NotModelled
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.lab import pod, profile
from tests.course.world import CATALOG, as_real, cluster
from tests.scheduler import build


def run(do, target):
    return steps.run(replace(CATALOG.get("011"), do=do, observe=lambda lab: None), target, RunSettings())


def leases(target):
    return [lease["metadata"]["name"] for lease in target.api.list("Lease", "sched-lab")]


def test_it_leaves_alone_a_pod_of_the_users_that_names_it_and_ends_with_its_lease():
    target = as_real(cluster())
    target.api.create(build.pod("mine", schedulerName="green"))

    def do(lab):
        second = lab.serve("energy", profile("green"))
        second.until(lab.create(pod("first", schedulerName="green")), "bound")
        assert leases(target) == ["scheduler-green"]
        lab.clear()
        lab.create(pod("late", schedulerName="green"))
        lab.pause(5, "nothing")
        assert second.bound == ["first"]

    run(do, target)
    assert not target.api.get("Pod", "mine")["spec"].get("nodeName")


def test_a_run_that_is_interrupted_leaves_no_lease():
    def do(lab):
        lab.serve("energy", profile("green"))
        raise KeyboardInterrupt

    target = cluster()
    with pytest.raises(KeyboardInterrupt):
        run(do, target)
    assert leases(target) == []


def test_a_teardown_removes_the_lease_of_a_run_that_was_killed():
    def do(lab):
        lab.serve("energy", profile("green"))
        lab.background.pop_all()  # as if nothing more had run

    target = cluster()
    run(do, target)
    assert leases(target) == ["scheduler-green"]
    steps.teardown(target)
    assert leases(target) == []


def test_it_does_not_take_the_name_of_another_scheduler():
    record = run(lambda lab: lab.serve("energy", profile("default-scheduler")), cluster())
    assert record.skipped == "another scheduler has the profile default-scheduler"


@pytest.mark.parametrize(
    ("renewed", "skipped"), [("2999-01-01T00:00:00.000000Z", True), ("2020-01-01T00:00:00.000000Z", False)]
)
def test_it_does_not_share_a_name_with_a_running_serve_command(renewed, skipped):
    target = cluster()
    metadata = {"name": "labctl-green", "namespace": "kube-system"}
    spec = {"holderIdentity": "laptop_1", "renewTime": renewed, "leaseDurationSeconds": 15}
    target.api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
    started = []
    run(lambda lab: started.append(lab.serve("energy", profile("green"))), target)
    assert bool(started) != skipped


def test_waiting_for_a_pod_that_is_not_modelled_names_the_cause():
    def do(lab):
        second = lab.serve("energy", profile("green"))
        odd = lab.create(pod("odd", schedulerName="green", tolerations=[{"key": "k", "operator": "Gt", "value": "1"}]))
        with pytest.raises(NotModelled, match="toleration operator"):
            second.until(odd, "bound")
        checked.append(True)

    checked = []
    run(do, cluster())
    assert checked
