"""Upgrades with Helm, and over snapshots. The folders' clusters were real, and so are the results expected of them."""

import copy
import json
from pathlib import Path

import pytest

import labctl
from labctl.analysis.inputs import files, snapshot_file
from labctl.cluster.files.fingerprints import redact_all
from labctl.common.errors import InputError
from labctl.kube.cluster import affects_scheduling
from labctl.kube.objects.kinds import LAST_APPLIED, is_stored, key
from tests.analysis.objects import deployment, node, pod

CASES = Path(__file__).parents[1] / "data" / "upgrades"


def objects(case, name):
    return list(files.read([CASES / case / name])[0].objects())


def snapshot(dump):
    return snapshot_file.saved_without_config(redact_all(dump), "1.34.3", {})


def gate(case, name, cluster=None, **options):
    return labctl.simulate(cluster or CASES / case / "cluster.yaml", CASES / case / name, namespace=case, **options)


def the(kind, listed):
    return next(obj for obj in listed if obj["kind"] == kind)


def of_release(obj, namespace, name="r", **annotations):
    release = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
    obj["metadata"]["annotations"] = obj["metadata"].get("annotations", {}) | release | annotations
    return obj


@pytest.fixture(params=["dump", "snapshot"])
def form(request):
    return snapshot if request.param == "snapshot" else list


def test_a_workload_is_assumed_to_roll_over_an_older_snapshot():
    result = gate("config-change-over-snapshot", "v2.yaml")
    [web] = result.workloads.values()
    assert (result.verdict, web.running, web.updated, web.pending) == ("fail", 3, 0, 1)


@pytest.mark.parametrize("name", ["cluster.yaml", "dump.json", None])
def test_nothing_changes_in_a_cluster_whose_deployments_were_restarted(name):
    case = "snapshot-after-restart"
    result = labctl.simulate(CASES / case / name if name else snapshot(objects(case, "dump.json")))
    assert (result.verdict, result.pods, result.changed) == ("pass", {}, [])


def restarted():
    """Return a real dump, and the last applied manifest of each of its Deployments."""
    dump = objects("snapshot-after-restart", "dump.json")
    applied = (obj["metadata"]["annotations"].get(LAST_APPLIED) for obj in dump if obj["kind"] == "Deployment")
    return dump, [json.loads(text) for text in applied if text]


EDITS = {
    "nothing": lambda template: None,
    "env": lambda template: template["spec"]["containers"][0].update(env=[{"name": "MODE", "value": "other"}]),
    "args": lambda template: template["spec"]["containers"][0].update(args=["-v"]),
    "annotation": lambda template: template["metadata"].update(annotations={"checksum/config": "b"}),
    "secret": lambda template: template["spec"].update(volumes=[{"name": "v", "secret": {"secretName": "b"}}]),
}


@pytest.fixture(params=["one run", pytest.param("every seed", marks=pytest.mark.slow)])
def runs(request):
    if request.param == "one run":
        request.getfixturevalue("one_run")


@pytest.mark.parametrize("edit", EDITS)
def test_a_snapshot_answers_as_its_dump_does(edit, runs):
    dump, manifests = restarted()
    for each in manifests:
        EDITS[edit](each["spec"]["template"])
    _, _, new_pods, _ = from_dump = answer(dump, manifests)
    assert answer(snapshot(dump), manifests) == from_dump
    assert bool(new_pods) == (edit != "nothing")


def dumps():
    """Yield each real dump in the tests' data, with the manifests that are beside it."""
    for path in sorted(CASES.parent.glob("*/*/cluster.*")):
        [file] = files.read([path])
        if snapshot_file.KEY not in file.documents[0] and all(map(is_stored, file.objects())):
            manifests = [each for each in path.parent.glob("*.yaml") if each.stem not in ("cluster", "snapshot")]
            yield pytest.param(path, manifests, id=path.parent.name)


def answer(*sources, **options):
    try:
        result = labctl.simulate(*sources, kube_version="1.34", **options)
    except InputError as error:
        return str(error)
    counts = {name: (each.wanted, each.running, each.updated, each.pending) for name, each in result.workloads.items()}
    return result.verdict, sorted(result.problems), len(result.pods), counts


