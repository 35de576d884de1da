"""Dumps, folders and pipes as people have them, through the commands."""

import json
from pathlib import Path

import pytest
import yaml

from labctl.common.errors import InputError
from tests.analysis.objects import PACKING, config, node, pod, saved

CASES = Path(__file__).parents[1] / "data/cases"
SMALL = CASES / "small"
NODES = SMALL / "nodes.yaml"
DATA = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]


def thing(api_version, kind, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}} | fields


def claim(name="data", **spec):
    wants = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}, "uid": "1"} if "volumeName" in spec else {}
    return thing("v1", "PersistentVolumeClaim", metadata={"name": name, **bound}, spec=wants | spec)


def test_an_in_tree_volume_holds_its_pod_to_its_zone(ask):
    message = ask("explain", CASES / "ebs-in-tree-pv-zone/input.yaml")["pods"]["default/db-0"]["message"]
    assert "1 Insufficient cpu, 2 node(s) didn't match PersistentVolume's node affinity" in message


def test_an_in_tree_class_provisions_as_a_csi_class_does(ask):
    folder = CASES / "eks-gp2-default-class"
    [outcome] = ask("simulate", folder / "before.yaml", folder / "app.yaml")["pods"].values()
    assert outcome["node"]


def test_an_old_volume_beside_a_new_one(ask):
    assert ask("simulate", NODES, SMALL / "ebs-mixed.yaml")["pods"]["default/new-db"]["node"]


def test_a_running_pod_whose_claim_the_files_lack_is_not_called_pending(labctl):
    done = labctl("simulate", NODES, SMALL / "claim-missing.yaml", "--reschedule", code=2)
    assert "hold no PersistentVolumeClaim" in done.stderr
    assert "Pending" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("objects", "kind"),
    [
        ([], "PersistentVolumeClaim"),
        ([claim(volumeName="pv")], "PersistentVolume"),
        ([claim(storageClassName="gp3")], "StorageClass"),
        ([claim()], "StorageClass"),
    ],
)
def test_what_is_missing_with_its_whole_kind_is_no_failure(ask, objects, kind):
    answer = ask("simulate", NODES, saved("app", [pod("p", volumes=DATA), pod("plain"), *objects]))
    assert list(answer["pods"]) == ["default/plain"]
    assert f"hold no {kind}." in answer["notModelled"]["default/p"]


def test_a_claim_that_a_running_pod_mounts_is_not_made_anew(ask):
    late = thing("storage.k8s.io/v1", "StorageClass", provisioner="d.test", volumeBindingMode="WaitForFirstConsumer")
    running = pod("db-0", nodeName="n1", volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "d-db-0"}}])
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": True}
    running["metadata"] |= {"uid": "1", "ownerReferences": [owner]}
    answer = ask("simulate", NODES, saved("dump", [late, running, pod("plain")]), "--lose", "n1")
    assert "PersistentVolumeClaim" in str(answer["notModelled"]), answer
    assert "default/db-0" not in answer["pods"]


def test_what_is_truly_missing_is_a_failure(ask):
    said = 'persistentvolumeclaim "data" not found'
    refused = {
        "conditions": [{"type": "PodScheduled", "status": "False", "message": f"0/2 nodes are available: {said}"}]
    }
    wants = pod("p", volumes=DATA)
    header = {"version": 2, "kubeVersion": "1.34.3", "config": None}
    for given in (
        [node("a"), wants, claim("other")],
        [node("a"), wants | {"status": refused}],
        {"kind": "List", "labctl": header, "items": [node("a"), wants]},
    ):
        assert said in ask("explain", saved("given", given))["pods"]["default/p"]["message"]


def test_a_volume_written_by_hand_needs_no_class(ask):
    small = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "storageClassName": "manual"}
    volume = thing("v1", "PersistentVolume", spec=small | {"hostPath": {"path": "/data"}})
    given = saved("app", [pod("p", volumes=DATA), claim(storageClassName="manual"), volume])
    assert "unbound immediate" in ask("explain", NODES, given)["pods"]["default/p"]["message"]


def test_a_passed_over_object_with_pod_templates_gets_a_note(run):
    assert (
        "ignored 1 of kind JobSet, with pod templates"
        in run("simulate", NODES, SMALL / "jobset.yaml", columns=500).stderr
    )
    knative = thing("serving.knative.dev/v1", "Service", spec={"template": {"spec": {"containers": [{}]}}})
    quiet = [thing("v1", "Secret"), thing("monitoring.coreos.com/v1", "ServiceMonitor", spec={})]
    notes = run("simulate", NODES, saved("app", [knative, *quiet]), columns=500).stderr
    assert notes.count("of kind") == notes.count("of kind Service, with pod templates") == 1


def test_every_other_kind_that_is_passed_over_is_named_once(run):
    database = thing("postgresql.cnpg.io/v1", "Backup", spec={"cluster": {"name": "db"}})
    given = saved("a", [database, thing("v1", "Secret")]), saved("b", [database, thing("v1", "ServiceAccount")])
    [note] = run("simulate", NODES, *given, "--check", columns=500).stderr.splitlines()
    assert "ignored: Backup.postgresql.cnpg.io (2), Secret (1), ServiceAccount (1). Pods that an operator" in note


def test_a_kustomization_in_a_folder(run):
    done = run("simulate", SMALL / "folder", "--topology", "fleet:2", "-o", "json", columns=500)
    assert "kustomization.yaml: ignored" in done.stderr
    assert [bool(each["node"]) for each in json.loads(done.stdout)["pods"].values()] == [True, True]


