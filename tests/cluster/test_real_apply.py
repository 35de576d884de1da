"""Each tool's merge, judged by a real API server: what is stored after an apply, and what labctl predicts."""

import copy
import json
import subprocess
from contextlib import closing
from functools import partial

import pytest

from labctl.analysis.run import Run
from labctl.cluster.files.fingerprints import redact_all
from labctl.cluster.files.read import read_files
from labctl.common.errors import LabError
from labctl.conform.changes import charts
from labctl.kube import config
from labctl.kube.objects.fields import merge
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.local.control_plane import ControlPlane
from tests.scheduler.build import controller, make

pytestmark = pytest.mark.binaries

TOOLS = ["kubectl", "server-side", "helm3", "helm4"]


def pod_spec(**fields):
    return {"template": {"spec": fields}}


def main(**fields):
    return pod_spec(containers=[{"name": "c", "image": "app:1", **fields}])


def env(**values):
    return main(env=[{"name": name, "value": value} for name, value in values.items()])


def notes(**annotations):
    return {"template": {"metadata": {"annotations": annotations}}}


RESTART = notes(**{"kubectl.kubernetes.io/restartedAt": "2025-01-01T00:00:00Z"})
PROBE = main(readinessProbe={"httpGet": {"port": 80}}, ports=[{"containerPort": 80}])
CONFIG, SECRET = (
    pod_spec(volumes=[{"name": "v", **source}])
    for source in ({"configMap": {"name": "a"}}, {"secret": {"secretName": "a"}})
)
# The first manifest's spec, a patch by another tool, and the second manifest's spec.
HISTORIES = {
    "same": (PROBE, None, PROBE),
    "same-volume": (CONFIG, None, CONFIG),
    "other-volume": (CONFIG, None, pod_spec(volumes=[{"name": "v", "configMap": {"name": "b"}}])),
    "volume-source": (CONFIG, None, SECRET),
    "env-changed": (env(A="1"), None, env(A="2")),
    "env-dropped": (env(A="1", B="2"), None, env(A="1")),
    "env-reordered": (env(A="1", B="2"), None, env(B="2", A="1")),
    "env-added-by-another": (env(A="1"), env(B="2"), env(A="1")),
    "env-changed-by-another": (env(A="1"), env(A="2"), env(A="1")),
    "env-adopted": (env(A="1"), env(B="2"), env(B="2", A="1")),
    "env-changed-beside-anothers": (env(A="1"), env(B="2"), env(A="3")),
    "probe-dropped": (PROBE, None, {}),
    "args-changed": (main(args=["a"]), None, main(args=["b"])),
    "checksum-changed": (notes(checksum="a"), None, notes(checksum="b")),
    "annotation-dropped": (notes(a="1", b="2"), None, notes(a="1")),
    "annotated-by-another": ({}, notes(reloaded="1"), {}),
    "annotated-beside-ours": (notes(a="1"), notes(reloaded="1"), notes(a="1")),
    "restarted": ({}, RESTART, {}),
    "restarted-and-changed": (env(A="1"), RESTART, env(A="2")),
    "resources-by-another": ({}, main(resources={"requests": {"cpu": "1"}}), {}),
    "selector-by-another": ({}, pod_spec(nodeSelector={"disk": "ssd"}), {}),
    "selector-dropped": (pod_spec(nodeSelector={"disk": "ssd"}), None, {}),
    "selector-null": ({}, None, pod_spec(nodeSelector={"pool": "NULL"})),
    "sidecar-by-another": ({}, pod_spec(containers=[{"name": "side", "image": "s:1", "args": ["a"]}]), {}),
    "account-dropped": (pod_spec(serviceAccountName="a"), None, {}),
    "replicas-dropped": ({"replicas": 4}, None, {}),
    "replicas-by-another": ({}, {"replicas": 4}, {}),
    "replicas-changed-by-another": ({"replicas": 2}, {"replicas": 4}, {"replicas": 2}),
}


