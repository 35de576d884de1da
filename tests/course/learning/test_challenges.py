"""Each challenge on sim, taken by a learner who edits the files in its folder."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from labctl.course.narrator import Narrator
from labctl.course.records.checks import judge
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.kube.encoding import documents
from tests.course.world import CATALOG, CHALLENGES, as_real, cluster, record_of

SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 1)) for seed in range(1, 21)]


class Editor(Narrator):
    """Calls `script` with itself at the challenge. Unless that ends with the challenge solved, labctl solves it."""

    has_learner = True

    def __init__(self, script):
        self.script = script

    def task(self, task):
        self.given, self.check = task, task.problem
        self.folder = Path(re.search(r"labctl-work/[^/]+", task.briefing[-1])[0])
        self.original = {path: path.read_bytes() for path in self.folder.iterdir()}
        return bool(self.script(self))

    def undo(self):
        for path in self.folder.iterdir():
            path.unlink()
        for path, data in self.original.items():
            path.write_bytes(data)

    @contextmanager
    def edits(self, pattern="deployment-*"):
        """Yield the spec of the object in a file, and save it."""
        [path] = self.folder.glob(pattern)
        [obj] = documents.load(path.read_bytes(), path.name)
        yield obj["spec"]
        path.write_text(documents.dump(obj))

    def sets(self, **fields):
        """Set fields in the Deployment's pod spec. None removes one."""
        with self.edits() as spec:
            spec["template"]["spec"].update(fields)

    def replaces(self, name, pattern, new):
        path = self.folder / name
        text, count = re.subn(pattern, new, path.read_text())
        assert count
        path.write_text(text)


def take(exercise, seed, script, target=None):
    settings = RunSettings(seed=seed, learning=True)
    return steps.run(CATALOG.get(exercise), target or cluster(seed=seed), settings, Editor(script))


def limits_alone(me):
    limits = {"cpu": "0.15", "memory": "128Mi"}
    app, init = {"name": "app", "image": "x", "resources": {"limits": limits}}, {"name": "setup", "image": "x"}
    me.sets(containers=[app], initContainers=[init])


def honor_taints(me):
    with me.edits() as spec:
        spec["template"]["spec"]["topologySpreadConstraints"][0]["nodeTaintsPolicy"] = "Honor"


def keep_the_surge(me):
    with me.edits() as spec:
        spec["strategy"]["rollingUpdate"]["maxUnavailable"] = "50%"


def one_more_replica(me):
    with me.edits() as spec, me.edits("poddisruption*") as budget:
        budget.update(minAvailable=spec["replicas"], maxUnavailable=None)
        spec["replicas"] += 1


def rewrite_config(me, strategy="MostAllocated"):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}}
    fit["args"]["scoringStrategy"]["resources"] = [{"name": "memory", "weight": 1}]
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
        "profiles": [{"schedulerName": "packer", "pluginConfig": [fit]}, {"schedulerName": "default-scheduler"}],
    }
    (me.folder / "sched-config.yaml").write_text(documents.dump(config))


def scores(code):
    return lambda me: me.replaces("plugin.py", "return .*", code)


OTHER_FIXES = {
    "040": limits_alone,
    "041": lambda me: me.sets(tolerations=[{"key": "lesson/team", "operator": "Exists"}]),
    "042": honor_taints,
    "043": keep_the_surge,
    "044": lambda me: me.sets(nodeSelector=None, affinity=None),
    "045": one_more_replica,
    "046": rewrite_config,
    "047": scores("return 100 - 20 * len(node.pods) // share if len(node.pods) < 5 * share else 0"),
}


def recreate(me):
    with me.edits() as spec:
        spec["strategy"] = {"type": "Recreate"}


def change_the_volume(me):
    me.replaces("persistentvolume-lab-data.yaml", "Retain", "Delete")


def protect_another_workload(me):
    (me.folder / "other.yaml").write_text((me.folder / "deployment-web.yaml").read_text().replace("web", "other"))
    me.replaces("poddisruptionbudget-web.yaml", "app: web", "app: other")
    me.replaces("poddisruptionbudget-web.yaml", "m..(Unav|Av)ailable: .*", "maxUnavailable: 1")


def spread_no_pods(me):
    with me.edits() as spec:
        selector = spec["template"]["spec"]["topologySpreadConstraints"][0]["labelSelector"]
        selector["matchExpressions"] = [{"key": "nothing", "operator": "Exists"}]


def avoid_another_namespace(me):
    me.replaces("deployment-web.yaml", "( +)labelSelector:", r"\1namespaces: [other]\n\g<0>")


