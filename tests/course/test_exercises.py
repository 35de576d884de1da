import json

import pytest
from msgspec.structs import replace

from labctl.common.errors import InputError
from labctl.course.api.workloads import NAMESPACE, pod, priority_class
from labctl.course.narrator import Narrator
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.kube.versions.releases import RELEASES
from labctl.lab import deployment, profile
from tests.course.world import CATALOG, CHALLENGES, IDS, as_real, cluster, named, record_of, result_of

# All that a release lacks, besides a source tree.
LACKING = {
    "1.25": ["no such node", "004", "029", "sidecar", "attempts at the gated pod", "Honor", "matchLabelKeys"],
    "1.29": ["no such node", "004", "029", "matchLabelKeys"],
    "1.30": ["004", "029", "matchLabelKeys"],
    "1.31": ["004", "029"],
    "1.32": ["004", "029"],
    "1.33": ["029"],
}
# These exercises have no outputs recorded from these releases. Before 1.33, `local` evicts no pod for a taint.
NEWER = (*CHALLENGES, "024", "025", "026", "027", "028", "029")
UNRECORDED = dict.fromkeys(["1.25", "1.29", "1.30", "1.31", "1.32"], ("026", "028")) | {"1.35": NEWER, "1.36": NEWER}


def skips(results):
    found = [result["id"] for result in results if result["status"] == "skip" and result["reason"]]
    checks = [check for result in results for check in result["checks"] if check["status"] == "skip"]
    return sorted(found + [check["name"].partition(":")[0] for check in checks if "--source" not in check["reason"]])


@pytest.mark.parametrize(
    ("release", "dry"),
    [
        pytest.param(name, dry, marks=[] if name == "1.34" and not dry else pytest.mark.slow)
        for name in RELEASES
        for dry in (False, True)
    ],
)
def test_the_course_passes_on_sim(labctl, release, dry):
    for command in [["run", "--all", "--dry-run"]] if dry else [["run", "--all"], ["verify"]]:
        results = json.loads(labctl(*command, "--kube-version", release, "-o", "json").stdout)["exercises"]
        assert [result["id"] for result in results] == IDS
        unrecorded = [result for result in results if result["id"] in UNRECORDED.get(release, [])]
        assert all(result["status"] == "pass" and skips([result]) for result in unrecorded)
        assert skips([each for each in results if each not in unrecorded]) == sorted(LACKING.get(release, []))


@pytest.mark.binaries
def test_the_course_passes_on_real_binaries(labctl):
    try:
        results = json.loads(labctl("run", "--all", "--on", "local", "-o", "json", timeout=900).stdout)["exercises"]
        assert [result["status"] for result in results] == ["pass"] * len(IDS)
        assert skips(results) == []
        labctl("verify", "--on", "local")
        labctl("teardown", "--restore", "--on", "local")
    finally:
        labctl("local", "down")


@pytest.mark.slow
@pytest.mark.parametrize("exercise", IDS)
def test_it_passes_first_twice_and_after_any_other(exercise):
    target = cluster()
    assert result_of(exercise, target).status == "pass"
    for other in IDS:
        assert [result_of(each, target).status for each in (other, exercise)] == ["pass", "pass"], other


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
def test_no_check_depends_on_how_ties_fall(seed):
    target = cluster(seed=seed)
    assert [named(result_of(each, target, seed=seed + 100), "fail") for each in IDS] == [[]] * len(IDS)


def test_011_has_the_numbers_that_its_plugins_imply():
    record = record_of("011")
    # Equal nodes and default spreading give half each. The sixth replica meets five on the solar node, where it gets
    # 100 x 10 from GreenEnergy, and the other node gets none.
    assert record.placements["default"].counts == {"w1": 3, "w2": 3}
    assert record.placements["with the Filter"].counts == record.placements["with the Score"].counts == {"w2": 6}
    scores = record.verdicts["with the Score"].scores
    assert (scores["w1"]["GreenEnergy"], scores["w2"]["GreenEnergy"]) == (0, 1000)


def test_an_exercise_with_plugins_in_the_clusters_own_scheduler_runs_on_a_copy():
    def do(lab):
        lab.label(lab.pick(2)[1], {"lesson/energy": "solar"})
        lab.configure("plugins", profiles=[profile("green", weights={"GreenEnergy": 10})])
        lab.place("web", deployment("web", 4, schedulerName="green"))

    target = as_real(cluster())
    before = target.state()
    record = steps.run(replace(CATALOG.get("011"), plugins="energy", do=do, observe=lambda lab: None), target)
    assert record.placements["web"].counts == {"w2": 4}
    assert (target.state().objects, target.state().hosts) == (before.objects, before.hosts)


