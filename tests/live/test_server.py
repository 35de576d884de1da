"""The live scheduler's decisions and writes, on sim's API."""

import gc
import sys

import pytest

from labctl.common.errors import ApiError, TargetError
from labctl.kube.versions.releases import DEFAULT
from labctl.live.polling import Polling
from labctl.live.settings import ServeSettings
from labctl.live.writes import PodRef, Writes
from labctl.plugin import Wait
from labctl.targets.intercept import intercepted
from labctl.targets.sim import SimTarget
from tests.scheduler.build import make, node, pod


class Served:
    """`before` can have a function for an operation of the API, which runs once, just before the next such call."""

    def __init__(self, *classes, nodes=("a",), accepts=lambda pod: True):
        target = SimTarget(DEFAULT)
        target.set_nodes([node(name) for name in nodes])
        self.api, self.reports, self.before = target.api, [], {}
        self.clock = Polling(
            intercepted(target, self._around), config(*classes), self.reports.append, accepts, 0, lambda: True
        )

    def _around(self, call, perform):
        self.before.pop(call.operation, lambda: None)()
        return perform()

    def add(self, name, cpu=1, *, wait=0.1, **spec):
        self.api.create(pod(name, cpu, **{"schedulerName": "mine", **spec}))
        self.clock.sleep(wait)

    def pod(self, name):
        return self.api.get("Pod", name)

    def node_of(self, name):
        return self.pod(name)["spec"].get("nodeName")

    def condition(self, name):
        (found,) = [each for each in self.pod(name)["status"]["conditions"] if each["type"] == "PodScheduled"]
        return found.get("reason"), found.get("message")

    def events(self, name):
        about = [each for each in self.api.list("Event") if each["involvedObject"]["name"] == name]
        return [(each["reason"], each.get("series", {}).get("count", 1)) for each in about]

    def outcomes(self, name):
        return [report.outcome for report in self.reports if report.pod == f"default/{name}"]


def config(*classes):
    return ServeSettings("mine").config(DEFAULT, {cls.__name__: cls for cls in classes})


def test_it_takes_only_its_own_pods_and_counts_everyones():
    served = Served(accepts=lambda pod: pod["metadata"]["name"] != "spared")
    served.add("theirs", 2, schedulerName="default-scheduler")
    served.add("nobodys", schedulerName="other")
    served.add("spared")
    served.add("fits", 2)
    served.add("over")
    assert [served.node_of(name) for name in ("nobodys", "spared", "fits", "over")] == [None, None, "a", None]
    assert served.events("fits") == [("Scheduled", 1)]
    assert served.events("nobodys") == served.events("spared") == []
    reason, message = served.condition("over")
    assert (reason, message[:46]) == ("Unschedulable", "0/1 nodes are available: 1 Insufficient cpu. n")
    served.api.delete("Pod", "theirs")
    served.clock.sleep(40)
    assert served.node_of("over") == "a"


def test_it_evicts_its_own_pods_and_no_others():
    served = Served(nodes="ab")
    served.api.create(make("PriorityClass", "high", value=100))
    served.api.create(make("PriorityClass", "middle", value=50))
    served.add("theirs", 4, schedulerName="default-scheduler", nodeName="a")
    served.add("ours", 4, priorityClassName="middle")
    served.add("first", 4, priorityClassName="high", wait=40)
    assert (served.node_of("first"), served.pod("ours")) == ("b", None)
    assert ("Preempted", 1) in served.events("ours")
    served.add("second", 4, priorityClassName="high", wait=40)
    assert (served.node_of("second"), served.node_of("theirs")) == (None, "a")
    assert "2 No preemption victims found" in served.condition("second")[1]


def test_a_refused_binding_is_unreserved_and_tried_again():
    calls = []

    class Ledger:
        def reserve(self, pod, node):
            calls.append("reserve")

        def unreserve(self, pod, node):
            calls.append("unreserve")

    def refuse():
        raise ApiError(409, "not now")

    served = Served(Ledger)
    served.before["bind"] = refuse
    served.add("p", 4, wait=0.5)
    assert served.condition("p") == ("SchedulerError", 'running Bind plugin "DefaultBinder": not now')
    served.clock.sleep(1)
    assert (served.node_of("p"), calls) == ("a", ["reserve", "unreserve", "reserve"])


def test_a_pod_that_someone_else_bound_first_is_counted_where_it_is():
    served = Served(nodes="ab")
    served.before["bind"] = lambda: served.api.bind("p", "default", {"kind": "Node", "name": "b"})
    served.add("p", 4, nodeSelector={"kubernetes.io/hostname": "a"})
    served.add("q", 4)
    assert (served.outcomes("p"), served.events("p"), served.node_of("q")) == (["warning"], [], "a")


@pytest.mark.parametrize(("answer_lost", "told"), [(True, None), (False, "someone else bound it to a")])
def test_a_conflict_on_the_same_node_is_ours_only_after_a_lost_answer(answer_lost, told):
    def lose_the_answer(call, perform):
        perform()
        raise TargetError("no answer")

    target = SimTarget(DEFAULT)
    target.set_nodes([node("a")])
    ours = PodRef.of(target.api.create(pod("p", schedulerName="mine")))
    writes = Writes(intercepted(target, lambda call, perform: around(call, perform)).api)
    if answer_lost:
        around = lose_the_answer
        with pytest.raises(TargetError):
            writes.bind(ours, "a")
    else:
        target.api.bind("p", "default", {"kind": "Node", "name": "a"})
    around = lambda call, perform: perform()  # noqa: E731
    assert writes.bind(ours, "a") == told


