"""Which release answers for a user's files, and what becomes of fields that the model does not know."""

import pytest

from labctl.common.errors import InputError
from labctl.kube.objects.types import ZONE
from labctl.kube.versions import gates, releases
from tests.analysis.objects import config, deployment, node, pod, pods, saved

GT = [{"key": "tier", "operator": "Gt", "value": "5"}]


def running(version, name="a", **options):
    made = node(name, **options)
    made["status"]["nodeInfo"] = {"kubeletVersion": version}
    return made


def stored(obj):
    return obj | {"metadata": obj["metadata"] | {"uid": obj["metadata"]["name"]}}


@pytest.mark.parametrize("version", ["1.31", "v1.31", "1.31.x", "v1.31.13-eks-ecaa3a6", "v1.31.0+k3s1", "1.31+"])
def test_any_spelling(version):
    assert releases.named(version) == releases.RELEASES["1.31"]


@pytest.mark.parametrize("version", ["", "latest", "2.0", "1.3", "1.31 1.32"])
def test_what_is_no_release(version):
    with pytest.raises(InputError):
        releases.named(version)


@pytest.mark.parametrize("release", releases.RELEASES.values(), ids=releases.RELEASES)
def test_the_modelled_gates_have_their_recorded_stages(release):
    assert gates.stages(release.minor) == {gate: each.stage for gate, each in gates.recorded(release.minor).items()}


@pytest.mark.parametrize("command", ["explain", "simulate"])
def test_the_newest_kubelet_gives_the_release(ask, run, command):
    file = saved("dump", [running("v1.30.1"), running("v1.31.13-eks-ecaa3a6", "b"), pod("p")])
    assert ask(command, file)["kubeVersion"] == "1.31.4"
    assert "Kubernetes 1.31.4" in run(command, file).stdout
    assert ask(command, file, "--kube-version", "1.36")["kubeVersion"] == "1.36.3"
    assert ask(command, saved("plain", [node("a"), pod("p")]))["kubeVersion"] == releases.DEFAULT.version


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"tolerations": GT}, "the toleration operator Gt"),
        ({"schedulingGroup": {"podGroupName": "crew"}}, "gang scheduling"),
        ({"tolerations": [{"key": "a", "operator": "SemverGt", "value": "1.0"}]}, "the unknown operator SemverGt"),
        ({"tolerations": [{"operator": "Exists", "expression": "true"}]}, "spec.tolerations[0].expression"),
        ({"volumes": [{"name": "v", "teapot": {}}]}, "spec.volumes[0].teapot"),
        ({"nodeSelectors": {"a": "b"}}, 'spec.nodeSelectors (did you mean "nodeSelector"?)'),
    ],
)
def test_a_newer_field_is_not_modelled_and_a_running_pod_still_counts(ask, spec, cause):
    odd = [stored(pod("odd", **spec)), stored(pod("old", cpu="4", nodeName="a", **spec))]
    owner = stored(deployment("idle", 0, **spec))
    answer = ask("explain", saved("dump", [node("a"), node("b"), *odd, owner, pod("p")]))
    assert cause in answer["notModelled"]["default/odd"]
    assert answer["pods"]["default/p"]["feasible"] == ["b"]


def test_a_near_miss_in_the_users_own_object_is_an_error_unless_the_release_is_newer(run, ask):
    taint = {"key": "a", "effect": "NoSchedule", "until": "dawn"}
    file = saved("mine", [node("a"), deployment("web", 1, nodeSelectors={"a": "b"}), pod("p")])
    with pytest.raises(InputError, match="nodeSelectors"):
        run("simulate", file)
    tainted = saved("more", [node("b", taints=[taint])])
    assert "nodeSelectors" in str(ask("simulate", file, tainted, "--kube-version", "1.99")["notModelled"])
    assert "until of a Node" in " ".join(run("simulate", file, tainted, "--kube-version", "1.99").stderr.split())


def test_a_resource_that_a_device_class_backs_is_not_modelled(ask):
    asking = pod("gpu")
    asking["spec"]["containers"][0]["resources"]["limits"] = {"example.test/gpu": 1}
    backing = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "gpu"}}
    file = saved(
        "dump", [node("a"), asking, pod("p"), backing | {"spec": {"extendedResourceName": "example.test/gpu"}}]
    )
    assert list(ask("explain", file, "--kube-version", "1.36")["notModelled"]) == ["default/gpu"]
    assert ask("explain", file, "--kube-version", "1.35")["notModelled"] == {}


@pytest.mark.parametrize(("release", "placed"), [("1.34", False), ("1.35", True)])
def test_a_pod_gets_its_nodes_zone_with_its_binding(ask, release, placed):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {ZONE: "z"}}}
    follower = pod("q", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    answer = ask("simulate", saved("dump", [node("a", zone="z"), pod("p"), follower]), "--kube-version", release)
    assert bool(answer["pods"]["default/q"]["node"]) == placed


def test_compare_varies_the_order_where_that_decides_ties(ask):
    file = saved("dump", [*map(node, "abcd"), *pods(1)])
    result = ask("compare", file, "--config", saved("same", config()), "--kube-version", "1.36")
    first = result["configs"][0]["nodes"]["a"]
    assert (first["first"], first["min"], result["identical"], result["tiesByLot"]) == (1, 0, True, False)


def test_a_gate_that_is_off_is_followed(ask):
    big = pod("p", resources={"requests": {"cpu": "9"}})
    header = {"version": 1, "kubeVersion": "1.34.3", "config": config()}
    for moved, feasible in (({}, []), ({"PodLevelResources": False}, ["a"])):
        dump = {"kind": "List", "labctl": header | {"featureGates": moved}, "items": [node("a"), big]}
        assert ask("explain", saved("dump", dump))["pods"]["default/p"]["feasible"] == feasible


@pytest.mark.parametrize("field", ["rackAffinity2030", "schedulingHints", "placementPolicy"])
def test_a_field_that_is_only_somewhat_like_a_known_one_stops_no_answer(ask, field):
    answer = ask("simulate", saved("mine", [node("a"), pod("odd", **{field: "x"}), pod("p")]))
    assert (field in answer["notModelled"]["default/odd"], answer["pods"]["default/p"]["node"]) == (True, "a")


def test_a_newer_releases_fields_of_nodes_and_controllers_are_named(run):
    worker, web = node("a"), deployment("web", 1)
    worker["spec"], web["spec"]["replicaFloor"] = {"quarantined": True}, 1
    said = " ".join(run("simulate", saved("mine", [worker, web]), "--kube-version", "1.99").stderr.split())
    assert "spec.quarantined of a Node" in said
    assert "spec.replicaFloor" in said


def test_a_newer_releases_unknown_plugin_in_a_given_config_is_a_warning(run):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Teapot"}]}}}
    given = saved("mine", [node("a"), pod("p")]), "--config", saved("new", config(profile))
    assert 'unknown plugin "Teapot"' in " ".join(run("simulate", *given, "--kube-version", "1.99").stderr.split())
