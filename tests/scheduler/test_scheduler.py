"""Whole runs: the queue, retries, preemption over several cycles, users' plugins and the model's limits."""

import msgspec
import pytest

from labctl.common.errors import NotModelled
from labctl.kube import config
from labctl.kube.versions import releases
from labctl.scheduler.framework.interface import unresolvable
from labctl.scheduler.scheduler import Scheduler
from tests.scheduler.build import REQUIRED, Model, cluster, make, node, outcome, pod, scheduler, spread, term

TAINT = [{"key": "k", "effect": "NoSchedule"}]


def test_higher_priority_goes_first_and_equals_keep_their_order():
    model = scheduler([node("n"), pod("b"), pod("a"), pod("urgent", priority=5)])
    assert model.pending() == ["default/urgent", "default/b", "default/a"]
    assert outcome(model.run()) == [("urgent", "n"), ("b", "n"), ("a", "n")]
    assert model.pending() == []


def test_ties_follow_the_seed():
    objects = [*map(node, "abcdef"), pod("p")]
    picks = [scheduler(objects, seed=seed).run()[0].node for seed in (*range(40), 0)]
    assert set(picks) == set("abcdef")
    assert picks[0] == picks[-1]


def test_neither_explaining_nor_running_changes_the_cluster_given():
    given = cluster([node("n", 1), pod("low", nodeName="n"), pod("high", priority=1)])
    before = dict(given.pods)
    model = Model(given, config.default(given.release), given.release)
    assert model.explain("default/high") == model.explain("default/high")
    assert model.run()[0].victims == ("default/low",)
    assert given.pods == before


def test_held_pods_get_no_cycle_until_they_are_released():
    gated = pod("gated", schedulingGates=[{"name": "wait"}])
    leaving = pod("leaving", metadata={"deletionTimestamp": "now"})
    model = scheduler([node("n"), gated, pod("stray", schedulerName="other"), leaving])
    assert model.run() == []
    assert list(model.held()) == ["default/gated", "default/stray", "default/leaving"]
    assert '"other"' in model.explain("default/stray").message
    model.update(pod("gated"))
    assert outcome(model.run()) == [("gated", "n")]


def test_a_cluster_without_nodes():
    model = scheduler([pod("p")])
    assert model.explain("default/p").message == model.run()[0].message == "no nodes available to schedule pods"
    model.update(node("n"))
    assert outcome(model.run()) == [("p", "n")]


def test_a_pod_that_needs_a_later_one_is_retried():
    follower = pod("follower", affinity={"podAffinity": {REQUIRED: [term("leader")]}})
    attempts = scheduler([node("n"), follower, pod("huge", 9), pod("leader", app="leader")]).run()
    assert outcome(attempts) == [("follower", None), ("huge", None), ("leader", "n"), ("follower", "n")]


def test_only_a_pod_that_is_waited_for_causes_a_retry():
    chain = [pod(f"p{n}", "1m", f"a{n}", affinity={"podAffinity": {REQUIRED: [term(f"a{n + 1}")]}}) for n in range(9)]
    attempts = scheduler([node("n"), *chain, pod("last", app="a9")]).run()
    assert [attempt.node for attempt in attempts] == [None] * 9 + ["n"] * 10


def test_a_pod_refused_for_skew_is_retried_when_the_other_domain_fills():
    nodes = [node("roomy", zone="a"), node("tight", 1, zone="b")]
    even = pod("even", 2, "web", topologySpreadConstraints=[spread("web")])
    model = scheduler([*nodes, pod("first", app="web", nodeName="roomy"), even])
    assert outcome(model.run()) == [("even", None)]
    model.update(pod("second", app="web", nodeName="tight"))
    assert outcome(model.run()) == [("even", "roomy")]


@pytest.mark.parametrize("release", ["1.25", "1.34"])
def test_a_refused_pod_sleeps_until_an_event_that_can_help(release):
    filler = pod("filler", nodeName="full")
    full = scheduler([node("full", 1), filler, pod("p")], release)
    tainted = scheduler([node("n", taints=TAINT), filler, node("full", unschedulable=True), pod("p")], release)
    for model in (full, tainted):
        assert outcome(model.run()) == [("p", None)]
        model.update(make("Service", "s"))
        model.update(pod("p", status={"phase": "Pending"}))
        assert model.run(60) == []
        model.remove(filler)
    assert outcome(full.run(60)) == [("p", "full")]
    assert tainted.run(60) == []
    tainted.update(node("n", taints=TAINT, labels={"new": "label"}))
    assert tainted.run(60) == []
    tainted.update(node("n"))
    assert outcome(tainted.run()) == [("p", "n")]