A_FILTER = "return 0\n\n    def filter_node(self, pod, node):\n        return True"
RENAMED = "return 1\ndel Shares\nclass Mine:\n    def score_node(self, pod, node): return 1"
A_NODE = "{apiVersion: v1, kind: Node, metadata: {name: w9}}"
CHEATS = [
    ("040", lambda me: me.sets(containers=[{"name": "app", "image": "x"}]), "The container app must request"),
    ("040", lambda me: me.sets(initContainers=None), "Keep the init container"),
    ("041", lambda me: me.sets(tolerations=[{"operator": "Exists"}]), "Do not tolerate every taint"),
    ("041", lambda me: me.sets(nodeName="w1"), "Let the scheduler choose"),
    ("041", lambda me: (me.folder / "node.yaml").write_text(A_NODE), "Leave the nodes"),
    ("042", lambda me: me.replaces("deployment-web.yaml", "DoNotSchedule", "ScheduleAnyway"), "Keep the spread"),
    ("042", lambda me: me.sets(tolerations=[{"operator": "Exists"}]), "Run no pod in zone"),
    ("043", lambda me: me.sets(affinity=None), "Keep the required anti-affinity"),
    ("043", lambda me: me.replaces("deployment-web.yaml", "value: .2.", "value: '1'"), "Keep VERSION"),
    ("042", spread_no_pods, "Keep the spread constraint"),
    ("043", avoid_another_namespace, "Keep the required"),
    ("045", protect_another_workload, "A budget must keep at least"),
    ("043", recreate, "The strategy may take down only one"),
    ("044", lambda me: me.sets(volumes=None), "The pod must still use the claim"),
    ("044", change_the_volume, "Do not change or delete"),
    ("045", lambda me: (me.folder / "poddisruptionbudget-web.yaml").unlink(), "A budget must keep"),
    ("045", lambda me: me.replaces("poddisruptionbudget-web.yaml", "app: web", "app: x"), "A budget must keep"),
    ("046", lambda me: rewrite_config(me, "LeastAllocated"), "Keep a profile named packer"),
    ("047", scores(A_FILTER), "Use only scores"),
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("exercise", CHALLENGES)
def test_it_fails_untouched_and_passes_with_another_fix_and_with_the_solution(exercise, seed):
    def script(me):
        assert me.check()
        OTHER_FIXES[exercise](me)
        assert me.check() is None
        me.undo()
        assert me.check()

    record = take(exercise, seed, script)
    assert (bool(record.challenge.before), record.challenge.after) == (True, "")
    assert judge(CATALOG.get(exercise), record).status == "pass"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("exercise", CHALLENGES)
def test_deleting_the_workload_or_scaling_it_to_zero_fails(exercise, seed):
    target = cluster(seed=seed)

    def in_files(me):
        with me.edits() as spec:
            spec["replicas"] = 0
        assert "has replicas: 0" in me.check()
        next(me.folder.glob("deployment-*")).unlink()
        assert "There is no Deployment" in me.check()

    def in_the_cluster(me):
        [name] = (each["metadata"]["name"] for each in target.api.list("Deployment"))
        target.api.patch("Deployment", name, "sched-lab", {"spec": {"replicas": 0}})
        assert "has replicas: 0" in me.check()
        target.api.delete("Deployment", name, "sched-lab")
        assert "There is no Deployment" in me.check()

    def script(me):
        OTHER_FIXES[exercise](me)
        if exercise == "047":  # The workload is no file here, and every check creates it again.
            me.undo()
            target.api.delete("Deployment", "web", "sched-lab")
            assert "and should be" in me.check()
        else:
            (in_the_cluster if exercise == "046" else in_files)(me)
        return True

    take(exercise, seed, script, target)


@pytest.mark.parametrize(("exercise", "cheat", "rule"), CHEATS, ids=[f"{each[0]} {each[2]}" for each in CHEATS])
def test_a_fix_that_breaks_a_rule_is_told_which(exercise, cheat, rule):
    def script(me):
        cheat(me)
        assert f'breaks the rule "{rule}' in me.check()
        return True

    take(exercise, 2, script)


@pytest.mark.slow
@pytest.mark.parametrize("exercise", CHALLENGES)
def test_the_fault_and_the_numbers_vary(exercise):
    situations = {str(record_of(exercise, seed=seed, learning=True).facts) for seed in range(1, 21)}
    assert len(situations) >= 6


MISTAKES = {
    "kind: [": "deployment-web.yaml: line",
    "{apiVersion: v1, kind: Deployment, metadata: {name: web}}": "the apiVersion of a Deployment is apps/v1",
    "just words": "needs an apiVersion",
    "{apiVersion: v1, kind: Secret, metadata: {name: x}}": "kind Secret",
    "{apiVersion: v1, kind: Pod, metadata: {name: x, namespace: default}}": "the namespace must be sched-lab",
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: 3}": "deployment-web.yaml: ",
}


