"""Changes that must not pass, because the input shows a risk to them. Each has a healthy twin that must."""

import copy

import pytest

import labctl
from labctl.analysis.inputs import snapshot_file
from labctl.analysis.simulate import seeds
from labctl.kube.objects.fields import merge
from tests.analysis.next_questions.objects import budget, stored
from tests.analysis.objects import deployment, node, pod
from tests.analysis.test_upgrades import of_release, snapshot
from tests.targets.helpers import obj

WEB = "Deployment/default/web"
NODES = [stored(obj("Namespace", "default")), stored(node("a")), stored(node("b"))]


@pytest.fixture(autouse=True)
def _few_seeds(monkeypatch):
    monkeypatch.setattr(seeds, "MOST_SEEDS", 2)


@pytest.fixture(params=[list, snapshot])
def form(request):
    return request.param


def owned(kind, name):
    return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}]


def replica_set(manifest, revision, replicas):
    name, spec = manifest["metadata"]["name"], manifest["spec"]
    labels = {"app": name, "pod-template-hash": revision}
    metadata = {"name": f"{name}-{revision}", "ownerReferences": owned("Deployment", name)}
    metadata["annotations"] = {"deployment.kubernetes.io/desired-replicas": str(spec["replicas"])}
    changes = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}
    return stored(copy.deepcopy(merge(manifest, {"kind": "ReplicaSet", "metadata": metadata, "spec": changes})))


def running(manifest, nodes, annotations=None, **admitted):
    """Return a Deployment as a dump has it, with a pod on each of `nodes`. Admission has given those other fields."""
    child = replica_set(manifest, "v1", manifest["spec"]["replicas"])
    name, template = child["metadata"]["name"], child["spec"]["template"]
    metadata = template["metadata"] | {"ownerReferences": owned("ReplicaSet", name), "annotations": annotations or {}}
    pods = [
        pod("p")
        | {"metadata": metadata | {"name": f"{name}-{at}"}, "spec": template["spec"] | admitted | {"nodeName": each}}
        for at, each in enumerate(nodes)
    ]
    return [stored(copy.deepcopy(manifest)), child, *map(stored, pods)]


def containers(cpu):
    return pod("p", cpu)["spec"]["containers"]


@pytest.mark.parametrize(("cpu", "verdict"), [("3", "fail"), ("1", "pass")])
@pytest.mark.parametrize("annotations", [None, {"vpaUpdates": "updated"}])
def test_a_replacement_gets_the_requests_that_admission_gave_the_running_pods(form, annotations, cpu, verdict):
    cluster = form([*NODES, *running(deployment("web", 2), "ab", annotations, containers=containers(cpu))])
    assert labctl.simulate(cluster, drain="a").verdict == verdict
    assert labctl.capacity(cluster, survive="node").losses["a"].survives == (verdict == "pass")


def test_a_replacement_does_not_get_the_requests_of_a_pod_that_was_resized_in_place():
    web = running(deployment("web", 2), "ab", containers=containers("3"))
    for each in web[2:]:
        each["metadata"]["generation"] = 2
    assert labctl.simulate(NODES, web, drain="a").verdict == "pass"


def test_a_replacement_gets_the_node_selector_that_admission_gave_the_running_pods(form):
    web = running(deployment("web", 1), "a", nodeSelector={"kubernetes.io/hostname": "a"})
    assert labctl.simulate(form([*NODES, *web]), drain="a").verdict == "fail"


@pytest.mark.parametrize(
    ("namespace", "cpu", "verdict"),
    [("default", "3500m", "unknown"), ("default", "1", "pass"), ("kube-system", "3500m", "pass")],
)
def test_a_new_workload_may_get_the_sidecar_of_its_namespace(form, namespace, cpu, verdict):
    sidecar = containers("1")[0] | {"name": "proxy"}
    cluster = form([*NODES, *running(deployment("api", 1), "a", containers=[*containers("500m"), sidecar])])
    result = labctl.simulate(cluster, merge(deployment("web", 1, cpu=cpu), {"metadata": {"namespace": namespace}}))
    assert result.verdict == verdict
    assert all("admission may add containers" in why for why in result.problems.values())


