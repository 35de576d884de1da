"""Seeded changes that fail, one or more for each kind of cure. In each, the workload that needs the cure is `web`."""

from typing import NamedTuple

from labctl.conform.changes.cases import Action, ChangeCase, PastEvent
from labctl.conform.changes.generate import only_on
from labctl.conform.changes.workloads import TAINT, migration, pod_spec_of, with_env
from labctl.conform.generate.choices import HOST, ZONE, make
from labctl.kube.objects.fields import merge
from tests.conform.changes.corners import node, template

WEB = {"matchLabels": {"app": "web"}}


class Fault(NamedTuple):
    case: ChangeCase
    cure: str = ""  # words of a cure that labctl must offer
    unreachable: tuple[str, ...] = ()  # the nodes that stopped answering before the change


def workload(kind, replicas=None, cpu="100m", name="web", fields=None, **pod):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template(name, cpu, **pod)}
    spec |= {"replicas": replicas} if replicas else {}
    spec |= {"serviceName": "none"} if kind == "StatefulSet" else {}
    return make(kind, name, spec=spec | (fields or {}))


def budget(name="web", **spec):
    return make("PodDisruptionBudget", name, spec={"selector": WEB, **spec})


def spreading(key, skew, **more):
    constraint = {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}
    return {"topologySpreadConstraints": [constraint | more]}


def claim_spec(storage_class):
    size = {"requests": {"storage": "1Gi"}}
    return {"accessModes": ["ReadWriteOnce"], "resources": size, "storageClassName": storage_class}


def with_claims(storage_class):
    return {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec(storage_class)}]}