@pytest.mark.parametrize("exercise", [each for each in IDS if each not in ("005", "023", "028", "029")])
def test_on_a_real_pair_it_passes_and_leaves_nothing_in_the_way(exercise):
    target = as_real(cluster(), "pair")
    nodes = [(node["metadata"]["labels"], node["spec"]) for node in target.api.list("Node")]
    assert named(result_of(exercise, target), "fail") == []
    assert [(node["metadata"]["labels"], node["spec"]) for node in target.api.list("Node")] == nodes
    assert not [each for each in target.api.list("Pod") if each["spec"]["containers"][0]["resources"].get("requests")]


def test_keep_leaves_the_cordon():
    target = as_real(cluster())
    record_of("000", target, keep=True)
    assert target.api.get("Node", "w1")["spec"]["unschedulable"]
    steps.teardown(target)
    assert not target.api.get("Node", "w1")["spec"].get("unschedulable")


@pytest.mark.parametrize("exercise", ["005", "029"])
def test_it_skips_where_nodes_cannot_be_made_up(exercise):
    target = as_real(cluster())
    result = result_of(exercise, target)
    assert (result.status, result.reason) == ("skip", "needs fake nodes, which only sim and local can have")
    assert steps.teardown(target).exercise is None


def test_no_noexecute_taint_is_added_to_a_real_cluster():
    target = as_real(cluster())
    assert "NoExecute: only the tolerant pod stays" in named(result_of("026", target), "skip")
    assert result_of("028", target).reason == "needs fake nodes, which only sim and local can have"


def test_028_is_torn_down_after_an_interruption_with_the_node_unreachable():
    class Leaves(Narrator):
        def ask(self, question):
            raise KeyboardInterrupt

    target = cluster()
    with pytest.raises(KeyboardInterrupt):
        steps.run(CATALOG.get("028"), target, RunSettings(), Leaves())
    steps.teardown(target)
    assert target.api.list("Pod", NAMESPACE) == []
    assert not target.api.get("Node", "w1")["spec"].get("taints")


def test_too_few_nodes_is_a_skip_with_the_reason():
    assert result_of("009", topology="fleet:1").reason == "needs 2 untainted nodes, and there are 1"


def test_another_patch_release_skips_only_wording():
    target = as_real(cluster())
    target.version = "1.34.1"
    result = result_of("007", target)
    assert result.status == "pass"
    assert "plain: the reason" in named(result, "skip")
    assert "plain: placed and pending" in named(result, "pass")


@pytest.fixture
def crowded():
    """Each worker holds someone else's pod, of a priority that any ordinary pod could evict."""
    target = as_real(cluster())
    target.api.create(priority_class("spare", -500))
    for node in ("w1", "w2"):
        spare = pod(f"spare-{node}", cpu=300, nodeName=node, priorityClassName="spare")
        target.api.create(spare | {"metadata": {"name": f"spare-{node}", "namespace": "default"}})
    return target


@pytest.mark.parametrize("exercise", ["000", "007", "008"])
def test_no_exercise_evicts_a_pod_that_it_did_not_make(crowded, exercise):
    assert result_of(exercise, crowded).status == "pass"
    assert len(crowded.api.list("Pod", "default")) == 2


def test_010_skips_where_someone_else_could_be_the_victim(crowded):
    assert "could evict default/spare-w1" in result_of("010", crowded).reason
    assert (len(crowded.api.list("Pod", "default")), crowded.api.list("Pod", NAMESPACE)) == (2, [])


def test_a_restore_that_drift_stops_changes_nothing():
    target, manifest = cluster(), "/etc/kubernetes/manifests/kube-scheduler.yaml"
    assert not steps.has_work(target, restore=True)
    record_of("001", target)
    target.hosts[0].replace(manifest, target.hosts[0].read(manifest) + b"# mine\n")
    with pytest.raises(InputError, match="# mine"):
        steps.teardown(target, restore=True)
    assert len(target.api.list("Pod", NAMESPACE)) == 20
    steps.teardown(target)
    assert (steps.has_work(target, restore=False), steps.has_work(target, restore=True)) == (False, True)
