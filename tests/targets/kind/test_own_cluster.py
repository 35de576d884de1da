"""`labctl kind up` and `down`, as far as they go without real nodes. tests/kind has the rest."""

import json
from pathlib import Path

import pytest

from labctl.common import paths
from labctl.common.errors import InputError, TargetError
from labctl.targets.kind import layout

FAILING_KIND = """#!/bin/sh
echo "$KIND_EXPERIMENTAL_PROVIDER $*" >>kind.calls
[ "$1" = create ] || exit 0
cat >kind.json
echo ' • Ensuring node image (a/b:1) 🖼  ...' >&2
echo 'ERROR: failed to create cluster: failed to pull image' >&2
exit 1
"""


@pytest.fixture
def kind(docker):
    docker.write("kind", FAILING_KIND)
    return lambda: [line.split() for line in Path("kind.calls").read_text().splitlines()]


def test_a_failed_up_deletes_the_cluster_that_it_began_and_no_other(docker, kind, run):
    docker.node("labctl")
    with pytest.raises(TargetError, match="ERROR: failed to create cluster: failed to pull image"):
        run("kind", "up")
    create, delete = kind()
    assert create[:2] == ["docker", "create"]
    assert delete == ["docker", "delete", *create[2:7]]
    assert delete[4].startswith("labctl-")
    assert delete[6] == str(paths.state_dir() / "kind/kubeconfig")
    assert not (paths.state_dir() / "kind").exists()
    assert "has no kind cluster" in run("kind", "down").stdout
    assert len(kind()) == 2


def test_down_finishes_what_a_killed_up_left(docker, kind, run):
    docker.node("labctl-abc123")
    saved = {"version": 1, "name": "labctl-abc123", "engine": "docker", "topology": "pair", "image": "a/b:1"}
    (paths.state_dir() / "kind").mkdir(parents=True)
    (paths.state_dir() / "kind/cluster.json").write_text(json.dumps(saved))
    with pytest.raises(TargetError, match="labctl kind up"):
        run("status", "--on", "kind")
    assert "Removed the kind cluster labctl-abc123" in run("kind", "down").stdout
    assert kind()[0][1:5] == ["delete", "cluster", "--name", "labctl-abc123"]


def test_the_users_settings_reach_kind_and_a_control_plane_is_added(kind, run):
    Path("topologies").mkdir()
    Path("topologies/two.yaml").write_text("nodes: [{name: n, count: 2, cpu: 1, memory: 1Gi}]")
    Path("mine.yaml").write_text("kind: Cluster\nfeatureGates: {A: true}\n")
    with pytest.raises(TargetError):
        run("kind", "up", "--topology", "two", "--config", "mine.yaml", "--kube-version", "1.33")
    config = json.loads(Path("kind.json").read_text())
    assert config["featureGates"] == {"A": True}
    assert [node["role"] for node in config["nodes"]] == ["control-plane", "worker", "worker"]
    assert "name: n2" in config["nodes"][2]["kubeadmConfigPatches"][1]
    assert "kindest/node:v1.33.4" in kind()[0]


@pytest.mark.parametrize(
    ("text", "problem"),
    [("kind: Cluster\nnodes: []", "remove nodes"), ("kind: Pod", "not a kind config"), ("", "not a kind config")],
)
def test_a_config_that_cannot_be_used(kind, run, text, problem):
    Path("mine.yaml").write_text(text)
    with pytest.raises(InputError, match=problem):
        run("kind", "up", "--config", "mine.yaml")


@pytest.mark.parametrize(
    ("info", "topology", "problem"),
    [
        ({"NCPU": 4, "MemTotal": 2 << 30}, "pair", "3072 MiB of memory, and has 2048 MiB"),
        ({"host": {"cpus": 1, "memTotal": 8 << 30}}, "pair", "2 CPUs, and has 1"),
        ({"NCPU": 4, "MemTotal": 8 << 30}, "workhorse:50", "13568 MiB of memory"),
    ],
)
def test_too_small_a_machine_is_refused_before_anything_is_made(docker, kind, run, info, topology, problem):
    docker.write("info", json.dumps(info))
    with pytest.raises(TargetError, match=problem):
        run("kind", "up", "--topology", topology)
    assert not Path("kind.calls").exists()


def test_the_image_of_a_release():
    assert layout.image_for(None) == "kindest/node:v1.34.3"
    assert layout.image_for("v1.33.7") == "kindest/node:v1.33.7"
    with pytest.raises(InputError, match="--image"):
        layout.image_for("1.60")


def test_what_real_nodes_cannot_have_is_named(kind, labctl):
    Path("topologies").mkdir()
    group = "name: n, cpu: 1, memory: 1Gi, devices: [{driver: a.b}], resources: {a.b/c: 1, hugepages-2Mi: 2Mi}"
    Path("topologies/odd.yaml").write_text(f"nodes: [{{{group}}}]")
    said = labctl("kind", "up", "--topology", "odd", code=3, env={"COLUMNS": "200"}).stderr
    assert "ignored: hugepages-2Mi, devices" in said


@pytest.mark.parametrize("command", ["teardown", "scheduler restore"])
def test_cleaning_up_creates_no_cluster(docker, kind, run, command):
    with pytest.raises(TargetError, match="labctl kind up"):
        run(*command.split(), "--on", "kind")
    assert not (paths.state_dir() / "kind").exists()


def test_a_cluster_that_may_run_in_another_context_is_not_silently_forgotten(docker, kind, run):
    saved = {"version": 1, "name": "labctl-abc123", "engine": "docker", "topology": "pair", "image": "a/b:1"}
    (paths.state_dir() / "kind").mkdir(parents=True)
    (paths.state_dir() / "kind/cluster.json").write_text(json.dumps(saved | {"complete": True}))
    with pytest.raises(TargetError, match="another context"):
        run("kind", "up")
    assert "kind delete cluster --name labctl-abc123" in " ".join(run("kind", "down").stderr.split())
