"""Drains, outages and pods that cannot start. The folders' clusters were real, and so are their expected results."""

from pathlib import Path

import pytest

import labctl
from labctl.analysis.inputs import files, snapshot_file
from labctl.cluster.files.fingerprints import redact_all
from tests.scheduler.build import container, controller, make, node, pod

CASES = Path(__file__).parents[1] / "data" / "disruptions"
WEB = "Deployment/default/web"
ZONE_A = "topology.kubernetes.io/zone=a"


def simulate(case, *names, **options):
    return labctl.simulate(*(CASES / case / name for name in names), **options)


def objects(case, name):
    return list(files.read([CASES / case / name])[0].objects())


def budget(name="web", **spec):
    return make("PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": "web"}}, **spec})


def running(name, on, phase="Running", ready="True", **spec):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}
    return pod(name, "100m", "web", status, {"uid": name}, nodeName=on, **spec)


class TestDrains:
    def test_the_budget_of_an_applied_workload_blocks_the_drain(self):
        result = simulate("drain-ignores-applied", "nodes.yaml", "app.yaml", drain="n1")
        assert result.verdict == "fail"
        assert "disruption budget" in result.problems[WEB]

    def test_an_applied_pod_whose_volume_is_in_the_lost_zone_stays_pending(self):
        result = simulate("drain-ignores-applied", "nodes.yaml", "db.yaml", lose=ZONE_A)
        assert (result.verdict, result.workloads["StatefulSet/default/db"].pending) == ("fail", 1)

    @pytest.mark.parametrize("form", ["dump", "snapshot", "without the finished pod"])
    def test_a_budget_that_selects_a_finished_jobs_pod_refuses_every_eviction(self, form):
        dump = objects("budget-finished-job-pod", "cluster.yaml")
        given = {
            "dump": dump,
            "snapshot": snapshot_file.saved_without_config(redact_all(dump), "1.34.3", {}),
            "without the finished pod": [obj for obj in dump if obj.get("status", {}).get("phase") != "Succeeded"],
        }[form]
        result = labctl.simulate(given, drain="db")
        assert (result.verdict, result.evicted) == ("fail", {})
        assert "SyncFailed" in result.problems["Deployment/db/web"]

    def test_the_budget_recovers_if_the_drain_deletes_the_finished_pod(self):
        result = simulate("budget-finished-job-pod", "cluster.yaml", drain=["db", "n1"])
        assert (result.verdict, len(result.evicted)) == ("pass", 2)

    def test_no_budget_protects_a_bound_pod_in_phase_pending(self):
        result = simulate("evict-bound-pending", "cluster.yaml", drain="da")
        assert (result.verdict, len(result.evicted)) == ("pass", 2)

    def test_a_pod_that_comes_back_to_the_node_is_a_problem(self):
        result = simulate("drain-tolerates-all", "cluster.json", drain="n1")
        assert result.verdict == "fail"
        assert ["comes back to n1" in cause for cause in result.problems.values()] == [True]
        assert simulate("drain-tolerates-all", "cluster.json", "fixed.yaml", drain="n1").verdict == "pass"

    @pytest.mark.parametrize(
        ("state", "budgets", "evicted"),
        [
            ({}, [budget(minAvailable=1)], True),
            ({}, [budget(minAvailable=1), budget("second", minAvailable=1)], False),
            ({"phase": "Pending", "ready": "False"}, [budget(minAvailable=2), budget("second", minAvailable=2)], True),
            ({"ready": "False"}, [budget(minAvailable=1)], True),
            ({"ready": "False"}, [budget(minAvailable=2)], False),
            ({"ready": "False"}, [budget(minAvailable=2, unhealthyPodEvictionPolicy="AlwaysAllow")], True),
        ],
    )
    def test_the_rules_of_the_eviction_api(self, state, budgets, evicted):
        pods = [running("web-0", "a", **state), running("web-1", "b")]
        assert bool(labctl.simulate([node("a"), node("b"), *pods, *budgets], drain="a").evicted) == evicted

    def test_a_replacement_that_cannot_start_does_not_count_as_healthy(self):
        nodes = [node(name, labels={"kubernetes.io/os": os}) for name, os in (("a", "linux"), ("b", "windows"))]
        web = controller("Deployment", "web", {"os": {"name": "linux"}}, replicas=2)
        nodes[1]["spec"]["taints"] = [{"key": "avoid", "effect": "PreferNoSchedule"}]
        result = labctl.simulate([*nodes, web, budget(maxUnavailable=1)], drain="a")
        assert (len(result.evicted), result.workloads[WEB].running, result.workloads[WEB].stalled) == (1, 1, 1)