class Faults:
    """Two to four nodes of 2 CPUs in two zones, with a few small workloads. Each public method adds one fault."""

    def __init__(self, dice, name, release):
        self._dice, self._name, self._release = dice, name, release
        self._count = dice.randint(2, 4)
        self._nodes = [node(f"n{number}", "ab"[number % 2]) for number in range(self._count)]
        self._others = [
            workload(dice.pick("Deployment", "StatefulSet"), dice.randint(1, 2), dice.pick("10m", "50m"), other)
            for other in ("db", "cache")[: dice.randint(0, 2)]
        ]
        self._node = f"n{dice.randrange(self._count)}"

    def _fault(self, cure, *history, **change):
        steps = [self._nodes, [*history[0], *self._others], *history[1:]]
        return Fault(ChangeCase(self._name, self._release.version, steps, **change), cure)

    def _on_every_node(self, kind=None, **fields):
        kind = kind or self._dice.pick("Deployment", "StatefulSet")
        return workload(
            kind, self._count + self._dice.randint(0, 1), fields=fields, **spreading(HOST, 1, nodeTaintsPolicy="Honor")
        )

    def _rollout(self, cure, web, *more):
        return self._fault(cure, [*more, web], files=[with_env(self._dice, web)])

    def _surging(self, **more):
        limits = {"maxSurge": self._dice.pick(1, 2, "25%"), "maxUnavailable": 0}
        return workload("Deployment", self._count, fields={"strategy": {"rollingUpdate": limits}}, **more)

    def budget_allows_nothing(self):
        limit = self._dice.pick({"maxUnavailable": 0}, {"maxUnavailable": "0%"})
        return self._fault("maxUnavailable: 1", [self._on_every_node(), budget(**limit)], drain=[self._node])

    def budget_needs_every_replica(self):
        web = self._on_every_node()
        return self._fault("another replica", [web, budget(minAvailable=web["spec"]["replicas"])], drain=[self._node])

    def budget_protects_a_crashing_pod(self):
        web, crash = workload("Deployment", 1), PastEvent(Action.CRASH, "Deployment", "web")
        pod_spec_of(web)["nodeSelector"] = {ZONE: "a"}
        self._nodes = [node(f"n{number}", "a" if number == 0 else "b") for number in range(self._count)]
        later = node("late", "a")
        return self._fault("AlwaysAllow", [web, budget(minAvailable=1)], [later], past=[crash], drain=["n0"])

    def budget_selects_a_finished_job(self):
        objects = [self._on_every_node(), migration("web")]
        past = [PastEvent(Action.FINISH, "Job", "migrate")]
        self._nodes.append(node("tainted", "b"))
        self._nodes[-1]["spec"] = {"taints": [TAINT]}
        pod_spec_of(objects[1]).update(nodeSelector={HOST: "tainted"}, tolerations=[TAINT])
        return self._fault("narrow the selector", [budget(maxUnavailable=1)], objects, past=past, drain=[self._node])

    def two_budgets(self):
        budgets = [budget(maxUnavailable=1), budget("other", maxUnavailable=self._dice.randint(0, 1))]
        return self._fault("delete the budget", [self._on_every_node(), *budgets], drain=[self._node])

    def full_nodes(self):
        return self._rollout("Recreate", self._surging(cpu=self._dice.pick("1100m", "1500m")))

    def one_per_node(self):
        terms = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, "labelSelector": WEB}]}
        return self._rollout("maxSurge: 0", self._surging(affinity={"podAntiAffinity": terms}))

    def quota_refuses_the_surge(self):
        self._others = []
        quota = make("ResourceQuota", "pods", spec={"hard": {"pods": str(self._count)}})
        return self._rollout("maxSurge: 0", self._surging(), quota)

    def daemon_set_surges_onto_its_port(self):
        limits = {"maxSurge": self._dice.pick(1, "50%"), "maxUnavailable": 0}
        web = workload("DaemonSet", fields={"updateStrategy": {"rollingUpdate": limits}})
        pod_spec_of(web)["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return self._rollout("maxSurge: 0", web)

    def daemon_set_waits_for_a_dead_node(self):
        self._others = []
        return self._rollout("maxUnavailable: 2", workload("DaemonSet"))._replace(unreachable=(self._node,))

    def old_pods_count_in_the_spread(self):
        self._nodes = [node(f"n{number}", "a") for number in range(self._count)]
        self._nodes.append(node("tainted", "b") | {"spec": {"taints": [TAINT]}})
        return self._rollout("matchLabelKeys", self._surging(**spreading(ZONE, self._count)))

    def too_few_zones(self):
        web = workload("Deployment", self._dice.randint(3, 5), **spreading(ZONE, 1, minDomains=3))
        return self._fault("remove minDomains", [], files=[web])

    def stateful_set_waits_for_a_stale_pod(self):
        web = workload("StatefulSet", self._dice.randint(1, 3))
        broken = merge(web, {"spec": {"template": {"spec": {"nodeSelector": {"pool": "none"}}}}})
        return self._fault("delete the pod", [web], [broken], files=[with_env(self._dice, web)])

    def missing_class(self):
        web = workload("StatefulSet", self._dice.randint(1, 3), fields=with_claims("fast"))
        return self._fault("in the volumeClaimTemplates", [], files=[web])

    def stored_claim_without_a_class(self):
        web = workload("Deployment", 1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
        claim = make("PersistentVolumeClaim", "data", spec=claim_spec("fast"))
        return self._fault("recreate the unbound claim", [claim], files=[web])

    def too_many_replicas(self):
        kind, extra = self._dice.pick("Deployment", "StatefulSet"), self._dice.randint(1, 2)
        return self._fault("like n", [], files=[workload(kind, self._count + extra, "1200m")])

    def wrong_pool(self):
        web = workload(self._dice.pick("Deployment", "StatefulSet"), 2, nodeSelector={"pool": "none"})
        return self._fault("out of the nodeSelector", [], files=[web])

    def local_volume_on_a_lost_node(self):
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "by-hand"}
        first, second = (
            make(
                "PersistentVolume", host, spec=spec | {"local": {"path": "/data"}, "nodeAffinity": only_on(HOST, host)}
            )
            for host in ("n0", "n1")
        )
        web = workload("StatefulSet", 1, fields=with_claims("by-hand"))
        return self._fault("delete the claim", [first, web], [second], lose=["n0"])

    def stateful_set_on_a_dead_node(self):
        self._others = []
        web = self._on_every_node("StatefulSet", podManagementPolicy="Parallel")
        return self._fault("force-delete", [web], unreachable=[self._node])


FAULTS = [method for name, method in vars(Faults).items() if not name.startswith("_")]
