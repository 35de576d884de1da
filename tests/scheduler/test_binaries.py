"""Compares validation, admission, the controllers and the sampling window with the real binaries."""

import subprocess
from collections import Counter
from contextlib import closing

import pytest

from labctl.common.errors import ApiError
from labctl.common.progress import SILENT
from labctl.conform.cases import Case
from labctl.conform.real import real_scheduler
from labctl.kube.encoding import documents
from labctl.kube.objects.types import HOSTNAME
from labctl.kube.versions import releases
from labctl.targets.base import wait
from labctl.targets.local import binaries
from labctl.targets.local.control_plane import CONTROLLERS, ControlPlane
from labctl.targets.rest import RealClock
from tests.scheduler.build import REQUIRED, cluster, container, controller, make, node, pod, spread, term, windows
from tests.scheduler.refused import BAD_SPECS

pytestmark = pytest.mark.binaries


@pytest.fixture(scope="module", params=["1.25", "1.34"])
def plane(request, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), releases.named(request.param)) as running:
        yield running


@pytest.fixture
def api(plane):
    with closing(plane.api()) as opened:
        yield opened


def accepted(api, obj):
    try:
        return api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All&fieldValidation=Strict", obj)
    except ApiError:
        return None


def test_the_api_server_refuses_what_labctl_refuses(plane, api):
    wait(RealClock(), SILENT, "a good pod to be accepted", lambda: accepted(api, pod("good")), 30)
    let_through = {name for name, (spec, _) in BAD_SPECS.items() if accepted(api, pod("bad", **spec))}
    assert let_through == (set() if plane.release.spread_options else {"soft minDomains"})


def essence(template):
    spec = template.spec
    pinned = spec.affinity.node_affinity.required
    return repr(
        (
            template.owner and template.owner.kind,
            template.priority,
            spec.preemption_policy,
            sorted(template.demand.requests.items()),
            template.demand.host_ports,
            sorted(spec.node_selector.items()),
            sorted((each.key, each.effect) for each in spec.tolerations),
            pinned,
            template.terms,
        )
    )


POLICIES = [
    make("PriorityClass", "usual", value=10, globalDefault=True),
    make("PriorityClass", "polite", value=20, preemptionPolicy="Never"),
    make(
        "RuntimeClass",
        "vm",
        handler="vm",
        overhead={"podFixed": {"cpu": "250m"}},
        scheduling={"nodeSelector": {"vm": "yes"}},
    ),
    make("LimitRange", "usual", spec={"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}),
]
WORKLOADS = [
    node("plain", labels={"agent": "yes"}),
    node("cordoned", labels={"agent": "yes"}, unschedulable=True),
    node("tainted", labels={"agent": "yes"}, taints=[{"key": "k", "effect": "NoSchedule"}]),
    node("other"),
    pod("bare", runtimeClassName="vm", initContainers=[container(2, "setup")]),
    controller("Deployment", "web", {"topologySpreadConstraints": [spread("web", HOSTNAME)]}, replicas=3),
    controller("ReplicaSet", "apart", {"affinity": {"podAntiAffinity": {REQUIRED: [term("apart")]}}}, replicas=2),
    controller("StatefulSet", "db", {"priorityClassName": "polite"}, replicas=2, podManagementPolicy="Parallel"),
    controller("Job", "batch", {"restartPolicy": "Never"}, parallelism=4, completions=2),
    controller(
        "DaemonSet",
        "agent",
        {
            "nodeSelector": {"agent": "yes"},
            "hostNetwork": True,
            "containers": [container(ports=[{"containerPort": 9}])],
        },
    ),
]


def test_real_controllers_make_the_same_pods_and_a_dump_counts_none_twice(plane, api):
    def policies_apply():
        trial = accepted(api, pod("trial", runtimeClassName="vm"))
        return trial and trial["spec"]["priority"] == 10 and trial["spec"]["containers"][0]["resources"].get("limits")

    def read_dump(kinds):
        kubectl = binaries.ensure(plane.release) / "kubectl"
        command = [kubectl, "--kubeconfig", plane.kubeconfig, "--cache-dir", "cache", "get", kinds, "-A", "-o", "yaml"]
        [dump] = documents.load(subprocess.run(command, capture_output=True, check=True).stdout, "dump")
        return cluster(dump["items"], plane.release.name)

    for obj in POLICIES:
        api.create(obj)
    wait(RealClock(), SILENT, "admission to see the policies", policies_apply, 30)
    for obj in WORKLOADS:
        api.create(obj)
    plane.start(CONTROLLERS)
    predicted = cluster(POLICIES + WORKLOADS, plane.release.name).pods
    assert len(predicted) == 12
    wait(RealClock(), SILENT, "the controllers' pods", lambda: len(api.list("Pod")) >= len(predicted), 60)
    real = read_dump("nodes,pods").pods
    assert Counter(essence(each.template) for each in real.values()) == Counter(
        essence(each.template) for each in predicted.values()
    )
    assert read_dump("all,nodes,priorityclasses,limitranges,runtimeclasses").pods.keys() == real.keys()
    assert read_dump("nodes,deployments,pods").pods.keys() == real.keys()


def test_a_real_scheduler_with_one_thread_takes_the_same_windows():
    """A new process lists nodes by name and starts at the first, and with no parallelism nothing is left to chance."""
    nodes = [
        node(f"n{index:03}", zone="aab"[index % 3] if index < 150 else "c", unschedulable=index % 7 == 0)
        for index in range(170)
    ]
    pods = [make("Pod", f"p{index}", spec={"containers": [container("10m")]}) for index in range(5)]
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "parallelism": 1,
        "percentageOfNodesToScore": 1,
        "profiles": [{"schedulerName": "default-scheduler"}],
    }
    with real_scheduler(releases.DEFAULT, SILENT) as real:
        answers = real.ask(Case("windows", releases.DEFAULT.name, settings, nodes, pods, sequence=True)).answers
    assert [sorted(answer.scores) for answer in answers.values()] == list(map(sorted, windows(nodes + pods)[1]))
