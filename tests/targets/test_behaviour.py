"""What sim and local must both do. One module, so that each real control plane starts once."""

import re

import pytest

from labctl.common.errors import ApiError, TargetError
from labctl.kube.component.descriptor import APISERVER, SCHEDULER
from labctl.targets.base import MANIFESTS, Access, FileInfo
from labctl.targets.fake_nodes import CONTROL_PLANE, CORDON_TAINT, condition
from labctl.targets.fakes import topology
from labctl.targets.fakes.manifests import SCHEDULER_KUBECONFIG
from tests.targets.helpers import CONFIG, config, configure, manifest, obj, path_of, percentage, pod_spec, until

GPU = {"name": "c", "image": "pause", "resources": {"requests": {"example.com/gpu": "1"}}}
ON_W1 = {"kubernetes.io/hostname": "w1"}


class TestFiles:
    def test_create_is_exclusive_and_makes_folders(self, host):
        assert host.create("/var/a b/$(x)", b"one", Access(0o640))
        assert not host.create("/var/a b/$(x)", b"two")
        assert host.read("/var/a b/$(x)") == b"one"
        assert host.stat("/var/a b/$(x)") == FileInfo("file", Access(0o640))
        assert host.stat("/var/a b").kind == "folder"
        assert host.read("/var/a b") is None

    def test_remove_takes_files_and_empty_folders_only(self, host):
        host.replace("/srv/deep/.hidden", b"")
        host.replace("/srv/deep/b", b"")
        host.remove("/srv/deep")
        assert (host.list("/srv"), host.list("/srv/deep")) == (["deep"], [".hidden", "b"])
        for path in ("/srv/deep/.hidden", "/srv/deep/b", "/srv/deep", "/srv/never"):
            host.remove(path)
        assert (host.list("/srv"), host.list("/srv/deep"), host.stat("/srv/deep")) == ([], [], None)

    @pytest.mark.parametrize("path", [MANIFESTS, f"{SCHEDULER_KUBECONFIG}/below", "relative"])
    def test_impossible_writes_fail(self, host, path):
        with pytest.raises(TargetError):
            host.replace(path, b"x")


CRASHES = {
    "no mount": (config(), None, [], f'"command failed" err="open {CONFIG}: no such file or directory"'),
    "range": (
        config(percentageOfNodesToScore=101),
        "File",
        [],
        'err="percentageOfNodesToScore: Invalid value: 101: not in valid range [0-100]"',
    ),
    "unknown field": (config(Parallelism=1), "File", [], r'err="strict decoding error: unknown field \"Parallelism\""'),
    "no kubeconfig": (config(clientConnection={}), "File", [], 'try setting KUBERNETES_MASTER environment variable"'),
    "unmounted kubeconfig": (
        config(clientConnection={"kubeconfig": "/etc/other"}),
        "File",
        [],
        'err="stat /etc/other: no such file or directory"',
    ),
    "extender": (
        config(extenders=[{"urlPrefix": "https://127.0.0.1:1", "tlsConfig": {"caFile": "/missing"}}]),
        "File",
        [],
        "couldn't build extenders: open /missing: no such file or directory",
    ),
    "flag": (config(), "File", ["--profling=1"], "Error: unknown flag: --profling"),
    "gate": (config(), "File", ["--feature-gates=Nope=true"], "unrecognized feature gate: Nope"),
}