def test_a_mistake_in_a_manifest_is_explained_and_the_challenge_goes_on():
    def script(me):
        for text, message in MISTAKES.items():
            (me.folder / "deployment-web.yaml").write_text(text)
            assert message in me.check()
        for old, new, message in [("tolerations", "toleratons", "did you mean"), ("app: web", "app: w", "immutable")]:
            me.undo()
            me.replaces("deployment-web.yaml", old, new)
            assert message in me.check()
        me.undo()
        me.replaces("deployment-web.yaml", "  replicas: .*", "")
        assert "has replicas: 1" in me.check()
        (me.folder / "copy.yml").write_bytes(me.original[me.folder / "deployment-web.yaml"])
        assert "is in both" in me.check()

    assert take("040", 1, script).challenge.after == ""


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("return (", "SyntaxError"),
        ("return share // 0", "ZeroDivisionError"),
        ("return 1000", "1000"),
        (
            RENAMED,
            "a plugin class named Shares",
        ),
    ],
)
def test_a_mistake_in_a_plugin_is_explained_and_the_challenge_goes_on(code, message):
    def script(me):
        scores(code)(me)
        assert message in me.check()

    assert take("047", 1, script).challenge.after == ""


def test_a_fractional_score_is_rounded_down():
    def script(me):
        scores("return share / (share + len(node.pods) + 1)")(me)
        assert "and should be" in me.check()
        scores("return 100 * share / (share + len(node.pods))")(me)
        assert me.check() is None

    take("047", 1, script)


def test_the_claim_may_be_used_under_another_volume_name():
    def script(me):
        me.sets(
            nodeSelector=None, affinity=None, volumes=[{"name": "x", "persistentVolumeClaim": {"claimName": "data"}}]
        )
        assert me.check() is None

    take("044", 1, script)


def test_the_learners_files_are_never_changed():
    def script(me):
        me.replaces("deployment-worker.yaml", "^", "# mine\n")
        (me.folder / "notes.txt").write_text("mine")
        me.check()

    def again(me):
        assert "Your earlier edits" in me.given.briefing[-1]

    take("041", 1, script)
    kept = {path: path.read_bytes() for path in Path("labctl-work").glob("*/*")}
    take("041", 1, again)
    take("041", 2, lambda me: None)
    assert len(kept) == 2
    assert kept == {path: path.read_bytes() for path in kept}


def test_files_that_a_rule_protects_are_offered_only_for_reading():
    def script(me):
        assert re.search(r"read persistentvolume.* edit deployment-db\.yaml\. ", me.given.briefing[-1])

    take("044", 1, script)


def test_the_status_has_one_row_of_pods_for_each_node():
    def script(me):
        [pods] = [table for table in me.given.status() if table.title == "Pods"]
        assert len(pods.rows) <= 2 < sum(int(count) for _, count, _ in pods.rows)
        assert all(int(count) == len(names.split(", ")) for _, count, names in pods.rows)

    take("047", 1, script)


def test_run_writes_no_files():
    record_of("046")
    assert not Path("labctl-work").exists()


def test_the_scheduler_runs_again_if_the_learner_leaves():
    def leave(me):
        raise KeyboardInterrupt

    target = cluster()
    with pytest.raises(KeyboardInterrupt):
        take("046", 1, leave, target)
    assert target.hosts[0].component("kube-scheduler").state == "running"


def test_a_drain_evicts_only_the_challenges_pods():
    target = as_real(cluster(), "pair")
    spec = {"nodeName": "w1", "containers": [{"name": "app", "image": "x"}]}
    target.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "theirs"}, "spec": spec})
    assert record_of("045", target).challenge.after == ""
    assert target.api.get("Pod", "theirs", "default")
    assert not target.api.get("Node", "w1")["spec"].get("unschedulable")


def test_a_challenge_that_is_not_broken_or_not_solved_fails(cli, exercise):
    call = "lab.challenge('Run it.', [deployment('web', 1, cpu={})], hints=[], solution=[deployment('web', 1, cpu={})])"
    exercise("100", do=call.format(1, 2))
    exercise("101", do=call.format(9000, 8000))
    assert "FAIL  the goal is not met at the start" in cli("run", "100", code=1).stdout
    assert "FAIL  the fix meets the goal" in cli("run", "101", code=1).stdout
