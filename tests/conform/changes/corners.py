"""Changes that are built for what random ones seldom reach. `python -m` on this module records the missing ones."""

from labctl.common.progress import SILENT
from labctl.conform.cases import encode
from labctl.conform.changes.cases import Action, ChangeCase, PastEvent
from labctl.conform.changes.generate import ATTACHED_BY_CONTROLLER
from labctl.conform.changes.real import real_cluster
from labctl.conform.changes.workloads import migration
from labctl.conform.generate.choices import HOST, ZONE, make
from labctl.kube.objects.kinds import amended
from labctl.kube.versions import releases
from tests.conform.changes.recorded import path_of, recordings

RELEASE = releases.named("1.34")


def node(name, zone=None):
    room = {"cpu": "2", "memory": "8Gi", "pods": "110"}
    labels = {HOST: name} | ({ZONE: zone} if zone else {})
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return make(
        "Node", name, metadata={"labels": labels, "annotations": {ATTACHED_BY_CONTROLLER: "true"}}, status=status
    )


def template(name, cpu, **spec):
    container = {"name": "main", "image": f"example.test/{name}:1", "resources": {"requests": {"cpu": cpu}}}
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}


def deployment(name, **spec):
    selector = {"matchLabels": {"app": name}}
    return make("Deployment", name, spec={"selector": selector, "template": template(name, "2", **spec)})


def job(name, **spec):
    return make("Job", name, spec={"template": template(name, "100m", restartPolicy="Never"), **spec})


def tenant(name):
    """Its pods share a node with each other, and with no other tenant's."""
    others = {"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}, "topologyKey": HOST}
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [others | {"mismatchLabelKeys": ["app"]}]}
    pods = template(name, "100m", affinity={"podAntiAffinity": rule})
    return make("Deployment", name, spec={"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": pods})


def agent(**spec):
    pods = template("agent", "1", priorityClassName="patient", **spec)
    return make("DaemonSet", "agent", spec={"selector": {"matchLabels": {"app": "agent"}}, "template": pods})


def database(cpu):
    pods = template("db", cpu, priorityClassName="high")
    spec = {"serviceName": "none", "selector": {"matchLabels": {"app": "db"}}, "template": pods}
    return make("StatefulSet", "db", spec=spec)


def with_a_claim():
    """A volume that is bound at once, and a StatefulSet that will claim it and never preempts."""
    size = {"storage": "1Gi"}
    both = {"accessModes": ["ReadWriteOnce"], "storageClassName": "by-hand-at-once"}
    claim = {"metadata": {"name": "data"}, "spec": both | {"resources": {"requests": size}}}
    spec = {"template": template("db", "2", priorityClassName="patient"), "volumeClaimTemplates": [claim]}
    volume = make("PersistentVolume", "v", spec=both | {"capacity": size, "hostPath": {"path": "/data"}})
    return [volume, amended(database("2"), spec=spec)]


def with_a_shared_claim(image=1):
    """A ReadWriteOnce claim, and a Deployment whose pod uses it and fills a node."""
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "at-once",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    web = deployment("web", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    web["spec"]["template"]["spec"]["containers"][0]["image"] = f"example.test/web:{image}"
    return [make("PersistentVolumeClaim", "data", spec=spec), web]


def budget(**spec):
    return make("PodDisruptionBudget", "web", spec={"selector": {"matchLabels": {"app": "web"}}, **spec})


def zone_outage(name, size):
    """Three nodes fail in a zone of `size` nodes, which each have a pod. Another zone has a free node."""
    zone = [node(f"a{number}", "a") for number in range(size)]
    web = amended(deployment("web", nodeSelector={ZONE: "a"}), spec={"replicas": size})
    return corner(name, zone, [web], unreachable=["a0", "a1", "a2"])


def corner(name, *history, **change):
    return ChangeCase(f"corner-{name}", RELEASE.version, [[node("n0")], *history], **change)


CORNERS = [
    # The pod that came last cannot preempt, so only its place in the queue gives it the new node.
    corner(
        "queue-order",
        [deployment("db")],
        [deployment("batch")],
        [deployment("web", priorityClassName="patient")],
        files=[node("n1")],
    ),
    corner("job-fails", [job("web", backoffLimit=0), job("db")], [node("n1")], drain=["n0"]),
    corner("tenants", [tenant("db")], files=[amended(tenant("db"), spec={"replicas": 3}), tenant("web")]),
    # A DaemonSet that never preempts comes second to a new node, also while another goes, or as its first.
    corner("replaced-node", [agent()], [deployment("web")], files=[node("n1")], lose=["n0"]),
    corner(
        "first-of-a-pool",
        [agent(nodeSelector={HOST: "n1"}), deployment("db")],
        [deployment("web")],
        files=[node("n1")],
    ),
    # The Job's pod gets the room before the replacement is made, and then fails the Job by being preempted.
    corner("gap", [database("2")], [job("web", backoffLimit=0)], files=[database("1950m")]),
    # A pod is tried before its new claim is bound, so it loses the room despite its priority.
    corner("unbound-claim", files=[deployment("web"), *with_a_claim()]),
    zone_outage("whole-zone-down", 3),
    zone_outage("most-of-a-zone-down", 4),
    corner("every-node-down", [deployment("web")], unreachable=["n0"]),
    corner("multi-attach", with_a_shared_claim(), [node("n1")], files=with_a_shared_claim(2)[1:]),
    corner("volume-on-a-dead-node", with_a_shared_claim(), [node("n1")], unreachable=["n0"]),
    corner("volume-on-a-lost-node", with_a_shared_claim(), [node("n1")], lose=["n0"]),
    corner("volume-on-a-drained-node", with_a_shared_claim(), [node("n1")], drain=["n0"]),
    corner(
        "finished-job-under-a-budget",
        [budget(maxUnavailable=1), deployment("web")],
        [node("n1")],
        [amended(migration("web"), spec={"template": template("web", "100m", restartPolicy="Never")})],
        past=[PastEvent(Action.FINISH, "Job", "migrate")],
        drain=["n0"],
    ),
    corner(
        "phase-pending-under-a-budget",
        [budget(minAvailable=1), deployment("web")],
        [node("n1")],
        past=[PastEvent(Action.HANG, "Deployment", "web")],
        drain=["n0"],
    ),
]

if __name__ == "__main__":
    known = {each.change.name for each in recordings("1.34")}
    with real_cluster(RELEASE, SILENT) as real:
        path_of("1.34").write_bytes(
            encode([*recordings("1.34"), *(real.record(c) for c in CORNERS if c.name not in known)])
        )
