from random import Random

import pytest

import labctl
from labctl.common.errors import InputError, NotModelled
from labctl.kube.objects.types import HOSTNAME, ZONE
from tests.analysis.objects import config, deployment, node, pod, saved

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CLAIMS = [{"name": "gpu", "resourceClaimName": "gpu"}]


def thing(kind, name, api="v1", **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def workload(kind, name, replicas, cpu="1", api="apps/v1", **spec):
    made = deployment(name, replicas, cpu=cpu) | {"kind": kind, "apiVersion": api}
    made["spec"] |= spec
    if kind in ("DaemonSet", "Job"):
        del made["spec"]["replicas"]
    if kind == "Job":
        del made["spec"]["selector"]
        made["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    return made


def spread(app, key, **more):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}} | more]}


WITHOUT_FIT = {"plugins": {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}}
NODES = [node("a", zone="x"), node("b", zone="y")]
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": "disk"}
CLASS = thing(
    "StorageClass", "disk", "storage.k8s.io/v1", provisioner="d.test", volumeBindingMode="WaitForFirstConsumer"
)
DATABASE = workload(
    "StatefulSet", "db", 1, "100m", volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}]
)


@pytest.mark.parametrize(
    ("objects", "fits", "words"),
    [
        ([pod("p", "1500m")], 4, "2 Insufficient cpu"),
        ([pod("p", "1500m", nodeName="a")], 3, "2 Insufficient cpu"),
        ([pod("first", "3"), pod("p", "1500m")], 2, "2 Insufficient cpu"),
        ([deployment("p", 3, cpu="1")], 8, "2 Insufficient cpu"),
        ([deployment("p", 0, cpu="1"), deployment("p-canary", 1, cpu="1")], 7, "2 Insufficient cpu"),
        ([deployment("p", 99, cpu="1")], 8, "2 Insufficient cpu"),
        ([workload("Job", "p", 1, api="batch/v1")], 8, "2 Insufficient cpu"),
        ([workload("DaemonSet", "agent", 1), deployment("p", 1, cpu="1")], 6, "2 Insufficient cpu"),
        ([thing("ResourceQuota", "q", spec={"hard": {"pods": "3"}}), deployment("p", 1)], 3, "exceeded quota: q"),
        ([thing("ResourceQuota", "q", spec={"hard": {"pods": "3"}}), pod("p")], 3, "exceeded quota: q"),
        ([pod("p", schedulerName="other")], 0, "no profile"),
    ],
)
def test_more_pods(objects, fits, words):
    result = labctl.capacity(NODES, objects, pod="p")
    assert (result.fits, sum(result.by_node.values()), result.preempts) == (fits, fits, False)
    assert words in result.message


@pytest.mark.parametrize("kind", ["ReplicaSet", "ReplicationController", "StatefulSet", "Job"])
def test_a_dump_of_only_nodes_and_pods(kind):
    running = pod("web-0", "1", nodeName="a")
    name = "web-abc" if kind == "ReplicaSet" else "web"
    running["metadata"] |= {"uid": "1", "ownerReferences": [{"kind": kind, "name": name, "controller": True}]}
    running["metadata"]["labels"]["pod-template-hash"] = "abc"
    for asked in ("web", "web-0"):
        result = labctl.capacity(NODES, running, pod=asked)
        assert (result.fits, "2 Insufficient cpu" in result.message) == (7, True)


def test_such_a_dump_does_not_show_what_a_new_claim_would_ask_for():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-owner-0"}}]
    with pytest.raises(NotModelled, match="statefulsets"):
        labctl.capacity(NODES, pod("owner-0", owner="StatefulSet", nodeName="a", volumes=volumes), pod="owner")


def test_each_replica_of_a_stateful_set_needs_a_volume_of_its_own():
    drivers = [{"name": "d.test", "nodeID": "n", "allocatable": {"count": 2}}]
    limits = [thing("CSINode", name, "storage.k8s.io/v1", spec={"drivers": drivers}) for name in "ab"]
    result = labctl.capacity(NODES, CLASS, limits, DATABASE, pod="db")
    assert (result.fits, result.limits[0].nodes) == (4, 2)
    assert "exceed max volume count" in result.message


def test_no_pod_is_evicted_to_make_room():
    result = labctl.capacity(NODES, pod("low", "3", nodeName="a"), pod("p", "2", priority=9), pod="p")
    assert (result.fits, result.preempts) == (2, True)


