"""Retries that are certain to fail are skipped, and no others."""

from collections import Counter
from random import Random

import pytest

from benchmarks import shapes
from labctl.analysis.run import NodeChanges, Run
from labctl.cluster.files.read import read_files
from labctl.kube import config
from labctl.kube.objects.types import HOSTNAME, ZONE
from labctl.kube.versions import releases
from labctl.scheduler.queue import blocked_pods
from tests.scheduler.build import REQUIRED, container, controller, make, node, outcome, pod, scheduler, spread, term

CLASSES = [make("PriorityClass", "low", value=-5), make("PriorityClass", "high", value=5)]


def rule(kind, *args, **fields):
    return {"affinity": {kind: {REQUIRED: [term(*args, **fields)]}}}


def port(number):
    return {"containers": [container("100m", ports=[{"containerPort": number, "hostPort": number}])]}


def blocked(objects, release=None):
    """Return a model in which every Pending pod has failed so often that deleting an unrelated pod retries none."""
    passing = [pod(f"passing-{number}", None, nodeName="a") for number in range(blocked_pods.FAILURES + 1)]
    model = scheduler([*CLASSES, *objects, *passing], release)
    model.skip_futile_retries(True)
    for each in passing:
        model.run(400)
        model.remove(each)
    assert not model.run(400)
    return model


@pytest.mark.parametrize(
    ("make_objects", "drain"), [(shapes.stateful_roll, ()), (shapes.surge, ()), (shapes.drain, ["old=yes"])]
)
def test_a_long_change_takes_few_attempts_and_ends_the_same(monkeypatch, make_objects, drain):
    def ending():
        """Return the Pending pods' messages, and the most attempts that one of them took."""
        attempts.clear()
        run = Run(files, config.default(files.cluster.release)).settle(NodeChanges(drain))
        return {key: each.message for key, each in run.outcomes().items() if not each.node}, max(attempts.values())

    attempts, record = Counter(), Run._record
    monkeypatch.setattr(Run, "_record", lambda run, effect: (attempts.update([effect.pod]), record(run, effect)))
    files = read_files([("test.yaml", shapes.beside_pending(make_objects, 25))], releases.named(None))
    messages, few = ending()
    monkeypatch.setattr(blocked_pods, "FAILURES", 10**9)
    expected, many = ending()
    assert (messages, len(messages)) == (expected, 5)
    assert few < 10 < 25 <= many


def test_the_last_message_of_a_blocked_pod_is_brought_up_to_date():
    other = pod("other", nodeName="a", **port(80))
    model = blocked([node("a"), other, pod("web", containers=[container(8, ports=port(80)["containers"][0]["ports"])])])
    model.remove(other)
    assert not model.run()
    model.skip_futile_retries(False)
    assert ["Insufficient cpu" in each.message for each in model.run()] == [True]


FULL = pod("other", 4, nodeName="b")
IN_ZONE = [node("a", zone="x"), node("b", zone="x")]
# Each case has the objects, the spec of the Pending pod, and the pod whose deletion lets it be placed.
DELETIONS = {
    "capacity": ([node("a", cpu=1), node("b")], {"cpu": 2}, FULL),
    "capacity after preemption": (
        [node("a", cpu=1), node("b"), pod("victim", 2, nodeName="b", priorityClassName="low")],
        {"cpu": 3},
        pod("other", 2, nodeName="b"),
    ),
    "a host port": ([node("a")], port(80), pod("other", nodeName="a", **port(80))),
    "its anti-affinity": (IN_ZONE, rule("podAntiAffinity", "db", ZONE), pod("other", 1, "db", nodeName="b")),
    "another's anti-affinity": (IN_ZONE, {}, pod("other", nodeName="b", **rule("podAntiAffinity", "web", ZONE))),
    "anti-affinity that stops preemption": (
        [*IN_ZONE, pod("victim", 4, nodeName="a", priorityClassName="low"), pod("big", 3, nodeName="b")],
        {"cpu": 2, **rule("podAntiAffinity", "db", ZONE)},
        pod("other", 1, "db", nodeName="b"),
    ),
    "spreading": (
        [node("a", zone="x"), node("b", zone="y"), FULL],
        {"topologySpreadConstraints": [spread("web")]},
        pod("twin", 1, "web", nodeName="a"),
    ),
}