@pytest.mark.parametrize(("path", "manifests"), list(dumps()))
def test_every_dump_and_its_snapshot_get_the_same_verdicts(path, manifests, runs):
    dump = [obj for obj in files.read([path])[0].objects() if affects_scheduling(obj)]
    taken, first_node = snapshot(dump), the("Node", dump)["metadata"]["name"]
    namespace = path.parent.name if any(key(obj).startswith(f"{path.parent.name}/") for obj in dump) else "default"
    for options in ({}, {"drain": first_node}, {"unreachable": first_node}):
        assert answer(taken, **options) == answer(dump, **options)
    for manifest in manifests:
        assert answer(taken, manifest, namespace=namespace) == answer(dump, manifest, namespace=namespace)


def test_a_snapshot_of_a_snapshot_is_the_same():
    once = redact_all(restarted()[0])
    assert redact_all(once) == once


def test_a_snapshot_differs_only_in_whole_template_digests_when_a_secret_does():
    def taken(secret):
        web = deployment("web", 1)
        web["metadata"] |= {"uid": "u", "annotations": {LAST_APPLIED: json.dumps(web)}}
        web["spec"]["template"]["metadata"]["annotations"] = {"hidden-name": secret}
        web["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "HIDDEN_NAME", "value": secret}]
        web["status"] = {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": f"denied: {secret}"}]}
        [found] = redact_all([web])
        return found["spec"]["template"]["metadata"]["annotations"]["labctl/digest"], json.dumps(found)

    (first, one), (second, other) = taken("hunter2"), taken("hunter3")
    assert (first != second, len(first)) == (True, 8)
    assert one.replace(first, "") == other.replace(second, "")
    assert "hidden" not in one.lower().replace('\\"hidden\\":', "")


def test_a_hook_replaces_its_last_run():
    result = gate("helm-hook-job", "v2.yaml")
    assert (result.verdict, result.workloads["Deployment/helm-hook-job/api"].updated) == ("pass", 1)


def hook(events, cpu, kind="Job", **annotations):
    obj = pod("hook", cpu, restartPolicy="Never")
    if kind == "Job":
        obj |= {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": obj["spec"]}}}
    obj["metadata"]["annotations"] = {"helm.sh/hook": events, **annotations}
    return obj


@pytest.mark.parametrize("kind", ["Job", "Pod"])
@pytest.mark.parametrize(
    ("events", "cpu", "installed", "verdict"),
    [
        ("pre-install", "3", False, "pass"),  # it ends before the Deployment needs the node
        ("post-install", "3", False, "fail"),
        ("pre-install", "5", False, "fail"),
        ("pre-upgrade", "5", False, "pass"),
        ("pre-install", "5", True, "pass"),
        ("pre-install, Pre-Upgrade", "5", True, "fail"),
        ("test", "5", True, "pass"),
        ("pre-delete,post-rollback", "5", True, "pass"),
        ("pre-upgrade,crd-install", "5", True, "pass"),  # Helm skips a hook with an unknown event
    ],
)
def test_a_hook_must_fit_when_helm_runs_it(kind, events, cpu, installed, verdict):
    web = deployment("web", 1, cpu="2")
    stored = [web | {"metadata": {"name": "web", "uid": "u"}}] * installed
    result = labctl.simulate(node("n"), *stored, hook(events, cpu, kind), web)
    assert result.verdict == verdict
    assert all("Helm waits for this hook" in why for why in result.problems.values())


def test_a_hook_that_helm_does_not_delete_first_is_not_passed():
    chart = objects("helm-hook-job", "v2.yaml")
    chart[0]["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = "hook-failed"
    result = labctl.simulate(CASES / "helm-hook-job" / "cluster.yaml", chart, namespace="helm-hook-job")
    assert "exists already" in result.problems["Job/helm-hook-job/migrate"]


def renamed(form, **release):
    cluster = objects("renamed-workload", "cluster.yaml")
    of_release(the("DaemonSet", cluster), **{"namespace": "renamed-workload"} | release)
    return gate("renamed-workload", "v2.yaml", form(cluster), helm_release="r")


def test_helm_removes_a_workload_that_the_chart_has_renamed(form):
    result = renamed(form)
    running = {name: each.running for name, each in result.workloads.items()}
    assert (result.verdict, running) == ("pass", {"DaemonSet/renamed-workload/node-exporter": 3})


@pytest.mark.parametrize("release", [{"name": "other"}, {"namespace": "other"}, {"helm.sh/resource-policy": "keep"}])
def test_helm_leaves_what_is_kept_or_belongs_to_another_release(form, release):
    assert renamed(form, **release).verdict == "fail"


def test_an_older_snapshot_cannot_show_what_helm_removes():
    result = gate("renamed-workload", "v2.yaml", helm_release="r")
    assert result.verdict == "unknown"
    assert "too old" in str(result.problems)


def test_a_misspelt_release_is_an_error():
    with pytest.raises(InputError, match='belongs to the Helm release "r"'):
        gate("helm-replicas-removed", "rendered.yaml", helm_release="q")


def test_helm_keeps_an_annotation_that_another_tool_set(form):
    case = "helm-keeps-others-fields"
    result = gate(case, "rendered.yaml", form(objects(case, "cluster.yaml")))
    assert (result.verdict, result.pods) == ("pass", {})


def test_an_annotation_that_may_be_the_charts_makes_the_verdict_unknown():
    case = "helm-keeps-others-fields"
    dump = [obj for obj in objects(case, "cluster.yaml") if obj["metadata"]["name"] != "web-866566db65"]
    result = gate(case, "rendered.yaml", dump)
    assert result.verdict == "unknown"
    assert "example.com/reloaded" in result.problems[f"Deployment/{case}/web"]


def test_a_chart_that_drops_replicas_leaves_one(form):
    case = "helm-replicas-removed"
    result = gate(case, "rendered.yaml", form(objects(case, "cluster.yaml")))
    assert (result.verdict, result.workloads[f"Deployment/{case}/web"].running) == ("pass", 1)


@pytest.mark.parametrize(
    ("owner", "verdict", "running"), [("helm", "pass", 1), ("kubectl", "pass", 4), (None, "unknown", 4)]
)
def test_replicas_stay_if_another_tool_set_them(form, owner, verdict, running):
    case = "helm-replicas-removed"
    dump = objects(case, "cluster.yaml")
    metadata = the("Deployment", dump)["metadata"]
    metadata["generation"] = 2
    if owner:
        release = {"f:metadata": {"f:annotations": {"f:meta.helm.sh/release-name": {}}}}
        metadata["managedFields"] = [
            {"manager": "helm", "operation": "Update", "fieldsV1": release | {"f:spec": {}}},
            {"manager": owner, "operation": "Update", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
        ]
    result = gate(case, "rendered.yaml", form(dump))
    assert (result.verdict, result.workloads[f"Deployment/{case}/web"].running) == (verdict, running)


@pytest.mark.parametrize(
    ("release", "verdict", "words"), [(None, "unknown", "kubectl apply drops it"), ("r", "fail", "Pending")]
)
def test_a_null_in_a_node_selector_depends_on_the_tool(release, verdict, words):
    folder = CASES / "null-node-selector"
    result = labctl.simulate(folder / "cluster.yaml", folder / "change.yaml", helm_release=release)
    assert result.verdict == verdict
    assert words in result.problems["Deployment/default/web"]


def test_a_null_that_changes_no_outcome_passes():
    web = deployment("web", 1)
    web["spec"]["template"]["metadata"]["annotations"] = {"note": None}
    assert labctl.simulate(node("n"), web).verdict == "pass"


def stuck_stateful_set():
    """Return a dump of an OnDelete StatefulSet whose env has changed, and its first manifest."""
    first = deployment("db", 1) | {"kind": "StatefulSet"}
    first["spec"]["updateStrategy"] = {"type": "OnDelete"}
    first["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "1"}]
    stored = json.loads(json.dumps(first).replace('"value": "1"', '"value": "2"'))
    stored["metadata"]["uid"] = "s"
    stored["status"] = {"currentRevision": "db-1", "updateRevision": "db-2"}
    owners = [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": True}]
    revisions = [
        {
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {"name": name, "uid": name, "ownerReferences": owners},
            "data": {"spec": {"template": copy.deepcopy(obj["spec"]["template"]) | {"$patch": "replace"}}},
        }
        for name, obj in (("db-1", first), ("db-2", stored))
    ]
    running = pod("db-0", nodeName="n")
    running["metadata"] |= {
        "uid": "p",
        "ownerReferences": owners,
        "labels": {"app": "db", "controller-revision-hash": "db-1"},
    }
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "uid": "n"}}
    return [namespace, node("n"), stored, running, *revisions], first


@pytest.mark.parametrize(("value", "updated"), [("1", 1), ("3", 0)])
def test_controller_revisions_tell_a_rollback_from_a_new_template(form, value, updated):
    dump, manifest = stuck_stateful_set()
    manifest["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = value
    assert labctl.simulate(form(dump), manifest).workloads["StatefulSet/default/db"].updated == updated


def test_a_revision_of_another_controller_keeps_no_data_and_a_damaged_one_is_an_error():
    dump, manifest = stuck_stateful_set()
    foreign = dump[-1] | {"metadata": {"name": "vm", "uid": "v"}, "data": {"spec": {"template": "hunter2"}}}
    assert "hunter2" not in str(redact_all([foreign]))
    dump[-1]["data"] = {"spec": {"template": "text"}}
    with pytest.raises(InputError, match=r"data\.spec\.template"):
        labctl.simulate(dump, manifest | {"spec": manifest["spec"] | {"replicas": 2}})


def test_a_release_with_no_files_is_not_passed():
    assert (
        labctl.simulate(
            CASES / "helm-replicas-removed" / "cluster.yaml", helm_release="r", namespace="helm-replicas-removed"
        ).verdict
        == "unknown"
    )


@pytest.mark.parametrize(("value", "accepted"), [("1", True), ("2", False)])
def test_a_job_whose_env_changes_is_refused(form, value, accepted):
    def job(value):
        spec = pod("p", restartPolicy="Never")["spec"]
        spec["containers"][0]["env"] = [{"name": "A", "value": value}]
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "j"},
            "spec": {"template": {"spec": spec}},
        }

    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "uid": "n"}}
    result = answer(form([namespace, node("n"), job("1") | {"metadata": {"name": "j", "uid": "u"}}]), job(value))
    assert result[0] == "pass" if accepted else "field is immutable" in result


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
def test_a_hook_can_use_a_claim_that_is_a_hook_too(mode):
    metadata = {"name": "scratch", "annotations": {"helm.sh/hook": "pre-install"}}
    spec = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}
    disk = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"}}
    disk |= {"provisioner": "disk.example.test", "volumeBindingMode": mode}
    user = hook("pre-install", "1", "Pod")
    user["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": "scratch"}}]
    assert labctl.simulate(node("n"), disk, claim, user).problems == {}