def test_a_cluster_info_dump(run):
    assert "ignored the logs" in run("simulate", SMALL / "info-dump.json", columns=500).stderr
    assert json.loads(run("simulate", SMALL / "info-dump.json", "-o", "json").stdout)["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("api_version", "kind", "hint"),
    [("apps/v1", "Deploymnet", 'mean "Deployment"'), ("v1", "pod", 'mean "Pod"'), ("apps/v1", "Job", "it is in batch")],
)
def test_a_kind_that_its_built_in_group_lacks_is_an_error(run, api_version, kind, hint):
    with pytest.raises(InputError, match=f'no kind "{kind}" in {api_version}.*{hint}'):
        run("simulate", NODES, saved("app", thing(api_version, kind)))


@pytest.mark.parametrize(
    ("api_version", "kind", "hint"),
    [
        ("app/v1", "Deployment", "it is in apps"),
        ("extensions/v1beta1", "Deployment", "it is in apps"),
        ("apps/v1beta1", "Deploymnet", 'mean "Deployment"'),
        (None, "Deploymnet", 'mean "Deployment"'),
    ],
)
def test_so_is_a_slip_outside_a_stable_group(run, api_version, kind, hint):
    with pytest.raises(InputError, match=f'no kind "{kind}".*{hint}'):
        run("simulate", NODES, saved("app", thing(api_version, kind)))


def test_a_version_that_is_no_longer_served_gets_a_warning(run):
    budget = thing("policy/v1beta1", "PodDisruptionBudget", spec={"minAvailable": 1, "selector": {}})
    assert "of policy/v1beta1 is read as policy/v1" in run("simulate", NODES, saved("app", budget), columns=500).stderr


def test_a_running_pod_s_namespace_selector_needs_the_namespaces_too(ask):
    term = {
        "labelSelector": {"matchLabels": {"app": "p"}},
        "namespaceSelector": {"matchLabels": {"team": "a"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    given = [node("a"), pod("old", nodeName="a", affinity=affinity), pod("p"), pod("plain")]
    answer = ask("explain", saved("c", given))
    assert list(answer["pods"]) == ["default/plain"]
    assert "hold no Namespace" in answer["notModelled"]["default/p"]
    namespace = thing("v1", "Namespace", metadata={"name": "default", "labels": {"team": "a"}})
    assert "anti-affinity" in ask("explain", saved("c", [*given, namespace]))["pods"]["default/p"]["message"]


@pytest.mark.parametrize("text", ["hunter2: a\nhunter2: b", '{"hunter2": 1, "hunter2": 2}'])
def test_a_file_that_is_no_config_has_no_key_quoted(run, text):
    Path("other").write_text(text)
    with pytest.raises(InputError, match="'Kind' is missing") as refusal:
        run("explain", NODES, "--config", "other")
    assert "hunter2" not in str(refusal.value)


def test_the_page_has_each_problem_that_the_check_has(run):
    rollout = thing("argoproj.io/v1alpha1", "Rollout", spec={"template": {"spec": {"containers": [{}]}}})
    run("simulate", NODES, saved("app", rollout), "--html", "page.html")
    assert "Rollout default/x" in Path("page.html").read_text()


def test_a_kind_that_may_be_newer_than_labctl_is_not(ask):
    newer = [
        thing("scheduling.k8s.io/v1alpha3", "Flock"),
        thing("apps/v1", "Flock", metadata={"name": "x", "uid": "1"}),
    ]
    assert ask("simulate", NODES, saved("app", [*newer, pod("p")]))["pods"]["default/p"]["node"]


@pytest.mark.parametrize("pipe", ["-", "/dev/stdin"])
def test_an_empty_pipe_is_an_error_beside_other_files(labctl, pipe):
    assert "Did the command" in labctl("simulate", NODES, pipe, stdin="---\n# Source: x\n", code=2).stderr


def test_a_config_inside_a_config_map(run, ask):
    held = thing("v1", "ConfigMap", data={"notes": "none", "config.yaml": yaml.safe_dump(config(PACKING))})
    Path("install.yaml").write_text(yaml.safe_dump_all([thing("v1", "ServiceAccount"), held]))
    cluster = saved("cluster", [node("a"), node("b"), pod("old", "2", nodeName="a"), pod("p")])
    assert ask("explain", cluster)["pods"]["default/p"]["best"] == ["b"]
    assert ask("explain", cluster, "--config", "install.yaml")["pods"]["default/p"]["best"] == ["a"]
    assert ask("scheduler", "check", "install.yaml")["accepted"]
    assert "give its file with --config" in run("explain", cluster, "install.yaml", columns=500).stderr

    for data, message in (({}, "no ConfigMap in it holds"), (held["data"] | {"b": json.dumps(config())}, "several")):
        with pytest.raises(InputError, match=message):
            run("explain", cluster, "--config", saved("other", held | {"data": data}))


def test_a_namespace_selector_needs_the_namespaces(ask):
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {},
        "namespaceSelector": {"matchLabels": {"a": "b"}},
    }
    near = pod("p", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    app = saved("app", [near, pod("plain")])
    assert "hold no Namespace" in ask("explain", NODES, app)["notModelled"]["default/p"]
    assert ask("explain", NODES, app, saved("ns", thing("v1", "Namespace")))["pods"]["default/p"]["message"]


@pytest.mark.parametrize("field", ["priorityClassName", "runtimeClassName"])
def test_a_pod_whose_class_is_missing_with_its_kind_blocks_no_other(run, ask, field):
    app = saved("app", [pod("p", **{field: "special"}), pod("plain")])
    answer = ask("simulate", NODES, app)
    assert "special, and the files hold none" in answer["notModelled"]["default/p"]
    assert list(answer["pods"]) == ["default/plain"]
    others = [thing("scheduling.k8s.io/v1", "PriorityClass", value=1), thing("node.k8s.io/v1", "RuntimeClass")]
    with pytest.raises(InputError, match=field):
        run("simulate", NODES, app, saved("classes", others))