class TestKubelet:
    def test_only_a_change_to_the_pod_restarts_it(self, target, host):
        configure(target, host, percentageOfNodesToScore=7)
        first = host.component(SCHEDULER)
        assert (first.state, first.revision, percentage(host)) == ("running", "1", 7)
        host.replace(CONFIG, config(percentageOfNodesToScore=8))
        host.replace(path_of(SCHEDULER), b"# a comment\n" + host.read(path_of(SCHEDULER)))
        assert (host.component(SCHEDULER), percentage(host)) == (first, 7)
        configure(target, host, revision="2", percentageOfNodesToScore=8)
        assert host.component(SCHEDULER).process != first.process
        assert (host.component(SCHEDULER).revision, percentage(host)) == ("2", 8)
        assert host.configz()["componentconfig"]["ClientConnection"]["Kubeconfig"] == SCHEDULER_KUBECONFIG

    def test_a_copy_replaces_the_pod_unless_it_has_a_leading_dot(self, target, host):
        old = host.read(path_of(SCHEDULER))
        host.create(f"{MANIFESTS}/.kube-scheduler.yaml", old)
        configure(target, host, percentageOfNodesToScore=7)
        assert percentage(host) == 7
        host.create(f"{MANIFESTS}/kube-scheduler.yaml.bak", old)
        configure(target, host, revision="2", percentageOfNodesToScore=8)
        assert (host.component(SCHEDULER).revision, percentage(host)) == (None, 0)

    @pytest.mark.parametrize(("data", "mount", "flags", "words"), CRASHES.values(), ids=CRASHES)
    def test_a_crash_ends_the_log_with_its_cause(self, target, host, data, mount, flags, words):
        host.replace(CONFIG, data)
        host.replace(path_of(SCHEDULER), manifest(target, f"--config={CONFIG}", *flags, revision="x", mount=mount))
        found = host.component(SCHEDULER)
        assert (found.state, found.revision, host.configz()) == ("crashed", "x", None)
        assert words in found.cause
        assert host.log(SCHEDULER).rstrip().endswith(found.cause)

    def test_nothing_is_scheduled_until_a_cured_config_ends_the_crash_loop(self, target, host, space):
        configure(target, host, percentageOfNodesToScore=101)
        space.pod("p")
        target.clock.sleep(0.3)
        assert space.get("p")["status"].get("conditions") is None
        host.replace(CONFIG, config())
        assert space.running("p")

    @pytest.mark.parametrize(
        ("mount", "state", "left"),
        [("File", "starting", None), ("FileOrCreate", "crashed", "file"), ("", "crashed", "folder")],
    )
    def test_a_mounted_file_is_missing(self, target, host, mount, state, left):
        host.replace(path_of(SCHEDULER), manifest(target, f"--config={CONFIG}", mount=mount))
        info, found = host.stat(CONFIG), host.component(SCHEDULER)
        assert (found.state, info and info.kind) == (state, left)
        assert ("hostPath type check failed" in found.cause) == (mount == "File")

    def test_a_damaged_manifest_stops_the_pod(self, host):
        host.replace(path_of(SCHEDULER), host.read(path_of(SCHEDULER))[:90])
        assert (host.component(SCHEDULER).state, host.configz(), host.log(SCHEDULER)) == ("absent", None, "")

    def test_a_misspelt_binary_never_starts(self, host):
        host.replace(path_of(SCHEDULER), host.read(path_of(SCHEDULER)).replace(b"- kube-scheduler", b"- kube-schedulr"))
        assert host.component(SCHEDULER).cause.startswith('exec: "kube-schedulr": executable file not found')

    def test_a_bad_apiserver_flag_takes_the_api_away(self, target, host):
        stock, scheduler = host.read(path_of(APISERVER)), host.component(SCHEDULER)
        for flag, words in {
            "--bogus": "unknown flag: --bogus",
            "--event-ttl=soon": 'invalid argument "soon" for "--event-ttl" flag: time: invalid duration "soon"',
            "--feature-gates=Nope=true": "unrecognized feature gate: Nope",
        }.items():
            host.replace(path_of(APISERVER), manifest(target, flag, component=APISERVER))
            assert host.component(APISERVER).state == "crashed"
            assert words in host.component(APISERVER).cause
        with pytest.raises(TargetError, match="no answer"):
            target.api.list("Node")
        host.replace(path_of(APISERVER), stock)
        assert len(target.api.list("Node")) == 3
        assert host.component(SCHEDULER).state == "running"
        assert host.component(SCHEDULER).process != scheduler.process

    def test_the_lease_is_renewed_and_passes_to_a_new_process(self, target, host):
        def lease():
            return (target.api.get("Lease", "kube-scheduler", "kube-system") or {}).get("spec", {})

        quick = (
            "--leader-elect-retry-period=200ms",
            "--leader-elect-lease-duration=5s",
            "--leader-elect-renew-deadline=4s",
        )
        old = until(target, lambda: lease().get("holderIdentity"))
        configure(target, host, *quick)
        new = until(target, lambda: (now := lease())["holderIdentity"] not in (old, "") and now)
        later = until(target, lambda: (now := lease())["renewTime"] > new["renewTime"] and now)
        assert (later["holderIdentity"], later["leaseDurationSeconds"]) == (new["holderIdentity"], 5)

    def test_a_feature_gate_turns_topology_labels_on(self, target, host, space):
        zone = (*target.release.topology_labels, "topology.kubernetes.io/zone")[0]
        target.api.patch("Node", "w1", None, {"metadata": {"labels": {zone: "z", "other": "x"}}})
        assert "labels" not in space.pod("before", nodeName="w1")["metadata"]
        if not target.release.topology_labels:
            return
        gate = "--feature-gates=PodTopologyLabelsAdmission=true"
        host.replace(path_of(APISERVER), manifest(target, gate, component=APISERVER))
        space.pod("scheduled", nodeSelector=ON_W1)
        space.running("scheduled")
        space.pod("direct", labels={zone: "mine"}, nodeName="w1")
        space.pod("nowhere", nodeName="no-such-node")
        for name, kind in (("bound", {"kind": "Node"}), ("kindless", {})):
            space.pod(name, schedulerName="nobody")
            target.api.bind(name, space.name, kind | {"name": "w1"})
        labelled = {
            pod["metadata"]["name"]: labels for pod in space.pods() if (labels := pod["metadata"].get("labels"))
        }
        assert labelled == {name: {zone: "z"} for name in ("scheduled", "direct", "bound")}