def test_a_pod_is_retried_when_it_gains_a_toleration():
    model = scheduler([node("n", taints=TAINT), pod("p")])
    model.run()
    model.update(pod("p", tolerations=[{"operator": "Exists"}]))
    assert outcome(model.run()) == [("p", "n")]


def test_events_for_its_own_bindings_change_nothing():
    low = pod("low", nodeName="n", terminationGracePeriodSeconds=0)
    model = scheduler([node("n", 1), low, pod("high", priority=1), pod("late")])
    assert outcome(model.run()) == [("high", None), ("high", "n"), ("late", None)]
    model.remove(low)
    model.update(pod("high", priority=1, nodeName="n", status={"phase": "Running"}))
    assert model.run() == []


def test_a_new_pods_anti_affinity_reaches_templates_that_were_seen_before():
    model = scheduler([node("a"), node("b"), pod("p", app="web")])
    assert model.explain("default/p").feasible == ["a", "b"]
    model.update(pod("loner", nodeName="a", affinity={"podAntiAffinity": {REQUIRED: [term("web")]}}))
    assert model.explain("default/p").feasible == ["b"]


def test_a_selector_with_a_choice_of_values_counts_pods_that_come_before_and_after():
    either = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "db"]}]}
    loner = pod("p", affinity={"podAntiAffinity": {REQUIRED: [term("", labelSelector=either)]}})
    model = scheduler([*map(node, "abc"), pod("first", app="web", nodeName="a"), loner])
    assert model.explain("default/p").feasible == ["b", "c"]
    model.update(pod("second", app="web", nodeName="b"))
    model.remove(pod("first"))
    assert model.explain("default/p").feasible == ["a", "c"]


@pytest.mark.parametrize(
    ("release", "victims"), [("1.30", ["default/guarded", "default/vip"]), ("1.31", ["default/mid"])]
)
def test_older_releases_rank_a_node_by_its_victim_that_breaks_a_budget(release, victims):
    """Between 1.30.3 and 1.31.4, real schedulers came to rank it by its victim of highest priority."""
    budget = make("PodDisruptionBudget", "b", spec={"minAvailable": 2, "selector": {"matchLabels": {"app": "db"}}})
    running = [
        pod("guarded", 1, "db", nodeName="a", priority=1),
        pod("vip", nodeName="a", priority=7),
        pod("mid", 2, "db", nodeName="b", priority=3),
    ]
    model = scheduler([budget, node("a", 2), node("b", 2), *running, pod("p", 2, priority=9)], release)
    assert model.explain("default/p").preemption.victims == victims


def test_evictions_use_up_a_budget():
    def victim(name, app, priority):
        return pod(name, app=app, nodeName=name, priority=priority)

    budget = make("PodDisruptionBudget", "b", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}})
    running = [victim("a", "db", 1), victim("b", "db", 2), victim("c", "web", 3)]
    objects = [*(node(name, 1) for name in "abc"), *running, pod("p", priority=9), pod("q", priority=9)]
    assert [attempt.node for attempt in scheduler(objects).run() if attempt.node] == ["a", "b"]
    assert [attempt.node for attempt in scheduler([budget, *objects]).run() if attempt.node] == ["a", "c"]


def test_preemption_looks_at_a_sample_but_explain_at_every_node():
    names = [f"n{index:03}" for index in range(300)]
    running = [pod(name, nodeName=name, priority=1 if name == "n123" else 2) for name in names]
    objects = [*(node(name, 1) for name in names), *running, pod("p", priority=9)]
    assert scheduler(objects).explain("default/p").preemption.tied == ["n123"]
    found = [scheduler(objects, seed=seed).run()[0].nominated == "n123" for seed in range(12)]
    assert any(found)
    assert not all(found)