@pytest.mark.parametrize(("release", "running"), [("other", 3), ("r", 1)])
def test_a_stored_autoscaler_sets_the_minimum_unless_the_chart_drops_it(form, release, running):
    case = "helm-replicas-removed"
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3, "maxReplicas": 9}
    metadata = {"name": "web", "namespace": case, "uid": "h"}
    scaler = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}
    cluster = form([*objects(case, "cluster.yaml"), of_release(scaler, case, release)])
    assert gate(case, "rendered.yaml", cluster, helm_release="r").workloads[f"Deployment/{case}/web"].running == running


def test_an_env_value_that_is_edited_inside_a_dump_differs_from_its_revision():
    dump, _ = stuck_stateful_set()
    stored = the("StatefulSet", dump)
    stored["spec"]["updateStrategy"] = {}
    stored["status"]["currentRevision"] = the("Pod", dump)["metadata"]["labels"]["controller-revision-hash"] = "db-2"
    assert not labctl.simulate(dump).pods
    stored["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = "3"
    assert list(labctl.simulate(dump).pods) == ["default/db-0"]


@pytest.mark.parametrize(("backup", "refused"), [("daily", False), ("weekly", True)])
def test_a_changed_annotation_of_a_claim_template_is_refused(form, backup, refused):
    dump, manifest = stuck_stateful_set()
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    for obj, value in ((the("StatefulSet", dump), "daily"), (manifest, backup)):
        obj["spec"]["volumeClaimTemplates"] = [
            {"metadata": {"name": "d", "annotations": {"backup": value}}, "spec": spec}
        ]
    assert "daily" not in str(snapshot(dump))
    assert isinstance(answer(form(dump), manifest), str) == refused


def autoscaler(least, most, **metadata):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": least, "maxReplicas": most}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return head | {"metadata": {"name": "web", **metadata}, "spec": spec}


def test_a_dropped_autoscaler_goes_when_only_the_chart_names_the_namespace():
    old = deployment("web", 2) | {"metadata": {"name": "web", "namespace": "shop", "uid": "d", "generation": 1}}
    cluster = [node("a"), of_release(old, "shop"), of_release(autoscaler(1, 3, namespace="shop", uid="h"), "shop")]
    new = deployment("web", 50) | {"metadata": {"name": "web", "namespace": "shop"}}
    result = labctl.simulate(cluster, new, helm_release="r")
    assert (result.verdict, result.workloads["Deployment/shop/web"].wanted) == ("fail", 50)


@pytest.mark.parametrize("order", [list, reversed])
def test_an_applied_autoscaler_replaces_the_stored_one_in_any_order(order):
    cluster = [node("a"), deployment("web", 2) | {"metadata": {"name": "web", "uid": "d"}}, autoscaler(1, 3, uid="h")]
    result = labctl.simulate(*order([cluster, autoscaler(40, 50)]))
    assert (result.verdict, result.workloads["Deployment/default/web"].wanted) == ("fail", 40)


@pytest.mark.parametrize(("event", "verdict"), [("post-install", "fail"), ("test", "pass")])
def test_a_cron_job_that_is_a_hook_is_tried_if_helm_creates_it(event, verdict):
    job = {"spec": {"template": {"spec": pod("p", cpu="99", restartPolicy="Never")["spec"]}}}
    metadata = {"name": "backup", "annotations": {"helm.sh/hook": event}}
    hook = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata}
    assert labctl.simulate([node("a")], hook | {"spec": {"schedule": "@daily", "jobTemplate": job}}).verdict == verdict