@pytest.mark.parametrize(
    ("objects", "question", "error", "words"),
    [
        ([pod("p")], {"pod": "q"}, InputError, 'named "q"'),
        ([pod("p-1"), pod("p-2", "1")], {"pod": "p"}, InputError, "default/p-1 or default/p-2"),
        ([workload("DaemonSet", "p", 1)], {"pod": "p"}, InputError, "DaemonSet"),
        ([pod("p", resourceClaims=CLAIMS)], {"pod": "p"}, NotModelled, "resource claims"),
        ([pod("p", resourceClaims=CLAIMS)], {"nodes_like": "a"}, NotModelled, "resource claims"),
        ([deployment("p", 1, nodeName="a")], {"pod": "p"}, NotModelled, "name the node a"),
        ([], {"nodes_like": "aa"}, InputError, 'did you mean "a"'),
        ([], {"survive": "topology.kubernetes.io/zones"}, InputError, "did you mean"),
        ([pod("p")], {"pod": "p", "config": config(WITHOUT_FIT)}, InputError, "no limit"),
        ([], {}, InputError, "exactly one"),
    ],
)
def test_questions_without_an_answer(objects, question, error, words):
    with pytest.raises(error, match=words):
        labctl.capacity(NODES, objects, **question)


@pytest.mark.parametrize(
    ("objects", "nodes", "left"),
    [
        ([deployment("p", 8, cpu="1")], 0, 0),
        ([deployment("p", 29, cpu="1")], 6, 0),
        ([workload("DaemonSet", "agent", 1), deployment("p", 29, cpu="1")], 8, 0),
        ([pod("agent", "2", "DaemonSet", nodeName="a"), deployment("p", 11, cpu="1")], 3, 0),
        ([workload("StatefulSet", "p", 13)], 2, 0),
        ([deployment("p", 9, cpu="1"), pod("huge", "5")], 1, 1),
        ([deployment("p", 20, cpu="1", **spread("p", ZONE))], 1, 11),
        ([pod("huge", "5")], None, 1),
    ],
)
def test_more_nodes(objects, nodes, left):
    result = labctl.capacity(NODES, objects, nodes_like="a")
    assert (result.nodes, len(result.still_pending)) == (nodes, left)


def test_what_each_loss_costs():
    pinned = deployment("pinned", 1, nodeSelector={ZONE: "x"})
    objects = [*NODES, node("c", zone="z"), node("d"), pinned, pod("bare", nodeName="b"), pod("huge", "9")]
    result = labctl.capacity(objects, survive="zone")
    assert (result.pending_before, result.unlabelled) == (1, 1)
    assert {zone: (loss.survives, loss.pending, loss.short, loss.gone) for zone, loss in result.losses.items()} == {
        "x": (False, 1, {"Deployment/default/pinned": 1}, []),
        "y": (False, 0, {}, ["default/bare"]),
        "z": (True, 0, {}, []),
    }


def test_a_loss_that_cannot_be_judged_is_not_survived():
    owned = pod("db", owner="Cluster", nodeName="a")
    assert [loss.survives for loss in labctl.capacity(NODES, owned, survive="node").losses.values()] == [None, True]


@pytest.mark.parametrize(
    "spec", [{"resourceClaims": CLAIMS}, {"priorityClassName": "high"}, {"schedulerName": "other"}]
)
def test_no_loss_is_survived_by_a_workload_that_the_model_cannot_place(spec):
    result = labctl.capacity(NODES, deployment("p", 2, **spec), survive="node")
    assert [(loss.survives, bool(loss.not_modelled)) for loss in result.losses.values()] == [(None, True)] * 2
    assert result.pending_before == 0


def test_another_scheduler_may_well_replace_its_lost_pod():
    running = pod("db", owner="ReplicaSet", nodeName="a", schedulerName="other")
    running["metadata"]["uid"] = "1"
    assert [loss.survives for loss in labctl.capacity(NODES, running, survive="node").losses.values()] == [None, True]