def manifest(name, spec, kind="Deployment"):
    obj = merge(controller(kind, name, {"containers": [{"name": "c", "image": "app:1"}]}), {"spec": spec})
    obj["metadata"].pop("namespace", None)
    return json.loads(json.dumps(obj).replace('"NULL"', "null"))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), DEFAULT) as started:
        yield started


def kubectl(plane, *args, stdin=None):
    options = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder / 'cache'}"]
    done = subprocess.run(
        [plane.programs() / "kubectl", *options, *args], input=json.dumps(stdin), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def apply(plane, tool, objects, namespace):
    if tool.startswith("helm"):
        charts.upgrade(int(tool[-1]), objects, plane.kubeconfig, namespace)
    else:
        flags = ["--server-side", "--force-conflicts"] if tool == "server-side" else []
        kubectl(
            plane,
            "apply",
            "--validate=false",
            *flags,
            "-n",
            namespace,
            "-f",
            "-",
            stdin={"apiVersion": "v1", "kind": "List", "items": objects},
        )


def outcomes(before, after):
    old = {obj["metadata"]["name"]: obj["spec"]["template"] for obj in before}
    return {
        obj["metadata"]["name"]: (
            obj["spec"]["template"] != old[obj["metadata"]["name"]],
            obj["spec"].get("replicas", 1),
        )
        for obj in after
    }


@pytest.mark.parametrize("tool", TOOLS)
def test_a_template_changes_and_replicas_end_as_on_a_real_server(plane, tool):
    first, second = ([manifest(name, specs[place]) for name, specs in HISTORIES.items()] for place in (0, 2))
    with closing(plane.api()) as api:
        api.create(make("Namespace", tool))
        apply(plane, tool, first, tool)
        for name, (_, patch, _) in HISTORIES.items():
            if patch:
                kubectl(plane, "patch", "deployment", name, "-n", tool, "-p", json.dumps({"spec": patch}))
        dump = api.list("Deployment", tool)
        apply(plane, tool, second, tool)
        real = outcomes(dump, api.list("Deployment", tool))
    assert {changed for changed, _ in real.values()} == {True, False}
    for form, stored in (("dump", dump), ("snapshot", redact_all(dump))):
        files = read_files([("cluster", copy.deepcopy(stored)), ("files", second)], DEFAULT, tool)
        predicted = Run(files, config.default(DEFAULT)).answer().cluster.objects["Deployment"].values()
        assert outcomes(stored, predicted) == real, form
        conflicts = {name.rpartition("/")[2] for name in files.unjudged}
        assert conflicts == ({"env-changed-by-another", "replicas-changed-by-another"} if tool == "helm4" else set())


RECREATE, ON_DELETE = {"strategy": {"type": "Recreate"}}, {"updateStrategy": {"type": "OnDelete"}}
STRATEGIES = [
    ("Deployment", {}, RECREATE),
    ("Deployment", {"strategy": {"rollingUpdate": {"maxSurge": 1}}}, RECREATE),
    ("Deployment", {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}, RECREATE),
    ("Deployment", RECREATE, {}),
    ("StatefulSet", {}, ON_DELETE),
    ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, ON_DELETE),
]


@pytest.mark.parametrize("tool", TOOLS)
def test_a_new_strategy_is_refused_where_the_old_ones_defaults_stay(plane, tool):
    real, predicted = [], []
    with closing(plane.api()) as api:
        for number, (kind, *specs) in enumerate(STRATEGIES):
            api.create(make("Namespace", namespace := f"{tool}-{number}"))
            first, second = (manifest("web", spec, kind) for spec in specs)
            apply(plane, tool, [first], namespace)
            files = read_files(
                [("cluster", redact_all(api.list(kind, namespace))), ("files", [second])], DEFAULT, namespace
            )
            predicted.append(is_refused(Run(files, config.default(DEFAULT)).answer))
            real.append(is_refused(partial(apply, plane, tool, [second], namespace)))
    assert predicted == real
    assert set(real) == {True, False}


def is_refused(action):
    try:
        action()
    except (AssertionError, LabError) as error:
        assert "rollingUpdate" in str(error)
        return True
    return False