def test_a_decision_does_not_bind_a_new_pod_of_the_same_name():
    def replace():
        served.api.delete("Pod", "p")
        served.api.create(pod("p", 9, schedulerName="mine"))

    served = Served()
    served.before["bind"] = replace
    served.add("p")
    assert (served.node_of("p"), served.condition("p")[0]) == (None, "Unschedulable")


class Brittle:
    def filter_node(self, pod, node):
        return pod.annotations["fine"] == "yes"


def test_an_exception_fails_one_pod_until_the_plugins_are_reloaded():
    served = Served(Brittle)
    served.add("bad", wait=4)
    served.add("good", metadata={"annotations": {"fine": "yes"}})
    reason, message = served.condition("bad")
    assert (reason, served.node_of("good")) == ("SchedulerError", "a")
    assert "test_server.py:" in message and message.endswith("KeyError: 'fine'")
    assert served.events("bad") == [("FailedScheduling", 3)]  # after 0, 1 and 3 s
    served.clock.server.reconfigure(config())
    served.clock.sleep(0.1)
    assert served.node_of("bad") == "a"


@pytest.mark.parametrize("kind", ["Pod", "Node"])
def test_an_annotation_wakes_a_refused_pod(kind):
    class Either:
        def filter_node(self, pod, node):
            return "go" in pod.annotations | node.annotations

    served = Served(Either)
    served.add("p", wait=15)
    assert served.outcomes("p") == ["unschedulable"]
    served.api.patch(kind, "p" if kind == "Pod" else "a", None, {"metadata": {"annotations": {"go": ""}}})
    served.clock.sleep(0.1)
    assert served.node_of("p") == "a"


def test_a_wait_at_permit_ends_in_upstreams_words():
    class Waits:
        def permit(self, pod, node):
            return Wait(90)

    served = Served(Waits)
    served.add("p", wait=89)
    assert served.outcomes("p") == ["waiting"]
    served.clock.sleep(2)
    message = "0/1 nodes are available: 1 rejected due to timeout after waiting 1m30s at plugin Waits."
    assert served.condition("p") == ("Unschedulable", message)


def test_pods_that_are_rejected_late_do_not_wake_each_other_without_pause():
    class Never:
        def reserve(self, pod, node):
            return "not today"

    served = Served(Never)
    served.add("p", wait=0)
    served.add("q", wait=30)
    assert served.condition("p") == ("Unschedulable", "0/1 nodes are available: 1 not today.")
    assert len(served.reports) < 20


def test_a_running_pod_that_cannot_be_read_fills_its_node():
    served = Served(nodes="ab")
    odd = pod("odd", "lots", nodeName="a", metadata={"namespace": "default", "uid": "1", "resourceVersion": "1"})
    served.clock.server.mirror.update(odd)
    (report,) = served.reports
    assert report.text.startswith("assumed to fill the node a: ")
    assert served.clock.server.mirror.cluster.pods["default/odd"].template.requests["cpu"] > 4000


def test_a_volume_that_cannot_be_read_is_named_and_passed_over():
    served = Served()
    odd = make("PersistentVolume", "odd", {"uid": "1", "resourceVersion": "1"}, spec={"accessModes": ["Someday"]})
    served.clock.server.mirror.update(odd)
    assert [report.text[:8] for report in served.reports] == ["ignored:"]
    assert not served.clock.server.mirror.cluster.objects["PersistentVolume"]


def test_nothing_is_kept_of_pods_that_are_long_gone(monkeypatch):
    monkeypatch.setattr("labctl.live.server.TRIM_AFTER", 2)
    served = Served()
    served.add("stays", 2)
    served.add("fitted", "123m")
    served.add("never-fitted", 99)
    pods = served.clock.server.mirror.cluster.pods
    specs = [pods[f"default/{name}"].template.spec for name in ("fitted", "never-fitted")]
    for name in ("fitted", "never-fitted"):
        served.api.delete("Pod", name)
    for number in range(4):
        served.add("passing", f"{number + 1}00m")
        served.api.delete("Pod", "passing")
    served.add("fits", 2)
    served.add("over", 1)
    assert [served.node_of(name) for name in ("fits", "over")] == ["a", None]
    gc.collect()
    unused = [object()]
    assert list(map(sys.getrefcount, specs)) == 2 * list(map(sys.getrefcount, unused))


def test_a_reason_that_is_no_unicode_does_not_end_the_scheduler():
    class Odd:
        def filter_node(self, pod, node):
            if pod.name == "raises":
                raise ValueError("caf\udce9")
            return "caf\udce9"

    served = Served(Odd)
    for name in ("raises", "refused"):
        served.add(name)
        assert "caf?" in served.condition(name)[1]


def test_a_fault_before_the_queue_holds_back_only_its_pod():
    class Gate:
        def pre_enqueue(self, pod):
            return None if pod.requests["cpu"] == 1000 else 1 / 0

    served = Served(Gate)
    served.add("held", 2)
    served.add("passes")
    assert (served.outcomes("held"), served.outcomes("passes")) == (["held"], ["bound"])


def test_objects_that_come_change_and_go_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr("labctl.live.server.TRIM_AFTER", 10)
    served = Served()
    cluster = served.clock.server.mirror.cluster
    served.api.create(make("Service", "stays", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}))
    served.add("first")
    for number in range(60):
        served.api.create(make("Service", f"s{number}", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}))
        served.api.patch("Service", "stays", "default", {"metadata": {"labels": {"round": str(number)}}})
        served.clock.sleep(0.3)
        served.api.delete("Service", f"s{number}", "default")
    served.add("last", wait=1)
    assert cluster.version("Service") > 150
    assert 0 < len(cluster.changed_since("Service", 0)) <= 12
    assert served.node_of("last") == "a"
