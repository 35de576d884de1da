"""What the verdict makes of edited copies, policies, ConfigMaps, unready nodes and dumps that leave kinds out."""

import json

import pytest

import labctl
from labctl.analysis.simulate import seeds
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import LAST_APPLIED
from tests.analysis.next_questions.objects import budget, stored
from tests.analysis.objects import deployment, node, pod, saved
from tests.analysis.test_risks import NODES, WEB, owned, running
from tests.analysis.test_upgrades import snapshot


@pytest.fixture(autouse=True)
def _one_seed(monkeypatch):
    monkeypatch.setattr(seeds, "MOST_SEEDS", 1)


def named(kind, version="v1", name="web", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def verdict(*files, **options):
    return labctl.simulate(*files, **options).verdict


def with_container(**fields):
    return {"containers": [{"name": "app", "image": "pause", **fields}]}


def cron_job(**spec):
    template = {"spec": {"restartPolicy": "Never", **spec}}
    return named("CronJob", "batch/v1", spec={"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}})


def hook(**spec):
    return merge(pod("web", **spec), {"metadata": {"annotations": {"helm.sh/hook": "post-install"}}})


def test_an_edited_copy_is_validated_and_a_dump_is_not():
    web = running(deployment("web", 1), "a")
    edited = merge(web[0], {"spec": {"template": {"spec": with_container(imagePullPolicy="Sometimes")}}})
    assert "Sometimes" in str(labctl.simulate([*NODES, *web], edited).problems)
    assert verdict([*NODES, *web], merge(web[0], {"spec": {"replicas": 2}})) == "pass"
    assert verdict([*NODES, edited], edited) == verdict(saved("dump.json", NODES), edited) == "pass"


def test_an_edited_copy_of_a_cron_job_is_tried():
    old, new = (stored(cron_job(**pod("web", cpu)["spec"])) for cpu in ("1", "9"))
    assert (verdict([*NODES, old], new), verdict([*NODES, new], new)) == ("fail", "pass")


@pytest.mark.parametrize("metadata", [{"uid": "1"}, {"ownerReferences": owned("Deployment", "web")}])
def test_a_config_map_with_a_uid_or_an_owner_is_validated_unless_it_is_in_the_dump(metadata):
    broken = merge(named("ConfigMap", data={"port": 80}), {"metadata": metadata})
    assert (verdict(saved("dump.json", NODES), broken), verdict([*NODES, broken])) == ("fail", "pass")


def admission_policy(resource="pods", action="Deny", **match):
    version, rule = "admissionregistration.k8s.io/v1", {"apiGroups": ["*"], "operations": ["CREATE"]}
    constraints = {"resourceRules": [rule | {"resources": [resource]}]}
    binding = {"policyName": "web", "validationActions": [action], "matchResources": match}
    return [
        named("ValidatingAdmissionPolicy", version, spec={"matchConstraints": constraints}),
        named("ValidatingAdmissionPolicyBinding", version, spec=binding),
    ]


def kyverno(kind="Pod", action="Enforce", **rule):
    rule |= {"match": {"any": [{"resources": {"kinds": [kind]}}]}, "validate": {"failureAction": action}}
    return [named("ClusterPolicy", "kyverno.io/v1", spec={"rules": [rule]})]


def gatekeeper(action=None, **match):
    spec = {"enforcementAction": action, "match": match}
    return [named("K8sRequiredLabels", "constraints.gatekeeper.sh/v1beta1", spec=spec)]


@pytest.mark.parametrize("policy", [admission_policy(), admission_policy("deployments"), kyverno(), gatekeeper()])
def test_an_enforced_policy_that_the_cluster_has_cannot_be_judged(policy):
    cluster, web = [*NODES, *(merge(each, {"metadata": {"uid": "1"}}) for each in policy)], deployment("web", 1)
    assert verdict(cluster, web) == "unknown"
    assert verdict(cluster, web, ignore=f"{policy[0]['kind']}/web") == verdict(NODES, [*policy, web]) == "pass"


@pytest.mark.parametrize(
    "policy",
    [
        admission_policy(action="Warn"),
        admission_policy("pods/exec"),
        admission_policy(namespaceSelector={"matchLabels": {"env": "prod"}}),
        kyverno(action="Audit"),
        kyverno("Ingress"),
        kyverno(exclude={"any": [{"resources": {"namespaces": ["def*"]}}]}),
        gatekeeper("dryrun"),
        gatekeeper(excludedNamespaces=["default"]),
        [named("ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1")],
    ],
)
def test_any_other_policy_is_only_named(policy, caplog):
    cluster = [*NODES, *(merge(each, {"metadata": {"uid": "1"}}) for each in policy)]
    assert verdict(cluster, deployment("web", 1)) == "pass"
    assert f"{policy[0]['kind']} (labctl runs no admission policy" in caplog.text


def reading(key, **more):
    return with_container(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "web", "key": key, **more}}}])


SECRET = named("Secret", stringData={"user": "hunter2"})