@pytest.mark.parametrize("release", ["1.25", "1.29", "1.34"])
@pytest.mark.parametrize(("label", "value"), [(ZONE, "x"), ("all", "yes")])
def test_a_message_counts_no_lost_node(release, label, value):
    nodes = [
        each | {"metadata": each["metadata"] | {"labels": each["metadata"]["labels"] | {"all": "yes"}}}
        for each in NODES
    ]
    objects = [nodes, deployment("p", 1, nodeSelector={ZONE: "x"})]
    [outcome] = labctl.simulate(objects, lose=f"{label}={value}", kube_version=release).pods.values()
    assert labctl.capacity(objects, survive=label, kube_version=release).losses[value].message == outcome.message


def test_what_is_not_counted_is_named(run, ask):
    quota = thing("ResourceQuota", "q", spec={"hard": {"pods": "2"}})
    file = saved("c", [*NODES, quota, pod("theirs", schedulerName="other"), deployment("web", 30)])
    answer = ask("capacity", file, "--nodes-like", "a")
    assert (answer["nodes"], [*answer["notModelled"], *answer["notCreated"]]) == (
        0,
        ["default/theirs", "Deployment/default/web"],
    )
    assert "except perhaps for" in run("capacity", file, "--nodes-like", "a").stdout
    assert list(labctl.capacity(NODES, pod("p"), pod("q", resourceClaims=CLAIMS), pod="p").not_modelled) == [
        "default/q"
    ]


@pytest.mark.parametrize("name", ["web", "default/web", "deploy/web", "deployment.apps/web", "Deployment/default/web"])
def test_a_workload_by_each_of_its_names_and_without_its_namesakes(name):
    objects = [NODES, deployment("web", 1), deployment("web-db", 2)]
    assert labctl.capacity(objects, pod=name).subject == "Deployment/default/web"
    assert len(labctl.explain(objects, pod=name).pods) == 1


@pytest.mark.parametrize("seed", range(12))
def test_a_loss_after_others_were_undone_is_that_of_simulate(seed, monkeypatch):
    """All pods are of one size and have at most one rule, so that ties do not change the counts."""
    monkeypatch.setattr("labctl.analysis.simulate.seeds.MOST_SEEDS", 1)
    dice = Random(seed)
    nodes = [node(f"n{number}", "3", zone="xyz"[number % 3]) for number in range(dice.randint(3, 6))]
    apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "p"}}}]}}
    size = len(nodes)
    objects = [
        [deployment("p", size, cpu="1", affinity=apart)],
        [deployment("p", size, cpu="1", **spread("p", HOSTNAME))],
        [deployment("p", 3, cpu="1", **spread("p", ZONE, minDomains=3))],
        [workload("Job", "j", 1, api="batch/v1", parallelism=size, backoffLimit=dice.choice((0, 6)))],
        [CLASS, workload("StatefulSet", "db", size, volumeClaimTemplates=DATABASE["spec"]["volumeClaimTemplates"])],
        [workload("DaemonSet", "agent", 1), deployment("p", 2 * size - 1, cpu="1")],
    ][seed % 6]
    label = (HOSTNAME, ZONE)[seed // 6]
    rest = labctl.simulate(nodes, objects)
    for value, loss in labctl.capacity(nodes, objects, survive=label).losses.items():
        ends = [
            labctl.simulate(nodes, objects, **{option: f"{label}={value}"}).workloads
            for option in ("lose", "unreachable")
        ]
        short = {
            name: each.running - min(end[name].running for end in ends)
            for name, each in rest.workloads.items()
            if "Daemon" not in name
        }
        whys = [each.why or "" for end in ends for each in end.values()]
        assert loss.pending == max(sum(each.pending for each in end.values()) for end in ends), value
        assert loss.short == {name: count for name, count in short.items() if count}, value
        assert not loss.pending or any(why.endswith(loss.message) for why in whys), value


def test_the_command(run, ask):
    file = saved("c", [*NODES, deployment("web", 9, cpu="1")])
    assert ask("capacity", file, "--pod", "web")["fits"] == 8
    assert ask("capacity", file, "--nodes-like", "a")["nodes"] == 1
    assert ask("capacity", file, "--survive", ZONE)["losses"]["x"]["pending"] == 4
    assert "8 more pods of Deployment default/web would fit" in run("capacity", file, "--pod", "web").stdout
    assert "Add 1 node like a" in run("capacity", file, "--nodes-like", "a").stdout
    assert "2 of its 2 nodes must not fail." in run("capacity", file, "--survive", "node", columns=200).stdout
    with pytest.raises(InputError, match="exactly one of --pod"):
        run("capacity", file, "--pod", "web", "--survive", "node")
