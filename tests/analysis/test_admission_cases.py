"""Changes whose verdict depends on validation and admission. The right results are those of a real 1.34.3 cluster."""

import shutil
from pathlib import Path

import pytest

import labctl
from labctl.common.errors import InputError
from labctl.kube.objects.kinds import amended
from tests.analysis.objects import deployment, node, pod, saved
from tests.analysis.test_check import NODES, cron_job, made

CASES = Path(__file__).parents[1] / "data/cases"
GPU = {"name": "main", "image": "pause", "resources": {"limits": {"nvidia.com/gpu": "1"}}}


def gate(case, file, **options):
    return labctl.simulate(CASES / case / "cluster.yaml", CASES / case / file, **{"namespace": case} | options)


@pytest.mark.parametrize(
    ("case", "file", "options", "words"),
    [
        ("ondelete-never-fits", "v2.yaml", {}, "Insufficient"),
        ("pod-security", "v2.yaml", {}, 'violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true)'),
        ("unknown-namespace", "app.yaml", {"namespace": "shpo"}, 'namespaces "shpo" not found'),
    ],
)
def test_it_fails(case, file, options, words):
    result = gate(case, file, **options)
    [why] = result.problems.values()
    assert result.verdict == "fail"
    assert words in why


@pytest.mark.parametrize(
    ("case", "file", "words"),
    [
        ("sts-service-name", "rendered.yaml", "spec.serviceName: field is immutable"),
        ("claim-grows-past-quota", "change.yaml", "exceeded quota"),
    ],
)
def test_the_api_refuses_it(case, file, words):
    with pytest.raises(InputError, match=words):
        gate(case, file)


@pytest.mark.parametrize(
    ("case", "file", "options"),
    [
        ("gpu-toleration-by-admission", "v2.yaml", {}),
        ("job-suspended-selector", "change.yaml", {}),
        ("unknown-namespace", "app.yaml", {"namespace": "default"}),
    ],
)
def test_it_passes(case, file, options):
    result = gate(case, file, **options)
    assert result.verdict == "pass"
    assert result.by_node()


def test_every_new_pod_tolerates_the_extended_resources_that_it_requests():
    cluster = CASES / "gpu-toleration-by-admission/cluster.yaml"
    assert labctl.simulate(cluster, drain="g2").verdict == "pass"
    for new in (pod("new", containers=[GPU]), deployment("new", 1, containers=[GPU])):
        assert labctl.simulate(cluster, new).verdict == "pass"


@pytest.mark.parametrize(("tolerations", "verdict"), [([{"key": "team", "operator": "Exists"}], "pass"), ([], "fail")])
def test_a_workloads_new_pods_get_the_tolerations_that_a_webhook_gave_its_old_ones(tolerations, verdict):
    nodes = [node(name, taints=[{"key": "team", "effect": "NoSchedule"}]) for name in "ab"]
    owner = amended(deployment("web", 1) | {"kind": "ReplicaSet"}, metadata={"name": "owner", "uid": "r"})
    running = amended(pod("web-1", owner="ReplicaSet", nodeName="a", tolerations=tolerations), metadata={"uid": "p"})
    assert labctl.simulate(nodes, owner, running, drain="a").verdict == verdict


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
@pytest.mark.parametrize(("cpu", "verdict"), [("4", "pass"), ("5", "fail")])
def test_an_on_delete_template_may_use_what_its_old_pods_free(kind, cpu, verdict):
    def version(cpu):
        spec = {"updateStrategy": {"type": "OnDelete"}, "replicas": 2 if kind == "StatefulSet" else None}
        return amended(deployment("db", 2, cpu=cpu) | {"kind": kind}, spec=spec)

    result = labctl.simulate(NODES, version("3"), version(cpu))
    assert (result.verdict, result.workloads[f"{kind}/default/db"].updated) == (verdict, 0)


@pytest.mark.parametrize("new", [pod("p"), deployment("web", 1), cron_job("nightly")])
def test_a_namespace_is_missing_only_from_a_full_list(new):
    listed = [made("v1", "Namespace", name, uid=name) for name in ("default", "kube-system")]
    new = amended(new, metadata={"namespace": "shop"})
    assert list(labctl.simulate(NODES, listed, new).problems) == ["Namespace/shop"]
    assert labctl.simulate(NODES, listed, new, ignore="Namespace/shop").verdict == "pass"
    assert labctl.simulate(NODES, listed, new, made("v1", "Namespace", "shop")).verdict == "pass"
    assert labctl.simulate(NODES, listed[:1], new).verdict == "pass"


def test_an_operators_resource_is_unknown():
    case = CASES / "operator-resource-passes"
    assert labctl.simulate(case / "nodes.yaml", case / "kafka.yaml").verdict == "unknown"


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"spec": {"instances": 3}}, "unknown"),
        ({"spec": {"pools": [{"resources": {"limits": {"cpu": 1}}}]}}, "unknown"),
        ({"spec": {"replicas": 3}, "uid": "u"}, "pass"),
        ({"spec": {"match": {"resources": {"kinds": ["Pod"]}}, "resources": ["pods"]}}, "pass"),
    ],
)
def test_which_custom_resources_are_unknown(fields, verdict):
    assert labctl.simulate(NODES, made("example.test/v1", "Thing", **fields)).verdict == verdict


def test_a_support_bundle_gets_an_answer_and_a_note(run):
    done = run("explain", CASES / "support-bundle/bundle", "--recursive", columns=500)
    assert "custom-resource-definitions.json: ignored" in done.stderr


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ('{"items": [{"metadata": {"uid": "u"}, "spec": {}}]}', "pass"),
        ('{"kind": "EventList", "apiVersion": "v1", "items": [{"metadata": {"uid": "u"', "pass"),
        ('["failed to list leases"]', "pass"),
        ('[{"metadata": {"uid": "u"}, "spec": {"containers": [{"image": "pause"}]}}]', "unknown"),
        ("apiVersion: example.test/v1\nkind: Thing\nspec: [", "unknown"),
    ],
)
def test_an_unusable_file_in_a_folder_is_unknown_if_it_may_matter(text, verdict, caplog):
    Path("d").mkdir()
    saved("d/nodes.json", NODES)
    Path("d/other.yaml").write_text(text)
    assert labctl.simulate("d").verdict == verdict
    assert "other.yaml: ignored" in caplog.text


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_to_be_unpacked(form):
    archive = shutil.make_archive("d/bundle", form, CASES / "support-bundle")
    for source in (archive, "d"):
        with pytest.raises(InputError, match=r"is an archive\. Unpack it"):
            labctl.simulate(source)