def test_preemption_searches_on_for_a_node_where_no_budget_breaks():
    names = [f"n{index:03}" for index in range(300)]
    running = [pod(name, app="web" if name == "n123" else "db", nodeName=name) for name in names]
    budget = make("PodDisruptionBudget", "b", spec={"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}})
    objects = [budget, *(node(name, 1) for name in names), *running, pod("p", priority=9)]
    assert {scheduler(objects, seed=seed).run()[0].nominated for seed in range(6)} == {"n123"}


def test_a_nominated_pod_keeps_its_capacity_from_equal_but_not_from_higher_priorities():
    waiting = pod("waiting", priority=5, status={"nominatedNodeName": "n"})
    model = scheduler([node("n", 1), waiting, pod("equal", priority=5), pod("better", priority=6)])
    assert [model.explain(f"default/{name}").feasible for name in ("waiting", "equal", "better")] == [["n"], [], ["n"]]


class OnlySsd:
    def filter(self, pod, nodes):
        return [(nodes.label("disk") != "ssd", unresolvable("node(s) had no SSD"))]

    def score(self, pod, nodes):
        return nodes.each(lambda node: int(node.labels["speed"]))


class FirstTwo:
    def pre_filter(self, pod, nodes):
        return nodes.names[:2]


class LastTwo:
    def pre_filter(self, pod, nodes):
        return nodes.names[-2:]


def with_plugins(objects, *classes):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": cls.__name__, "weight": 2} for cls in classes]}}}
    return scheduler(objects, plugins={cls.__name__: cls for cls in classes}, profiles=[profile])


def test_a_users_plugin_filters_and_scores():
    ssds = [node(f"ssd{speed}", labels={"disk": "ssd", "speed": speed}) for speed in ("10", "90")]
    explained = with_plugins([node("hdd"), *ssds, pod("p")], OnlySsd).explain("default/p")
    assert (explained.best, explained.scores["ssd90"]["OnlySsd"]) == (["ssd90"], 180)
    assert msgspec.to_builtins(explained.rejected) == {
        "hdd": {"plugin": "OnlySsd", "code": "UnschedulableAndUnresolvable", "reasons": ["node(s) had no SSD"]}
    }


def test_a_score_out_of_range_is_refused():
    ssds = [node(f"ssd{speed}", labels={"disk": "ssd", "speed": speed}) for speed in ("10", "101")]
    [attempt] = with_plugins([*ssds, pod("p")], OnlySsd).run()
    assert attempt.error
    assert 'plugin "OnlySsd" returns an invalid score 101' in attempt.message


def test_pre_filter_results_intersect_and_each_exclusion_is_credited():
    explained = with_plugins([*map(node, "abc"), pod("p")], FirstTwo, LastTwo).explain("default/p")
    assert explained.feasible == ["b"]
    assert {name: why.plugin for name, why in explained.rejected.items()} == {"a": "LastTwo", "c": "FirstTwo"}
    disjoint = with_plugins([*map(node, "abcd"), pod("p")], FirstTwo, LastTwo).explain("default/p")
    assert "node(s) didn't satisfy plugin(s) [FirstTwo LastTwo] simultaneously" in disjoint.message


def test_before_the_v1_api_a_resource_claim_stops_only_the_answer_for_its_own_pod():
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    model = scheduler(
        [node("n"), pod("running", nodeName="n", resourceClaims=claims), pod("p"), pod("q", resourceClaims=claims)],
        "1.33",
    )
    assert model.explain("default/p").feasible == ["n"]
    assert list(model.unmodelled()) == ["default/q"]
    with pytest.raises(NotModelled, match="pod default/q: resource claims"):
        model.explain("default/q")
    placed, passed_over = model.run()
    assert (placed.node, passed_over.not_modelled) == (
        "n",
        "resource claims (spec.resourceClaims) before Kubernetes 1.34",
    )


def test_an_extender_matters_only_to_the_pods_that_it_manages():
    extender = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}
    gpu = pod("gpu", containers=[{"name": "c", "resources": {"limits": {"example.test/gpu": 1}}}])
    managing = extender | {"managedResources": [{"name": "example.test/gpu"}]}
    assert list(scheduler([gpu, pod("p")], extenders=[managing]).unmodelled()) == ["default/gpu"]
    assert list(scheduler([gpu, pod("p")], extenders=[extender]).unmodelled()) == ["default/gpu", "default/p"]


@pytest.mark.parametrize(
    ("release", "version", "plugins", "cause"),
    [
        ("1.25", "v1beta3", {"score": {"enabled": [{"name": "SelectorSpread"}]}}, "has the plugin SelectorSpread"),
        (
            "1.34",
            "v1",
            {"preFilter": {"disabled": [{"name": "NodePorts"}]}},
            "NodePorts at filter but not at preFilter",
        ),
    ],
)
def test_a_profile_beyond_the_model(release, version, plugins, cause):
    profiles = [{"schedulerName": "default-scheduler"}, {"schedulerName": "odd", "plugins": plugins}]
    settings = {"apiVersion": f"kubescheduler.config.k8s.io/{version}", "profiles": profiles}
    unmodelled = scheduler([pod("p"), pod("q", schedulerName="odd")], release, **settings).unmodelled()
    assert list(unmodelled) == ["default/q"]
    assert cause in unmodelled["default/q"]


def test_a_feature_gate_that_changes_placement():
    gated = msgspec.structs.replace(config.default(releases.DEFAULT), feature_gates={"PodLevelResources": False})
    with pytest.raises(NotModelled, match="PodLevelResources=false"):
        Scheduler(cluster([pod("p")]), gated, releases.DEFAULT).explain("default/p")