def test_helm_removes_a_workload_that_was_edited_inside_the_dump():
    dump, _ = stuck_stateful_set()
    stored = of_release(the("StatefulSet", dump), "default")
    stored["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = "3"
    result = labctl.simulate(dump, deployment("web", 1), helm_release="r")
    assert (result.verdict, list(result.workloads)) == ("pass", ["Deployment/default/web"])


def test_changed_parameters_of_a_storage_class_are_refused(form):
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "ebs.csi.aws.com"}
    same = head | {"metadata": {"name": "fast"}, "parameters": {"type": "gp3", "encrypted": "true"}}
    cluster = form([node("a"), same | {"metadata": {"name": "fast", "uid": "c"}}])
    assert ("gp3" in json.dumps(cluster)) == (form is list)
    assert labctl.simulate(cluster, same).verdict == "pass"
    with pytest.raises(InputError, match="parameters: field is immutable"):
        labctl.simulate(cluster, same | {"parameters": {"type": "io2", "encrypted": "true"}})


def storage_class(uid=None, **parameters):
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "disk.example.test"}
    return head | {"metadata": {"name": "fast"} | ({"uid": uid} if uid else {}), "parameters": parameters}


def test_no_changed_parameter_looks_unchanged_in_a_snapshot():
    assert len({str(redact_all([storage_class("c", iops=str(number))])) for number in range(1000)}) == 1000


@pytest.mark.parametrize(
    ("name", "value", "verdict"),
    [
        ("restuserkey", "{}", "unknown"),
        ("url", "https://admin:{}@nas", "unknown"),
        ("options", "user=a,password={}", "unknown"),
        ("csi.storage.k8s.io/provisioner-secret-name", "{}", "pass"),
        ("kmsKeyId", "{}", "pass"),
    ],
)
def test_a_snapshot_keeps_nothing_of_a_credential_and_so_cannot_compare_it(name, value, verdict):
    one, other = (snapshot([node("a"), storage_class("c", **{name: value.format(each)})]) for each in ("1234", "4321"))
    assert (one == other) == (verdict == "unknown")
    assert labctl.simulate(one, storage_class(**{name: value.format("1234")})).verdict == verdict