@pytest.mark.parametrize("release", ["1.25", "1.34"])
@pytest.mark.parametrize("case", DELETIONS)
def test_a_deletion_that_helps_places_a_blocked_pod(case, release):
    objects, spec, other = DELETIONS[case]
    model = blocked([*objects, other, pod("web", app="web", **spec)], release)
    model.remove(other)
    model.run()
    assert model.cluster.pods["default/web"].node


def test_a_new_node_places_a_blocked_pod():
    model = blocked([node("a"), pod("web", 8)])
    model.update(node("large", cpu=8))
    assert outcome(model.run()) == [("web", "large")]


def test_a_namespace_s_label_places_a_blocked_pod():
    wanted = rule("podAffinity", "db", namespaceSelector={"matchLabels": {"tier": "data"}})
    model = blocked([node("a"), make("Namespace", "default"), pod("db", 1, "db", nodeName="a"), pod("web", **wanted)])
    model.update(make("Namespace", "default", {"labels": {"tier": "data"}}))
    assert outcome(model.run()) == [("web", "a")]


def test_a_claim_places_a_blocked_pod():
    size = {"storage": "1Gi"}
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    claim = make("PersistentVolumeClaim", "data", spec=spec | {"resources": {"requests": size}})
    mounted = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    model = blocked([node("a"), claim, pod("web", volumes=mounted)])
    model.update(make("PersistentVolume", "disk", spec=spec | {"capacity": size, "hostPath": {"path": "/disk"}}))
    assert outcome(model.run())[-1] == ("web", "a")


def test_blocked_pods_keep_their_order():
    """`first` fails once more than `second`, when another pod takes the capacity that it could have used."""
    small, large = pod("small", 2, nodeName="a"), pod("large", 4, nodeName="b")
    pods = [pod("rival", 2), pod("first", 2), pod("second", 3)]
    model = blocked([node("a", cpu=2), node("b"), small, large, *pods])
    model.remove(small)
    assert outcome(model.run(20)) == [("rival", "a"), ("first", None)]
    model.remove(large)
    assert outcome(model.run(20)) == [("first", "b"), ("second", None)]


def random_spec(dice):
    app, key = dice.choice("pqr"), dice.choice((HOSTNAME, ZONE))
    extras = [
        rule("podAntiAffinity", app, key),
        rule("podAffinity", app, key),
        {"topologySpreadConstraints": [spread(app, key)]},
        {"nodeSelector": {ZONE: dice.choice("xy")}},
        {"priorityClassName": dice.choice(("low", "high"))},
    ]
    spec = port(80) if dice.random() < 0.15 else {"containers": [container(dice.choice(("500m", 1, 2, 3)))]}
    for extra in dice.sample(extras, dice.randrange(3)):
        spec |= extra
    return spec


@pytest.mark.parametrize("seed", range(4))
def test_a_blocked_pod_can_never_be_placed(monkeypatch, seed):
    dice, checked = Random(seed), []
    nodes = [node(f"n{number}", zone="xy"[number % 2]) for number in range(3)]
    pods = [pod(f"pod-{number}", app=dice.choice("pqr"), **random_spec(dice)) for number in range(10)]
    monkeypatch.setattr(blocked_pods, "FAILURES", 1)
    model = scheduler([*CLASSES, *nodes, *pods], dice.choice(("1.25", "1.34")))
    model.skip_futile_retries(True)
    for _ in range(8):
        name = dice.choice("pqr")
        model.update(controller("Deployment", name, random_spec(dice), replicas=dice.randrange(3)))
        model.remove(pods.pop()) if f"default/{pods[-1]['metadata']['name']}" in model.cluster.pods else None
        for seconds in (1, 40):
            model.run(seconds)
            checked += map(model.explain, model.queue._blocked)
    assert checked
    assert all(each.message and not each.preemption for each in checked)
