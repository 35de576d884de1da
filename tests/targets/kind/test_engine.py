"""Finding the container engine and the user's kind clusters, and the errors when that fails."""

import json
from pathlib import Path

import pytest

from labctl.cli import multi_target
from labctl.cli.options import target_names
from labctl.common.errors import InputError, TargetError
from labctl.course.records import store
from labctl.targets import inventory
from labctl.targets.kind import engine

DOCKER, PODMAN, NERDCTL = "Docker version 27.0.1", "podman version 5.2.0", "nerdctl version 2.0.0"


@pytest.mark.parametrize(
    ("installed", "provider", "found"),
    [
        ({"docker": DOCKER, "nerdctl": NERDCTL, "podman": PODMAN}, "", "docker"),
        ({"nerdctl": NERDCTL, "podman": PODMAN}, "", "nerdctl"),
        ({"docker": PODMAN, "podman": PODMAN}, "", "podman"),
        ({"docker": DOCKER, "podman": PODMAN}, "podman", "podman"),
        ({"docker": DOCKER, "podman": PODMAN}, "rkt", "docker"),
    ],
)
def test_the_engine_is_found_as_kind_finds_it(machine, monkeypatch, installed, provider, found):
    for program, banner in installed.items():
        machine.install(program, banner)
    monkeypatch.setenv("KIND_EXPERIMENTAL_PROVIDER", provider)
    assert engine.find().program == found


@pytest.mark.parametrize("command", [("status", "--on", "kind:dev"), ("kind", "up"), ("run", "001", "--on", "kind")])
def test_no_engine(machine, run, command):
    with pytest.raises(TargetError, match="none of docker, nerdctl and podman is on your PATH"):
        run(*command)


@pytest.mark.parametrize(
    ("said", "cure"),
    [
        ("Cannot connect to the Docker daemon at unix:///var/run/docker.sock.", "not running(.|\n)*Start Docker"),
        ("dial unix /var/run/docker.sock: connect: permission denied", "permission(.|\n)*usermod -aG docker"),
        ("something else", "`docker ps` failed: something else"),
    ],
)
@pytest.mark.parametrize("command", [("status", "--on", "kind:dev"), ("kind", "up")])
def test_an_engine_that_refuses(docker, run, command, said, cure):
    docker.write("error", said)
    with pytest.raises(TargetError, match=cure):
        run(*command)


def test_an_unknown_cluster_lists_those_that_exist(docker, run):
    with pytest.raises(InputError, match="none at all"):
        run("status", "--on", "kind:dev")
    docker.node("devel")
    docker.node("other", state="exited")
    with pytest.raises(InputError, match="It has: kind:devel, kind:other"):
        run("status", "--on", "kind:dev")
    assert target_names(None, "kind:") == ["kind:devel", "kind:other"]


def test_stopped_nodes_are_named_with_the_commands_that_start_them(docker, labctl):
    docker.node("dev", state="exited")
    docker.node("dev", "worker", state="paused")
    (check,) = json.loads(labctl("doctor", "--on", "kind:dev", "-o", "json", code=3).stdout)["checks"]
    assert check["cure"] == "Run `docker start dev-control-plane` and `docker unpause dev-worker`."
    assert not {"start", "unpause", "exec"} & set(docker.calls())


def test_kind_does_not_load_the_ssh_library(docker, labctl):
    imported = labctl("doctor", "--on", "kind:dev", code=2, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "labctl.targets.kind.transport" in imported
    assert "paramiko" not in imported


def test_several_targets_ask_for_consent_to_the_users_clusters():
    known = inventory.Inventory()
    multi_target.confirm(known, ["sim", "kind"], "run 001", yes=False)
    with pytest.raises(InputError, match=r"Pass --yes to run 001 on kind:dev\."):
        multi_target.confirm(known, ["kind", "kind:dev"], "run 001", yes=False)


def test_an_inventory_entry_named_kind_keeps_its_meaning(docker, run):
    Path("inventory.yaml").write_text("clusters: {kind: {controlPlane: [cp], sshConfig: missing}}")
    with pytest.raises(InputError, match="names missing"):
        run("status", "--on", "kind")


@pytest.mark.parametrize("name", ["kind:", "kind:--rm", "kind:a/b", "kind:a b"])
def test_a_name_that_kind_would_not_accept(name):
    with pytest.raises(InputError, match="unknown target"):
        inventory.Inventory().target_name(name)


def test_the_folder_of_records_has_no_colon():
    assert store.path_of("kind:dev", "1.34", "001").parts[-3] == "kind%3Adev"