def binding(pod, **target):
    return lambda api, space: api.bind(pod, space.name, target)


def node_patch(patch):
    return lambda api, space: api.patch("Node", "w1", None, patch)


def pod_patch(**spec):
    return lambda api, space: api.patch("Pod", "idle", space.name, {"spec": spec})


REFUSALS = {
    "duplicate": (lambda api, space: space.pod("idle"), 409, 'pods "idle" already exists'),
    "no namespace": (
        lambda api, _: api.create(obj("Pod", "p", "no", spec=pod_spec())),
        404,
        'namespaces "no" not found',
    ),
    "bad name": (lambda api, space: space.pod("X_"), 422, 'Pod "X_" is invalid: metadata.name: Invalid value: "X_"'),
    "no name": (lambda api, space: space.pod(""), 422, "metadata.name"),
    "negative request": (lambda api, space: space.pod("p", "-1"), 422, "resources.requests"),
    "no class": (lambda api, space: space.pod("p", priorityClassName="no"), 403, "no PriorityClass with name no was"),
    "own priority": (
        lambda api, space: space.pod("p", priority=5),
        403,
        "priority (5) must not be provided in pod spec",
    ),
    "no image": (lambda api, space: space.pod("p", containers=[{"name": "c"}]), 422, "image"),
    "same container": (
        lambda api, space: space.pod("p", containers=[GPU | {"resources": {}}] * 2),
        422,
        "Duplicate value",
    ),
    "no limit": (lambda api, space: space.deployment("d", 1, containers=[GPU]), 422, "Limit must be set for non"),
    "high priority": (lambda api, space: space.priority(2 * 10**9), 422, "user defined priority is 1000000000"),
    "reserved class": (lambda api, _: api.create(obj("PriorityClass", "system-x", value=1)), 422, "'system-' prefix"),
    "two rules": (
        lambda api, space: api.create(
            obj("PodDisruptionBudget", "b", space.name, spec={"minAvailable": 1, "maxUnavailable": 1})
        ),
        422,
        "minAvailable and maxUnavailable cannot be both set",
    ),
    "old version": (lambda api, _: api.create(obj("Node", "n") | {"apiVersion": "v2"}), 400, "version"),
    "missing": (lambda api, space: api.patch("Deployment", "d", space.name, {}), 404, 'deployments.apps "d" not found'),
    "stale": (node_patch({"metadata": {"resourceVersion": "1"}}), 409, "the object has been modified"),
    "rename": (node_patch({"metadata": {"name": "z"}}), 400, "(z) does not match the name on the URL (w1)"),
    "other uid": (node_patch({"metadata": {"uid": "z"}}), 422, "metadata.uid"),
    "bad label": (node_patch({"metadata": {"labels": {"a": "b c"}}}), 422, "metadata.labels"),
    "taint twice": (
        node_patch({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}] * 2}}),
        422,
        "must be unique",
    ),
    "moved pod": (pod_patch(nodeName="w1"), 422, "pod updates may not change fields other than"),
    "lost toleration": (pod_patch(tolerations=[]), 422, "existing toleration can not be modified"),
    "bind to a pod": (binding("idle", kind="Pod", name="w1"), 500, 'target.kind: Unsupported value: "Pod"'),
    "bind to nothing": (binding("idle", kind="Node"), 500, "target.name: Required value"),
    "bind again": (binding("placed", kind="Node", name="w2"), 409, 'pod placed is already assigned to node "w1"'),
    "bind nobody": (binding("no", kind="Node", name="w2"), 404, 'pods "no" not found'),
    "default namespace": (lambda api, _: api.delete("Namespace", "default"), 403, "this namespace may not be deleted"),
}


