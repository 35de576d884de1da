"""Tests of affinity terms that need only a label key, or that exclude a value.

Their cost must not grow quadratically.
"""

from random import Random

import numpy as np
import pytest

import labctl
from benchmarks import shapes
from labctl.kube.objects import selectors
from labctl.kube.objects.kinds import amended
from labctl.kube.objects.pods import Term
from labctl.scheduler.cache import running_totals
from labctl.scheduler.cache.table import Recent
from tests.scheduler.build import HOSTNAME, ZONE, make, node, pod, scheduler

REQUIRED, PREFERRED = (f"{each}DuringSchedulingIgnoredDuringExecution" for each in ("required", "preferred"))
HAS_TENANT = {"key": "tenant", "operator": "Exists"}


def tenant(name, owner, *expressions, **spec):
    rule = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [HAS_TENANT, *expressions]}}
    affinity = {"podAntiAffinity": {REQUIRED: [rule | {"mismatchLabelKeys": ["tenant"]}]}}
    return pod(name, "100m", metadata={"labels": {"tenant": owner}}, affinity=affinity, **spec)


@pytest.mark.parametrize("merged", [[], [{"key": "tenant", "operator": "NotIn", "values": ["a"]}]])
def test_a_mismatched_key_may_be_in_the_selector_too(merged):
    first = amended(tenant("first", "a", *merged, nodeName="n"), metadata={"uid": "u"})
    found = labctl.simulate([node("n"), first, tenant("same", "a"), tenant("other", "b"), pod("none")]).pods
    assert {key: each.node for key, each in found.items()} == {
        "default/same": "n",
        "default/other": None,
        "default/none": "n",
    }


@pytest.mark.parametrize("shape", [shapes.label_keys, shapes.mismatches])
def test_a_pod_is_compared_with_few_terms(monkeypatch, shape):
    tries, selects = [], Term.selects
    monkeypatch.setattr(Term, "selects", lambda *args: tries.append(1) or selects(*args))
    result = labctl.simulate(shape(200))
    assert all(each.node for each in result.pods.values())
    assert len(tries) / result.seeds < 15 * 200


def random_cluster(random):
    def requirement():
        operator = random.choice(["In", "NotIn", "NotIn", "Exists"])
        values = random.sample("xyz", random.randint(1, 2)) * (operator != "Exists")
        return {"key": random.choice("ab"), "operator": operator, "values": values}

    def term():
        selector = {"matchExpressions": [requirement() for _ in range(random.randint(1, 3))]}
        return {"topologyKey": random.choice([HOSTNAME, ZONE]), "labelSelector": selector}

    def rules():
        preferred = [{"weight": random.randint(1, 100), "podAffinityTerm": term()} for _ in range(random.randint(0, 2))]
        return {REQUIRED: [term()] * (random.random() < 0.25), PREFERRED: preferred}

    def some_pod(number):
        labels = {key: random.choice("xyz") for key in "ab" if random.random() < 0.8}
        place = {"nodeName": f"n{number % 6}"} if number < 9 else {"priorityClassName": "high"} if number % 2 else {}
        affinity = {"podAffinity": rules(), "podAntiAffinity": rules()}
        return pod(f"p{number}", metadata={"labels": labels}, affinity=affinity, **place)

    nodes = [amended(node(f"n{n}", 3), metadata={"labels": {HOSTNAME: f"n{n}", ZONE: f"z{n % 3}"}}) for n in range(6)]
    return [*nodes, make("PriorityClass", "high", value=9), *map(some_pod, range(18))]


def test_a_term_counts_in_parts_as_it_does_whole(monkeypatch, one_run):
    def answers():
        clusters = [random_cluster(Random(seed)) for seed in range(12)]
        return [(labctl.simulate(each), labctl.explain(each, pod="p10")) for each in clusters]

    in_parts = answers()
    monkeypatch.setattr(selectors, "MOST_EXCLUSIONS", 0)
    assert in_parts == answers()
    assert any(simulation.evicted for simulation, _ in in_parts)


def test_a_key_that_is_first_asked_for_late_still_sees_an_earlier_pod_go():
    first = pod("first", metadata={"labels": {"tenant": "a"}}, nodeName="a")
    model = scheduler([node("a"), node("b"), first])
    rule = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [HAS_TENANT]}}
    model.update(pod("shy", affinity={"podAntiAffinity": {REQUIRED: [rule]}}))
    assert model.explain("default/shy").feasible == ["b"]
    model.remove(first)
    assert model.explain("default/shy").feasible == ["a", "b"]


def test_pods_that_no_term_tells_apart_are_matched_once(monkeypatch):
    def preferring(number):
        term = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [HAS_TENANT]}}
        term["namespaces"] = ["default", f"other-{number}"]
        affinity = {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}
        return pod(f"p{number}", f"{number + 1}m", metadata={"labels": {"tenant": "a"}}, affinity=affinity)

    tries, selects = [], Term.selects
    monkeypatch.setattr(Term, "selects", lambda *args: tries.append(1) or selects(*args))
    nodes = [amended(node(name), metadata={"labels": {HOSTNAME: name}}) for name in "ab"]
    result = labctl.simulate([*nodes, *map(preferring, range(40))])
    assert result.by_node() == {"a": 20, "b": 20}
    assert len(tries) / result.seeds <= 2 * 40


def test_a_sum_of_terms_is_the_same_from_the_logs_and_from_the_totals(monkeypatch, one_run):
    def answers(entries):
        monkeypatch.setattr(running_totals, "PART_IN_ENTRIES", entries)
        return [labctl.simulate(random_cluster(Random(seed))).pods for seed in range(4)]

    assert answers(0) == answers(10**6)


def test_the_cache_keeps_more_small_values_than_large_ones():
    def keeps_first_of_300(cells):
        cache = Recent(2000, 3_200_000)
        for number in range(300):
            cache.keep(number, np.zeros(cells, np.int64))
        return cache.get(0) is not None

    assert keeps_first_of_300(3)
    assert not keeps_first_of_300(2000)
