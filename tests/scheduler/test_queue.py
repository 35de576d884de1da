"""Tests of the scheduler's timing: back-off, the periodic flush, a victim's grace period, and the binding cycle."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from labctl.kube import config
from labctl.plugin import Wait, error, unschedulable
from labctl.scheduler.effects import Attempt, Evict
from tests.scheduler.build import Model, cluster, controller, node, outcome, pod, scheduler


def times(model, name="p"):
    """Return the times of the pod's attempts, relative to the first effect."""
    found = zip(model.effects, model.times, strict=True)
    return [at - model.times[0] for each, at in found if isinstance(each, Attempt) and each.pod == f"default/{name}"]


def stirred(model, seconds):
    """Run for this long, with a pod deletion every half second that requeues unschedulable pods."""
    for _ in range(2 * seconds):
        model.update(pod("passing", "1m", nodeName="n"))
        model.remove(pod("passing"))
        model.run(0.5)


def test_back_off_doubles_up_to_its_ceiling():
    model = scheduler([node("n", 1), pod("full", nodeName="n"), pod("p")], "1.32", podMaxBackoffSeconds=5)
    stirred(model, 18)
    assert [later - earlier for earlier, later in pairwise(times(model))] == [1, 2, 4, 5, 5]


def test_from_1_33_an_idle_scheduler_does_not_wait():
    model = scheduler([node("n", 1), pod("full", nodeName="n"), pod("p")], "1.33")
    stirred(model, 2)
    assert times(model) == [0, 0.5, 1, 1.5]


def test_a_pod_that_nothing_wakes_is_tried_every_five_minutes():
    model = scheduler([node("n", 1), pod("p", 2)])
    model.run(700)
    assert times(model) == [0, 300, 600]


def test_a_run_to_rest_waits_for_the_flush_only_if_something_has_changed():
    model = scheduler([node("n", taints=[{"key": "k", "effect": "NoSchedule"}]), pod("other", nodeName="n"), pod("p")])
    assert len(model.run()) == 1
    assert model.run() == []
    model.remove(pod("other"))
    model.run()
    assert times(model) == [0, 300]


def test_a_preemptor_waits_out_the_grace_period_and_keeps_lower_pods_from_its_node():
    victim = pod("victim", 2, nodeName="n", terminationGracePeriodSeconds=40)
    model = scheduler([node("n", 3), victim, pod("p", 3, priority=9)])
    assert model.run(1)[0].nominated == "n"
    model.update(pod("small", 1, priority=5))
    assert outcome(model.run(1)) == [("small", None)]
    model.run()
    assert (model.cluster.pods["default/p"].node, round(times(model)[-1], 1)) == ("n", 40)
    assert [each.pod for each in model.effects if isinstance(each, Evict)] == ["default/victim"]


def test_a_higher_pod_takes_the_node_and_the_nomination():
    model = scheduler([node("n", 1), pod("victim", nodeName="n"), pod("p", priority=5)])
    model.run(1)
    model.update(pod("higher", priority=9))
    model.run()
    assert {name: (each.node, each.nominated) for name, each in model.cluster.pods.items()} == {
        "default/p": ("", ""),
        "default/higher": ("n", ""),
    }


def with_plugin(cls, *objects):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": cls.__name__}]}}}
    return scheduler([node("n", 2), *objects], plugins={cls.__name__: cls}, profiles=[profile])


@pytest.mark.parametrize("point", ["reserve", "permit", "pre_bind"])
def test_a_late_error_unreserves_frees_the_node_and_backs_off(point):
    unreserved = []
    methods = {
        point: lambda self, pod, node: error("no") if pod.name == "p" else None,
        "unreserve": lambda self, pod, node: unreserved.append(pod.name),
    }
    model = with_plugin(type("Late", (), methods), pod("p", 2), pod("q", "1m"))
    first, second = model.run(0)
    assert (first.error, first.node, second.node, unreserved) == (True, None, "n", ["p"])
    model.remove(pod("q"))
    model.run(8)
    assert times(model) == [0, 1, 3, 7]


def test_an_error_that_repeats_lets_a_run_end():
    model = with_plugin(type("Late", (), {"pre_bind": lambda self, pod, node: error("no")}), pod("p"), pod("q"))
    assert [attempt.error for attempt in model.run()] == [True, True]


class Pair:
    def __init__(self):
        self.arrived = set()

    def permit(self, pod, node):
        self.arrived.add(pod.name)
        return None if len(self.arrived) > 1 else Wait(20)


def test_a_pod_at_permit_holds_its_capacity_until_it_is_allowed():
    model = with_plugin(Pair, pod("p"))
    assert model.run(5) == []
    model.update(pod("big", 2))
    assert "Insufficient cpu" in model.run(5)[0].message
    model.update(pod("q"))
    assert outcome(model.run(0)) == [("q", "n"), ("p", "n")]


def test_a_pod_at_permit_times_out():
    model = with_plugin(Pair, pod("p"))
    [attempt] = model.run(25)
    assert "rejected due to timeout after waiting 20s at plugin Pair" in attempt.message


def test_a_refusal_at_reserve_is_no_error():
    model = with_plugin(type("Late", (), {"reserve": lambda self, pod, node: unschedulable("taken")}), pod("p"))
    [attempt] = model.run(100)
    assert (attempt.error, attempt.message) == (False, "0/1 nodes are available: 1 taken.")


def test_a_pod_whose_bind_failed_is_forgotten_and_tried_again():
    model = scheduler([node("n", 1), pod("p"), pod("q")])
    assert next(model.step(model.engine.clock.now)).pod == "default/p"
    model.forget("default/p")
    assert outcome(model.run(2)) == [("q", "n"), ("p", None)]


def test_the_pods_of_a_gated_template_all_stay_out_of_a_new_queue():
    model = scheduler([node("n"), controller("ReplicaSet", "web", {"schedulingGates": [{"name": "g"}]}, replicas=3)])
    assert (len(model.queue.gated), model.run()) == (3, [])


def test_a_new_scheduler_knows_of_each_nomination_among_identical_pods():
    made = cluster([node("n"), controller("ReplicaSet", "web", replicas=3)])
    last = list(made.pods.values())[-1]
    made.set_pod(last, replace(last, nominated="n"))
    assert Model(made, config.default(made.release), made.release).cache.nominator.nodes == {last.key: "n"}