class TestApi:
    @pytest.mark.parametrize(("act", "status", "words"), REFUSALS.values(), ids=REFUSALS)
    def test_refusals(self, target, space, act, status, words):
        space.pod("idle", schedulerName="nobody", tolerations=[{"key": "a", "operator": "Exists"}])
        space.pod("placed", nodeName="w1")
        with pytest.raises(ApiError, match=re.escape(words)) as caught:
            act(target.api, space)
        assert caught.value.status == status

    def test_merge_patches(self, target):
        def patch(body, **options):
            return target.api.patch("Node", "w1", None, body, **options)

        first = patch({"metadata": {"labels": {"a": "1", "b": "2"}}, "status": {"allocatable": {"cpu": "9"}}})
        assert first["status"]["allocatable"]["cpu"] == "1"
        assert patch({"metadata": {"labels": {"a": "1"}}}) == first
        second = patch({"metadata": {"resourceVersion": first["metadata"]["resourceVersion"], "labels": {"a": None}}})
        assert second["metadata"]["labels"] == {k: v for k, v in first["metadata"]["labels"].items() if k != "a"}
        third = patch({"spec": {"unschedulable": True}, "status": {"allocatable": {"cpu": "9"}}}, status=True)
        assert (third["spec"], third["status"]["allocatable"]["cpu"]) == ({}, "9")

    def test_an_added_toleration_wakes_a_pod(self, target, space):
        space.pod("p", nodeSelector={"kubernetes.io/hostname": "cp"})
        space.refused("p")
        toleration = {"key": CONTROL_PLANE, "operator": "Exists"}
        assert (
            len(
                target.api.patch("Pod", "p", space.name, {"spec": {"tolerations": [toleration]}})["spec"]["tolerations"]
            )
            == 3
        )
        assert space.running("p")

    def test_lists_are_sorted_and_filtered(self, target, space):
        for name, labels in (("b", {"x": "1"}), ("c", {"x": "2"}), ("a", {"x": "1", "y": "1"})):
            space.pod(name, labels=labels)
        found = target.api.list("Pod", None, {"x": "1"})
        assert [(pod["kind"], pod["metadata"]["name"]) for pod in found] == [("Pod", "a"), ("Pod", "b")]
        assert target.api.list("Pod", "default") == []

    def test_a_finalizer_delays_deletion(self, target, space):
        space.pod("p", schedulerName="nobody")
        target.api.patch("Pod", "p", space.name, {"metadata": {"finalizers": ["example.com/keep"]}})
        assert "Pod/p" in target.api.contents(space.name)
        target.api.delete("Pod", "p", space.name)
        assert "deletionTimestamp" in space.get("p")["metadata"]
        assert "Pod/p" not in target.api.contents(space.name)
        target.api.patch("Pod", "p", space.name, {"metadata": {"finalizers": None}})
        assert space.get("p") is None

    def test_a_namespace_takes_its_contents_with_it(self, target, space):
        space.pod("p")
        space.running("p")
        until(target, lambda: space.get("default", "ServiceAccount"))
        target.api.delete("Namespace", space.name)
        until(target, lambda: not target.api.get("Namespace", space.name))
        assert space.pods() == target.api.list("Event", space.name) == []

    def test_set_nodes_touches_only_the_difference(self, target, space):
        def uids():
            return {node["metadata"]["name"]: node["metadata"]["uid"] for node in target.api.list("Node")}

        space.pod("p", nodeName="w2")
        before = uids()
        target.set_nodes(topology.load("pair").nodes())
        after = uids()
        assert list(after) == ["cp", "w1"]
        assert (after["cp"] == before["cp"], after["w1"] == before["w1"]) == (True, False)
        assert space.pods() == []