@pytest.mark.parametrize(
    "make", [lambda **spec: deployment("web", 1, **spec), cron_job, hook, lambda **spec: pod("web", **spec)]
)
def test_a_container_that_cannot_start_fails_in_any_kind_of_object(make):
    result = labctl.simulate(NODES, [SECRET, make(**reading("password"))])
    assert (result.verdict, '"password"' in str(result.problems), "hunter2" in str(result)) == ("fail", True, False)
    assert verdict(NODES, [SECRET, make(**reading("user"))]) == "pass"
    assert verdict(NODES, make(**with_container(securityContext={"runAsNonRoot": True, "runAsUser": 0}))) == "fail"


def test_a_pod_must_have_the_port_that_it_probes():
    assert verdict(NODES, pod("web", **with_container(readinessProbe={"tcpSocket": {"port": "http"}}))) == "fail"


def test_a_volume_needs_its_keys_only_if_it_is_mounted():
    volumes = [{"name": "files", "secret": {"secretName": "web", "items": [{"key": "password", "path": "p"}]}}]
    mounting = with_container(volumeMounts=[{"name": "files", "mountPath": "/files"}])
    assert verdict(NODES, [SECRET, pod("web", volumes=volumes, **mounting)]) == "fail"
    assert verdict(NODES, [SECRET, pod("web", volumes=volumes)]) == "pass"


def test_a_key_may_be_optional_or_come_from_elsewhere():
    web = deployment("web", 1, **reading("password"))
    assert verdict(NODES, [SECRET, deployment("web", 1, **reading("password", optional=True))]) == "pass"
    assert verdict(NODES, [named("Secret"), web]) == "unknown"
    metadata = {"uid": "1", "annotations": {LAST_APPLIED: json.dumps(SECRET)}}
    patched = merge(named("Secret", data={"password": "eA=="}), {"metadata": metadata})
    assert verdict([*NODES, patched], [SECRET, web]) == "pass"
    assert "next starts" in labctl.simulate([*NODES, *running(web, "a")], SECRET).problems[WEB]


@pytest.mark.parametrize(("status", "expected"), [("False", "unknown"), ("Unknown", "unknown"), ("True", "pass")])
def test_a_change_may_not_depend_on_a_node_that_is_not_ready(status, expected):
    cluster = [*NODES[:2], stored(merge(node("b"), {"status": {"conditions": [{"type": "Ready", "status": status}]}}))]
    assert verdict(cluster, deployment("web", 1, cpu="1"), save="saved.json") == "pass"
    for source in (cluster, "saved.json"):
        assert verdict(source, deployment("api", 2, cpu="3")) == expected


def test_a_dump_of_only_nodes_and_pods_cannot_judge_a_drain(caplog):
    web = running(deployment("web", 1), "a")
    dump = [*NODES[1:], *web[2:]]
    assert verdict(dump, deployment("api", 1)) == "pass"
    assert "leaves kinds out" in caplog.text
    assert verdict(dump, drain="a") == "unknown"
    assert verdict(dump, drain="a", ignore="PodDisruptionBudget/*") == "pass"
    assert verdict(dump, budget("api", minAvailable=1), drain="a") == verdict([*NODES, *web], drain="a") == "pass"


def test_a_claim_template_replaces_a_volume_without_a_claim_name():
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    web = deployment("web", 1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": ""}}])
    disks = named("StorageClass", "storage.k8s.io/v1", provisioner="disks.example.com")

    def with_template(name):
        templates = [{"metadata": {"name": name}, "spec": claim | {"storageClassName": "web"}}]
        return merge(web, {"kind": "StatefulSet", "spec": {"volumeClaimTemplates": templates}})

    assert verdict(NODES, disks, with_template("data"), save="saved.json") == "pass"
    assert verdict("saved.json", with_template("data")) == "pass"
    with pytest.raises(labctl.InputError, match="claimName"):
        verdict(NODES, disks, with_template("other"))


def test_a_service_that_changes_its_type_may_keep_the_old_fields_but_not_change_its_address():
    spec = {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}], "externalTrafficPolicy": "Local"}
    cluster = [*NODES, stored(named("Service", spec=spec | {"clusterIP": "10.0.0.1"}))]

    def applied(**changes):
        return named("Service", spec=spec | {"type": "ClusterIP"} | changes)

    assert verdict(cluster, applied()) == verdict(snapshot(cluster), applied()) == "pass"
    assert verdict(NODES, applied()) == verdict(cluster, applied(ports=[{"port": 80, "nodePort": 30081}])) == "fail"
    assert verdict(cluster, applied(externalTrafficPolicy="Cluster")) == "fail"
    assert "may not change once set" in str(labctl.simulate(cluster, applied(clusterIP="None")).problems)


def test_each_copy_of_a_pod_is_judged_under_its_own_name():
    def problems(*names, **spec):
        found = labctl.simulate(node("a"), *(pod(name, **spec) for name in names)).problems
        return [name for name in names if any(subject.endswith(f"/{name}") for subject in found)]

    assert problems("one", "two") == []
    assert problems("one", "Two", "three") == ["Two"]
    assert problems("one", "two", securityContext={"readOnlyRootFilesystem": True}) == ["one", "two"]
    assert problems("one", "two", securityContext={"runAsNonRoot": True, "runAsUser": 0}) == ["one", "two"]
