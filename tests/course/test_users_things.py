"""An exercise leaves alone what the user has on the cluster, and tidies up however it ends."""

import json
import re

import pytest
from msgspec.structs import replace

from labctl.common.errors import LabError
from labctl.course.api.tasks.objects import adopting
from labctl.course.catalog import Catalog
from labctl.course.narrator import Narrator
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.kube.config import from_configz
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import LAST_APPLIED, amended
from labctl.lab import pod, priority_class
from labctl.surgery import status
from labctl.surgery.editing.change import FileEdit, SettingsChange
from labctl.surgery.session import begin
from tests.course.world import CATALOG, as_real, cluster, record_of, result_of
from tests.surgery import world as w

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def real():
    return as_real(cluster())


@pytest.fixture
def own(exercise, tmp_path):
    """Run an exercise that does this."""

    def run(target, do, **settings):
        exercise("100", do)
        return steps.run(Catalog(tmp_path).get("100"), target, RunSettings(tmp_path, **settings))

    return run


def profiles(target):
    config = from_configz(target.hosts[0].configz(), target.release)
    return {each["schedulerName"]: each.get(w.KNOB) for each in config.document["profiles"]}


def nodes(target):
    return [(node["metadata"]["labels"], node["spec"]) for node in target.api.list("Node")]


def theirs(name, **spec):
    return w.pod(name, "default", **spec)


def test_004_uses_the_users_zone_and_no_pod_of_theirs_takes_a_false_label(real):
    for name in ("w1", "w2"):
        real.api.patch("Node", name, None, {"metadata": {"labels": {ZONE: "rack-a"}}})
    record = record_of("004", real, keep=True)
    assert record.facts["labels"]["scheduled"][ZONE] == "rack-a"
    assert {labels.get(ZONE) for labels, _ in nodes(real)} == {None, "rack-a"}
    for number in range(4):
        real.api.create(theirs(f"meanwhile-{number}"))
    for found in real.api.list("Pod", "default"):
        assert found["spec"]["nodeName"]
        assert "lab-region" not in found["metadata"].get("labels", {}).values()


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("label(node, {'disk': 'hdd'})", "replace your label disk"),
        ("taint(node, 'team', 'lab')", "replace your taint team:NoSchedule"),
        ("untaint(node, 'team')", "remove your taint team:NoSchedule"),
    ],
)
def test_an_exercise_skips_rather_than_replace_a_label_or_taint(real, own, call, reason):
    taints = [{"key": "team", "value": "shop", "effect": "NoSchedule"}]
    real.api.patch("Node", "w1", None, {"metadata": {"labels": {"disk": "ssd"}}, "spec": {"taints": taints}})
    before = nodes(real)
    assert f"it would {reason} on w1" in own(real, f"node = lab.nodes()[1]; lab.{call}", keep=True).skipped
    assert nodes(real) == before


def daemon_set(**spec):
    made = w.deployment("agent") | {"kind": "DaemonSet", "metadata": {"name": "agent", "namespace": "default"}}
    del made["spec"]["replicas"]
    made["spec"]["template"]["spec"] |= spec
    return made


def their_pods(target):
    return {pod["metadata"]["uid"]: pod["metadata"].get("labels") for pod in target.api.list("Pod", "default")}


def without(label):
    terms = [{"matchExpressions": [{"key": label, "operator": "DoesNotExist"}]}]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"nodeSelector": {ZONE: "rack-a"}}, None),
        (without("lesson/rack"), "would cause the pod default/agent-"),
        (
            {"nodeSelector": {"lesson/rack": "lab-rack"}, "tolerations": [{"operator": "Exists"}]},
            "would make the DaemonSet agent start a pod on w1",
        ),
    ],
    ids=["selects the zone", "shuns a label", "selects a label"],
)
def test_004_changes_no_pod_of_a_daemon_set(real, spec, reason):
    real.api.patch("Node", "w1", None, {"metadata": {"labels": {ZONE: "rack-a"}}})
    real.api.create(daemon_set(**spec))
    before = their_pods(real)
    skipped = record_of("004", real, keep=True).skipped
    assert reason in skipped if reason else (before and not skipped)
    assert their_pods(real) == before