class TestControllers:
    def test_a_deployment_is_scaled_repaired_and_collected(self, target, space):
        def running(count):
            return until(target, lambda: len(pods := space.pods()) == len(space.pods("Running")) == count and pods)

        deployment = space.deployment("web", 4)
        first = running(4)[0]["metadata"]
        [replica_set] = target.api.list("ReplicaSet", space.name)
        assert replica_set["metadata"]["ownerReferences"][0]["uid"] == deployment["metadata"]["uid"]
        assert first["ownerReferences"][0]["uid"] == replica_set["metadata"]["uid"]
        assert re.fullmatch(f"web-{first['labels']['pod-template-hash']}-[a-z0-9]{{5}}", first["name"])
        target.api.delete("Pod", first["name"], space.name)
        assert first["name"] not in [pod["metadata"]["name"] for pod in running(4)]
        target.api.patch("Deployment", "web", space.name, {"spec": {"replicas": 2}})
        running(2)
        until(target, lambda: space.get("web", "Deployment")["status"].get("readyReplicas") == 2)
        target.api.patch("Deployment", "web", space.name, {"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}})
        until(target, lambda: [pod["metadata"]["labels"].get("v") for pod in space.pods()] == ["2", "2"])
        target.api.delete("Deployment", "web", space.name)
        until(target, lambda: not space.pods() and not target.api.list("ReplicaSet", space.name))

    def test_a_replica_set_says_why_it_has_no_pods_and_recovers(self, target, space):
        space.deployment("web", 1, priorityClassName=f"{space.name}-1")
        [failure] = until(
            target,
            lambda: [
                c for each in target.api.list("ReplicaSet", space.name) if (c := condition(each, "ReplicaFailure"))
            ],
        )
        assert failure["reason"] == "FailedCreate"
        space.priority(-1)
        assert until(target, space.pods)[0]["spec"]["priority"] == -1

    @pytest.mark.parametrize(("rule", "desired"), [({"minAvailable": 2}, 2), ({"maxUnavailable": "50%"}, 1)], ids=str)
    def test_budgets_count_running_pods(self, target, space, rule, desired):
        def counted():
            status = space.get("web", "PodDisruptionBudget")["status"]
            return (status["expectedPods"], status["currentHealthy"]) == (3, 2) and status

        space.deployment("web", 3, "600m")
        selector = {"selector": {"matchLabels": {"app": "web"}}}
        target.api.create(obj("PodDisruptionBudget", "web", space.name, spec=rule | selector))
        status = until(target, counted)
        assert (status["desiredHealthy"], status["disruptionsAllowed"]) == (desired, 2 - desired)

    def test_a_cordon_brings_its_taint(self, target, space):
        target.api.patch("Node", "w1", None, {"spec": {"unschedulable": True}})
        assert [taint["key"] for taint in target.api.get("Node", "w1")["spec"]["taints"]] == [CORDON_TAINT]
        target.clock.sleep(0.1)
        space.pod("p", nodeSelector=ON_W1)
        assert "1 node(s) were unschedulable" in space.refused("p")["message"]
        target.api.patch("Node", "w1", None, {"spec": {"unschedulable": None}})
        assert not target.api.get("Node", "w1")["spec"].get("taints")
        assert space.running("p")


class TestScheduler:
    def test_a_bound_pod_runs_and_has_an_event(self, space):
        created = space.pod("p", nodeSelector=ON_W1)
        assert (created["status"]["phase"], created["spec"].get("nodeName")) == ("Pending", None)
        pod, event = space.running("p"), space.event("p", "Scheduled")
        assert [condition(pod, kind)["status"] for kind in ("PodScheduled", "Ready")] == ["True", "True"]
        assert event["message"] == f"Successfully assigned {space.name}/p to w1"
        assert event["involvedObject"]["uid"] == pod["metadata"]["uid"]
        fields = ("type", "action", "reportingComponent", "lastTimestamp")
        assert [event[field] for field in fields] == ["Normal", "Binding", "default-scheduler", None]
        assert re.fullmatch(r"[-\d]{10}T[:\d]{8}\.\d{6}Z", event["eventTime"])

    def test_a_refused_pod_says_why_and_wakes_when_there_is_room(self, target, space):
        space.pod("first", "800m", nodeName="w1")
        space.pod("p", "800m", nodeSelector=ON_W1)
        refusal, event = space.refused("p"), space.event("p", "FailedScheduling")
        assert refusal["message"].startswith("0/3 nodes are available: 1 Insufficient cpu, ")
        assert (refusal["reason"], event["type"], event["message"]) == ("Unschedulable", "Warning", refusal["message"])
        target.api.delete("Pod", "first", space.name)
        assert space.running("p")

    def test_a_gated_pod_is_never_tried(self, target, space):
        space.pod("p", schedulingGates=[{"name": "example.com/hold"}])
        if target.release.scheduling_gates:
            target.clock.sleep(0.3)
            assert space.refused("p")["reason"] == "SchedulingGated"
            assert space.events("p", "FailedScheduling") == []
            target.api.patch("Pod", "p", space.name, {"spec": {"schedulingGates": None}})
        assert space.running("p")

    def test_preemption(self, target, space):
        space.pod("victim", "800m", nodeSelector=ON_W1, priorityClassName=space.priority(-5))
        space.running("victim")
        uid = space.pod("p", "800m", nodeSelector=ON_W1)["metadata"]["uid"]
        assert space.running("p")["status"]["nominatedNodeName"] == "w1"
        by = f"{space.name}/p" if target.release.minor == 25 else f"pod {uid}"
        event = space.event("victim", "Preempted")
        assert (event["message"], event["related"]["uid"]) == (f"Preempted by {by} on node w1", uid)
        assert space.get("victim") is None
        assert "preemption:" not in space.event("p", "FailedScheduling")["message"]

    @pytest.mark.parametrize(
        ("flags", "shown"),
        [
            ([], ""),
            (["--vmodule=schedule_one=2"], "bound refused"),
            (["--vmodule=sched*=3"], "bound refused tried"),
            (["--vmodule=schedule_one=1,sched*=3"], ""),
            (["-v", "2"], "bound refused config"),
        ],
        ids=str,
    )
    def test_log_lines_follow_the_verbosity(self, target, host, space, flags, shown):
        host.replace(path_of(SCHEDULER), manifest(target, *flags, revision="log"))
        space.pod("p", nodeSelector=ON_W1)
        space.pod("big", "9")
        message = space.event("big", "FailedScheduling")["message"]
        space.event("p", "Scheduled")
        counts = "evaluatedNodes=3 feasibleNodes=1"
        texts = {
            "bound": f'"Successfully bound pod to node" pod="{space.name}/p" node="w1" {counts}',
            "refused": f'"Unable to schedule pod; no fit; waiting" pod="{space.name}/big" err="{message}"',
            "tried": f'"Attempting to schedule pod" pod="{space.name}/p"',
            "config": '"Using component config" config=<',
        }
        log = host.log(SCHEDULER)
        lines = re.findall(r"(?m)^I\d{4} [:\d]{8}\.\d{6} +\d+ \w+\.go:\d+\] (.*)", log)
        assert [name for name, text in texts.items() if text in lines] == shown.split()
        assert f'"Starting Kubernetes Scheduler" version="v{target.version}"' in lines
        assert ("\n\tpercentageOfNodesToScore: 0\n" in log) == ("config" in shown)

    def test_sampling_shows_in_the_log(self, target, host, space):
        target.set_nodes(topology.load("fleet:250").nodes())
        configure(target, host, "--vmodule=schedule_one=2", percentageOfNodesToScore=50)
        space.pod("p")
        space.event("p", "Scheduled")
        assert re.findall(r"feasibleNodes=(\d+)", host.log(SCHEDULER)) == ["125"]
