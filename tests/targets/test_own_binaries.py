"""--binaries: the user's own programs."""

import json
from types import SimpleNamespace

import pytest

from labctl.common.errors import InputError
from labctl.course.api.manual_commands import other_terminal
from labctl.kube.versions.releases import DEFAULT, named
from labctl.targets.local import binaries
from labctl.targets.local.cluster import LocalCluster


def programs(folder, **versions):
    lines = {name: f"Kubernetes {versions.get(name[5:], 'v1.99.2+vendor')}" for name in binaries.SERVERS}
    for name, line in (lines | {"etcd": "etcd Version: 3.6.4"}).items():
        (folder / name).write_text(f"#!/bin/sh\necho '{line}'\n")
        (folder / name).chmod(0o755)
    return folder


def test_the_release_is_read_from_the_programs(tmp_path):
    assert binaries.own(programs(tmp_path)).release == named("1.99.2")
    with pytest.raises(InputError, match=r"holds Kubernetes 1\.99\.2, not 1\.34"):
        binaries.own(tmp_path, "1.34")
    with pytest.raises(InputError, match=r"of one release, but kube-apiserver is 1\.35\.0"):
        binaries.own(programs(tmp_path, apiserver="v1.35.0"))


def test_kubectl_gets_an_alias_only_if_it_is_among_the_programs(tmp_path):
    own = binaries.own(programs(tmp_path))
    LocalCluster(own.release, own=own).plane.prepare()
    target = SimpleNamespace(name="local", release=own.release)
    assert "alias kubectl" not in other_terminal(target)
    (tmp_path / "kubectl").touch(0o755)
    assert f"alias kubectl={tmp_path}/kubectl" in other_terminal(target)


def test_programs_that_are_missing_or_do_not_run(tmp_path):
    with pytest.raises(InputError, match="it has no etcd, kube-apiserver"):
        binaries.own(tmp_path)
    (programs(tmp_path) / "etcd").chmod(0o644)
    with pytest.raises(InputError, match="chmod"):
        binaries.own(tmp_path)


def test_a_release_that_cannot_be_installed_points_to_the_option():
    with pytest.raises(InputError, match=r"has no Kubernetes 1\.36.*--binaries"):
        binaries.ensure(named("1.36"))


@pytest.mark.binaries
def test_the_cluster_remembers_its_programs(labctl, request, tmp_path):
    older = binaries.ensure(named("1.33"))
    request.addfinalizer(lambda: labctl("local", "down"))
    assert json.loads(labctl("local", "up", "--binaries", older, "-o", "json").stdout)["version"] == "1.33.4"
    assert DEFAULT.name != "1.33"
    assert "kubeVersion: 1.33.4" in labctl("snapshot", "--on", "local").stdout
    (tmp_path / "other").symlink_to(older)
    assert "made with other programs" in labctl("local", "up", "--binaries", "other", code=2).stderr