class TestOutages:
    def test_dead_nodes_still_count_for_spreading(self):
        web = simulate("zone-outage-spread", "cluster.json", unreachable="n3").workloads[WEB]
        assert (web.running, web.pending) == (4, 2)
        loss = labctl.capacity(CASES / "zone-outage-spread" / "cluster.json", survive="zone").losses["c"]
        assert (loss.survives, loss.survives_removal, loss.short, loss.down) == (False, True, {WEB: 2}, [])

    def test_a_constraint_that_honours_taints_survives(self):
        given = [CASES / "zone-outage-spread" / name for name in ("nodes.yaml", "fixed.yaml")]
        assert [each.survives for each in labctl.capacity(*given, survive="zone").losses.values()] == [True] * 3

    def test_a_surge_pod_is_not_a_wanted_one(self):
        result = labctl.capacity(CASES / "survive-mid-rollout" / "cluster.yaml", survive="node")
        assert [each.survives for each in result.losses.values()] == [True] * 3

    @pytest.mark.parametrize(("replicas", "down"), [(1, ["StatefulSet/default/db"]), (2, [])])
    def test_a_statefulset_does_not_replace_a_pod_on_a_dead_node(self, replicas, down):
        given = [node("a"), node("b"), controller("StatefulSet", "db", replicas=replicas)]
        losses = [each for each in labctl.capacity(given, survive="node").losses.values() if not each.survives]
        assert [(each.short, each.down) for each in losses] == [({"StatefulSet/default/db": 1}, down)] * replicas

    def test_a_daemonset_loses_nothing_with_its_node(self):
        result = labctl.simulate([node("a"), node("b"), controller("DaemonSet", "agent")], unreachable="a")
        assert (result.verdict, result.evicted) == ("pass", {})

    @pytest.mark.parametrize(
        ("in_zone", "elsewhere", "dead", "evicts"),
        [(3, 1, 2, True), (4, 1, 3, False), (6, 1, 3, True), (4, 1, 4, True), (4, 0, 4, False), (51, 1, 50, True)],
    )
    def test_evictions_stop_if_most_of_a_small_zone_or_every_node_is_down(self, in_zone, elsewhere, dead, evicts):
        nodes = [node(f"n{number}", zone="ab"[number >= in_zone]) for number in range(in_zone + elsewhere)]
        result = labctl.simulate([*nodes, running("web-0", "n0")], unreachable=[f"n{each}" for each in range(dead)])
        assert (bool(result.evicted), bool(result.stalled), result.verdict) == (evicts, not evicts, "fail")