def refused(name, message):
    objects = running(deployment(name, 1), "")
    objects[1]["status"] = {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": message}]}
    return objects


@pytest.mark.parametrize(
    ("name", "message", "verdict"),
    [
        ("web", 'admission webhook "policy" denied the request', "unknown"),
        ("api", 'admission webhook "policy" denied the request', "pass"),
        ("api", 'pods "api-x" is forbidden: exceeded quota: team', "unknown"),
    ],
)
def test_a_policy_that_the_files_lack_may_refuse_the_new_pods(name, message, verdict):
    assert labctl.simulate(NODES, refused(name, message), deployment("web", 1, cpu="1")).verdict == verdict


def test_a_limit_range_that_the_files_lack_may_give_defaults():
    api = running(deployment("api", 1), "a", {"kubernetes.io/limit-ranger": "LimitRanger plugin set: cpu limit"})
    assert labctl.simulate(NODES, api, deployment("web", 1)).verdict == "unknown"
    limits = stored(obj("LimitRange", "team", spec={"limits": []}))
    assert labctl.simulate(NODES, api, limits, deployment("web", 1)).verdict == "pass"
    elsewhere = merge(obj("LimitRange", "team", spec={"limits": []}), {"metadata": {"namespace": "other"}})
    assert labctl.simulate(NODES, api, elsewhere, deployment("web", 1)).verdict == "unknown"


def quota(hard, used):
    return stored(obj("ResourceQuota", "team", spec={"hard": hard}, status={"hard": hard, "used": used}))


def test_a_quota_counts_the_workloads_that_the_dump_lacks():
    name, api = "count/deployments.apps", running(deployment("api", 1), "a")
    assert labctl.simulate(NODES, api, quota({name: "3"}, {name: "2"}), deployment("web", 1)).verdict == "pass"
    with pytest.raises(labctl.InputError, match="exceeded quota"):
        labctl.simulate(NODES, api, quota({name: "3"}, {name: "3"}), deployment("web", 1))


@pytest.mark.parametrize("name", ["services.loadbalancers", "services.nodeports"])
def test_a_quota_counts_load_balancers_and_node_ports(name):
    service = obj("Service", "web", spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
    assert labctl.simulate(NODES, quota({name: "1"}, {name: "0"}), service).verdict == "pass"
    with pytest.raises(labctl.InputError, match="exceeded quota"):
        labctl.simulate(NODES, quota({name: "1"}, {name: "1"}), service)


@pytest.mark.parametrize(("replicas", "verdict"), [(2, "pass"), (3, "fail")])
def test_replicas_that_are_edited_inside_a_dump_must_fit_the_quota(replicas, verdict):
    web = running(deployment("web", 1), "a")
    web[0]["spec"]["replicas"] = replicas
    assert labctl.simulate(NODES, web, quota({"pods": "2"}, {"pods": "1"})).verdict == verdict


@pytest.mark.parametrize(
    ("unread", "cpu", "verdict"), [(True, "3", "unknown"), (True, "1", "pass"), (False, "3", "pass")]
)
def test_an_autoscaler_that_could_not_be_listed_may_keep_the_replicas(unread, cpu, verdict):
    objects = [*NODES, *running(deployment("web", 4), "aabb")]
    cluster = snapshot_file.saved_without_config(
        objects, "1.34.3", {"HorizontalPodAutoscaler": "forbidden"} if unread else {}
    )
    labctl.simulate(cluster, save="saved.json")
    for source in (cluster, "saved.json"):
        assert labctl.simulate(source, deployment("web", 1, cpu=cpu)).verdict == verdict


def of_helm_3(web, taken):
    """Record in a stored Deployment that Helm 3 owns its containers, and that kubectl owns the fields `taken`."""
    ours = {"f:metadata": {"f:annotations": {"f:meta.helm.sh/release-name": {}}}}
    ours["f:spec"] = {"f:template": {"f:spec": {"f:containers": {}}}}
    of_release(web, "default")["metadata"]["managedFields"] = [
        {"manager": "helm", "operation": "Update", "fieldsV1": ours},
        {"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:spec": taken}},
    ]


@pytest.mark.parametrize(("earlier", "verdict"), [([{"key": "spot"}], "unknown"), (None, "pass")])
def test_helm_3_may_remove_a_field_that_another_tool_has_taken_over(form, earlier, verdict):
    tainted = stored(node("a", taints=[{"key": "spot", "effect": "NoSchedule"}]))
    web = running(deployment("web", 1, tolerations=[{"operator": "Exists"}]), "a")
    of_helm_3(web[0], {"f:template": {"f:spec": {"f:tolerations": {}}}})
    cluster = form([NODES[0], tainted, *web, replica_set(deployment("web", 1, tolerations=earlier), "v0", 0)])
    result = labctl.simulate(cluster, deployment("web", 1, cpu="1"))
    assert result.verdict == verdict
    assert all("Helm 3 removes" in why for why in result.problems.values())


def test_helm_3_may_reset_replicas_below_what_a_drain_needs(form):
    web, chart = running(deployment("web", 2), "ab"), merge(deployment("web", 2), {"spec": {"replicas": None}})
    of_helm_3(web[0], {"f:replicas": {}})
    cluster = form([*NODES, *web, stored(budget("web", minAvailable=1))])
    assert labctl.simulate(cluster, chart).verdict == "pass"
    assert labctl.simulate(cluster, chart, drain=["a", "b"], rolling=True).verdict == "unknown"


def test_a_change_that_is_too_large_for_more_seeds_gets_them_if_it_passes_narrowly(monkeypatch):
    monkeypatch.setattr(seeds, "MOST_SEEDS", 20)
    monkeypatch.setattr(seeds, "WORK_BUDGET", 0)
    pinned = pod("pinned", "3", nodeSelector={"kubernetes.io/hostname": "a"})
    results = [labctl.simulate(NODES, pod("free", "3"), pinned, seed=seed) for seed in range(4)]
    assert "pass" not in {each.verdict for each in results}
    assert "unknown" in {each.verdict for each in results}
    port = [containers("1")[0] | {"ports": [{"containerPort": 80, "hostPort": 80}]}]
    roomy = labctl.simulate([node(f"n{at}") for at in range(12)], [pod(f"p{at}", containers=port) for at in range(8)])
    assert (roomy.verdict, roomy.seeds) == ("pass", 1)


def test_a_node_port_that_another_service_has_is_refused(form):
    def service(name, port):
        return obj("Service", name, spec={"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]})

    cluster = form([*NODES, stored(service("api", 30080))])
    assert "already allocated" in labctl.simulate(cluster, service("web", 30080)).problems["Service/default/web"]
    assert labctl.simulate(cluster, service("api", 30080), service("web", 30081)).verdict == "pass"


@pytest.mark.parametrize(
    ("broken", "fix", "words"),
    [
        ({"securityContext": {"runAsUser": 0}}, {"securityContext": {"runAsNonRoot": False}}, "runAsUser 0"),
        (
            {"readinessProbe": {"httpGet": {"port": "http"}}},
            {"ports": [{"name": "http", "containerPort": 80}]},
            "Ready",
        ),
    ],
)
def test_a_container_that_can_never_start_or_be_ready_fails(broken, fix, words):
    def simulated(fields):
        containers = [{"name": "web", "image": "web", **fields}]
        web = deployment("web", 1, containers=containers, securityContext={"runAsNonRoot": True})
        return labctl.simulate(NODES, web)

    assert words in simulated(broken).problems[WEB]
    assert simulated(merge(broken, fix)).verdict == "pass"