def test_a_no_execute_taint_may_evict_only_labctls_pods(own):
    target = cluster()
    do = "node = lab.pick(1)[0]; lab.place('x', pod('x', on=[node])); lab.taint(node, 'a', 'b', 'NoExecute')"
    assert not own(target, do).skipped
    steps.teardown(target)
    target.api.create(theirs("tenant", nodeName="w1"))
    assert "would cause the pod default/tenant to be deleted" in own(target, do).skipped
    assert target.api.get("Pod", "tenant", "default")


def test_a_controller_that_cannot_create_its_pods_ends_the_run_at_once(real):
    real.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "sched-lab"}})
    quota = {"metadata": {"name": "none", "namespace": "sched-lab"}, "spec": {"hard": {"pods": "0"}}}
    real.api.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    started = real.clock.now()
    with pytest.raises(LabError, match=r"cannot create its pods.*exceeded quota: none"):
        record_of("001", real)
    assert real.clock.now() - started < 20


def test_006_chooses_another_name_than_the_users_profile_or_scheduler(real):
    w.apply(real, SettingsChange(fields={f"profiles[packer].{w.KNOB}": 20}))
    real.api.create(theirs("waiting", schedulerName="heavy-packer"))
    assert result_of("006", real).status == "pass"
    assert profiles(real) == {"default-scheduler": None, "packer": 20, "packer-2": None, "heavy-packer-2": None}
    assert not real.api.get("Pod", "waiting", "default")["spec"].get("nodeName")
    steps.teardown(real)
    assert profiles(real) == {"default-scheduler": None, "packer": 20}


@pytest.mark.parametrize("name", ["mine", "default-scheduler"])
def test_an_exercise_skips_rather_than_replace_a_profile(real, own, name):
    w.apply(real, SettingsChange(fields={f"profiles[{name}].{w.KNOB}": 20}))
    before = w.files(real)
    record = own(real, f"lab.configure('x', profiles=[profile('{name}', weights={{'ImageLocality': 3}})])")
    assert f"it would replace your profiles[{name}]" in record.skipped
    assert w.files(real) == before


def test_an_exercise_skips_rather_than_schedule_the_pods_of_another_scheduler(real, own):
    real.api.create(theirs("waiting", schedulerName="volcano"))
    assert "default/waiting" in own(real, "lab.configure('x', profiles=[profile('volcano')])").skipped


def test_a_teardown_keeps_a_profile_that_was_applied_meanwhile(cli):
    cli("run", "006")
    cli("scheduler", "apply", "--set", f"profiles[mine].{w.KNOB}=20")
    cli("teardown")
    assert "Nothing to change" in cli("scheduler", "plan", "--set", f"profiles[mine].{w.KNOB}=20").stdout
    assert "Nothing to change" in cli("scheduler", "plan", "--unset", "profiles[packer]").stdout


class Paster(Narrator):
    """Pastes what `--step` prints."""

    def __init__(self, target):
        self.target, self.manifests = target, []

    def step(self, text, by_hand):
        command = by_hand()
        if command.startswith("kubectl create"):
            for obj in documents.load("\n".join(command.splitlines()[1:-1]).encode(), "pasted"):
                self.manifests.append(obj)
                self.target.api.create(obj)
        elif command.startswith("kubectl cordon"):
            self.target.api.patch("Node", command.split()[-1], None, {"spec": {"unschedulable": True}})


def test_what_step_prints_evicts_nobody_and_is_cleaned_up(real):
    real.api.create(priority_class("spare", -500))
    for name in ("w1", "w2"):
        spare = pod(name, cpu=300, nodeName=name, priorityClassName="spare")
        real.api.create(spare | {"metadata": {"name": name, "namespace": "default"}})
    before, paster = w.objects(real), Paster(real)
    record = steps.run(CATALOG.get("000"), real, RunSettings(), paster)
    assert record.placements["a tenant"].placed == 1
    steps.teardown(real, restore=True)
    assert w.objects(real) == before