class TestPodsThatCannotStart:
    DASH = "Deployment/rwo-multi-attach/dash"

    def upgrade(self, *more, **spec):
        claim, dash = objects("rwo-multi-attach", "v2.yaml")
        dash["spec"] |= spec
        cluster = CASES / "rwo-multi-attach" / "cluster.yaml"
        return labctl.simulate(cluster, [*more, claim, dash], namespace="rwo-multi-attach")

    def test_a_new_pod_cannot_attach_the_disk_that_the_old_one_holds(self):
        result = self.upgrade()
        dash = result.workloads[self.DASH]
        assert (result.verdict, dash.running, dash.updated, dash.stalled) == ("fail", 1, 0, 1)
        assert "Multi-Attach error" in dash.why

    def test_it_starts_once_the_old_pod_has_gone(self):
        result = self.upgrade(strategy={"rollingUpdate": {"maxUnavailable": 1}})
        assert (result.verdict, result.workloads[self.DASH].updated) == ("pass", 1)

    def test_a_driver_that_attaches_nothing_is_no_obstacle(self):
        assert self.upgrade(make("CSIDriver", "ebs.csi.aws.com", spec={"attachRequired": False})).verdict == "pass"

    def test_the_kubelet_rejects_a_pod_for_another_os(self):
        result = simulate("windows-mixed", "cluster.json", "app.yaml")
        assert (result.verdict, list(result.problems)) == ("fail", ["Deployment/default/declared"])
        answers = labctl.explain(CASES / "windows-mixed" / "cluster.json", CASES / "windows-mixed" / "app.yaml").pods
        warned = [key for key, answer in answers.items() if any("spec.os" in each for each in answer.warnings)]
        assert [key.split("-")[0] for key in warned] == ["default/declared"]

    def test_capacity_counts_only_the_pods_that_start(self):
        result = labctl.capacity(
            *(CASES / "windows-mixed" / name for name in ("cluster.json", "app.yaml")), pod="declared"
        )
        assert (result.by_node, result.fits, len(result.stalled)) == ({"lin1": 7}, 7, 15)

    def test_explain_reports_a_bound_pod_that_waits_for_a_volume(self):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": "v"}
        disk = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
        volumes = [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]
        given = [
            *(node("a"), node("b"), make("PersistentVolumeClaim", "data", spec=spec)),
            make("PersistentVolume", "v", spec=disk | {"csi": {"driver": "disk.example.test", "volumeHandle": "v"}}),
            running("new", "b", "Pending", "False", volumes=volumes),
            running("old", "a", volumes=volumes),
        ]
        [(key, why)] = labctl.explain(given).stalled.items()
        assert key == "default/new"
        assert why.endswith("old uses it on a")
        assert labctl.simulate(given).verdict == "pass"  # it is no worse off than before


class TestSeeds:
    def test_a_skew_that_a_race_decides_does_not_pass(self):
        result = simulate("rollout-spread-skew", "cluster.json", "new.yaml")
        assert result.verdict == "unknown"
        seed = int(result.problems[WEB].partition("--seed ")[2].partition(",")[0])
        shown = simulate("rollout-spread-skew", "cluster.json", "new.yaml", seed=seed)
        assert (shown.verdict, shown.findings[0].severity) == ("fail", "skewed")
        assert simulate("rollout-spread-skew", "cluster.json", "fixed.yaml").verdict == "pass"

    def test_either_job_may_fall_short(self):
        result = simulate("gang-deadlock", "cluster.json", "jobs.yaml")
        assert result.verdict == "fail"
        assert "A tie or a race decides this" in result.problems["Job/default/train-a"]

    def test_a_tie_that_decides_whether_a_later_pod_fits_never_passes(self):
        nodes = [node("a", 2, labels={"disk": "ssd"}), node("b", 2)]
        given = [*nodes, pod("first", 2), pod("second", 2, nodeSelector={"disk": "ssd"})]
        assert {labctl.simulate(given, seed=seed).verdict for seed in range(6)} == {"fail", "unknown"}

    @pytest.mark.parametrize(("cpu", "tries_more"), [("100m", False), ("1500m", True)])
    def test_a_healthy_rollout_passes_and_needs_one_seed_if_there_is_free_capacity(self, cpu, tries_more):
        old, new = ({"containers": [container(cpu, image=image)]} for image in "ab")
        versions = ([controller("Deployment", "web", spec, replicas=4)] for spec in (old, new))
        result = labctl.simulate([node("a"), node("b"), node("c")], *versions)
        assert (result.verdict, result.seeds > 1) == ("pass", tries_more)