def test_what_is_pasted_after_the_teardown_goes_with_the_next(real):
    before, paster = w.objects(real), Paster(real)
    steps.run(CATALOG.get("000"), real, RunSettings(), paster)
    steps.teardown(real)
    for obj in paster.manifests:
        real.api.create(obj)
    assert steps.has_work(real, restore=False)
    steps.teardown(real, restore=True)
    assert w.objects(real) == before


def test_an_exercise_on_a_copy_really_tears_down_what_it_says_that_it_does(real):
    record_of("001", real)
    steps.run(replace(CATALOG.get("011"), plugins="energy"), real)
    assert status.active_exercise(real) != "001"
    assert w.running_knob(real) == [0]


@pytest.mark.parametrize(
    "error", [OSError(5, "Input/output error"), RuntimeError(), GeneratorExit(), KeyboardInterrupt()]
)
def test_whatever_ends_a_run_the_nodes_are_given_back(real, error):
    class Failing(Narrator):
        def step(self, text, by_hand):
            if "barred" in text:
                raise error

    before = nodes(real)
    with pytest.raises((type(error), LabError)):
        steps.run(CATALOG.get("000"), real, RunSettings(), Failing())
    assert nodes(real) == before


def test_a_signal_that_comes_during_the_tidying_does_not_end_it(real):
    before = nodes(real)
    with pytest.raises(KeyboardInterrupt):
        record_of("000", w.failing(real, lambda call: call.operation == "delete", KeyboardInterrupt, after=False))
    assert nodes(real) == before
    assert not real.api.get("Pod", "tenant", "sched-lab")


def test_a_made_up_zone_is_taken_off_a_pod_that_tolerates_everything(real):
    record_of("004", real, keep=True)
    anywhere = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"kubernetes.io/hostname": "w1"}}
    real.api.create(theirs("agent", **anywhere))
    real.api.patch("Pod", "agent", "default", {"metadata": {"labels": {"app": "agent"}}})
    assert real.api.get("Pod", "agent", "default")["metadata"]["labels"][ZONE] == "lab-zone"
    steps.teardown(real)
    assert real.api.get("Pod", "agent", "default")["metadata"]["labels"] == {"app": "agent"}


def zoned(kind, **spec):
    """With a zone label of its own."""
    obj = theirs("agent", **spec)
    if kind == "Pod":
        applied = json.dumps({"metadata": {"name": "agent", "labels": {ZONE: "mine"}}})
        return amended(obj, metadata={"labels": {ZONE: "mine"}, "annotations": {LAST_APPLIED: applied}})
    template = {"metadata": {"labels": {"app": "agent", ZONE: "mine"}}, "spec": obj["spec"]}
    return amended(w.deployment("agent", 1), metadata={"namespace": "default"}, spec={"template": template})


ANYWHERE = {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"kubernetes.io/hostname": "w1"}}


@pytest.mark.parametrize("kind", ["Pod", "Deployment"])
def test_a_pod_that_arrives_meanwhile_gets_its_own_zone_back(real, kind):
    record_of("004", real, keep=True)
    real.api.create(zoned(kind, **ANYWHERE))
    assert [each["metadata"]["labels"][ZONE] for each in real.api.list("Pod", "default")] == ["lab-zone"]
    steps.teardown(real)
    assert [each["metadata"]["labels"][ZONE] for each in real.api.list("Pod", "default")] == ["mine"]


def test_a_pod_whose_own_zone_cannot_be_known_is_named(real):
    record_of("004", real, keep=True)
    managed = [{"manager": "client", "fieldsV1": {"f:metadata": {"f:labels": {f"f:{ZONE}": {}}}}}]
    real.api.create(amended(zoned("Pod", **ANYWHERE), metadata={"annotations": None, "managedFields": managed}))
    with begin(real, notes := w.Notes()) as session:
        session.clear()
    assert f"default/agent set {ZONE} itself" in notes.text


@pytest.mark.parametrize(
    ("spec", "zone", "status"), [(ANYWHERE, None, "skip"), ({}, None, "pass"), ({}, "rack-a", "skip")]
)
def test_004_skips_where_a_workload_could_lose_its_own_zone(real, spec, zone, status):
    for name in ("w1", "w2"):
        real.api.patch("Node", name, None, {"metadata": {"labels": {ZONE: zone}}})
    real.api.create(zoned("Deployment", **spec))
    result = result_of("004", real)
    assert result.status == status
    assert status == "pass" or "Deployment default/agent" in result.reason


@pytest.mark.parametrize("first", ["nothing", "teardown", "apply", "apply and teardown"])
@pytest.mark.parametrize(
    ("path", "old", "new"), [(w.MANIFEST, "100m", "200m"), (w.CONFIG, "\nkind:", "\nparallelism: 4\nkind:")]
)
def test_an_accepted_edit_is_kept_without_the_exercises_settings(real, first, path, old, new):
    host = real.hosts[0]
    record_of("006", real)
    w.edit(host, path, old, new)
    if "apply" in first:
        w.apply(real, SettingsChange(fields={"podMaxBackoffSeconds": 20}))
    if "teardown" in first:
        steps.teardown(real)
    before = {each: host.read(each) for each in (w.MANIFEST, w.CONFIG)}
    shown = {each.path: each.diff for each in status.restoration(real, accept=True).files}
    w.restore(real, accept=True)
    for each, data in before.items():
        made = FileEdit(each, data, host.read(each)).diff()
        assert re.findall(r"(?m)^[-+](?!--|\+\+).*", shown.get(each, "")) == re.findall(r"(?m)^[-+](?!--|\+\+).*", made)
    assert new.encode() in host.read(path)
    assert b"packer" not in host.read(w.CONFIG)
    assert list(profiles(real)) == ["default-scheduler"]


def test_an_accepted_api_server_manifest_loses_the_exercises_gate(real):
    host, path = real.hosts[0], w.MANIFEST.replace("scheduler", "apiserver")
    record_of("004", real)
    host.replace(path, host.read(path) + b"# mine\n")
    steps.teardown(real, restore=True, accept=True)
    assert b"# mine" in host.read(path)
    assert b"PodTopologyLabelsAdmission" not in host.read(path)


@pytest.mark.parametrize("is_users", [True, False])
def test_a_pod_that_no_task_named_is_deleted_only_on_labctls_own_cluster(is_users):
    target = as_real(cluster()) if is_users else cluster()
    with begin(target) as session:
        named = session.claim(w.pod("named"))
        adopt = adopting(target, session, [named])
        for name in ("named", "other"):
            target.api.create(w.pod(name))
        adopt()
        session.sweep()
    assert [each["metadata"]["name"] for each in target.api.list("Pod", "sched-lab")] == ["other"] * is_users


def test_a_learners_changes_to_nodes_are_listed_with_the_commands_that_undo_them():
    target, notes = as_real(cluster()), w.Notes()
    with begin(target, notes) as session:
        session.change_node("w1", labels={"lesson": "ours"})
        with session.reporting_node_edits():
            target.api.patch("Node", "w1", None, {"metadata": {"labels": {"lesson": None}}})
        assert notes.text == ""
        with session.reporting_node_edits():
            target.api.patch("Node", "cp", None, {"spec": {"taints": None}})
            target.api.patch("Node", "w2", None, {"spec": {"unschedulable": True}})
    assert notes.text.splitlines()[1:] == [
        "  kubectl taint --overwrite node cp node-role.kubernetes.io/control-plane=:NoSchedule",
        "  kubectl uncordon w2",
    ]
