"""Reaching the lab in the ways that people do, and being refused with nothing changed."""

import re

import pytest

from tests.kubeadm.lab import PASSWORD, sh
from tests.kubeadm.observe import MANIFEST, everything

pytestmark = pytest.mark.kubeadm


def problems(user, **options):
    checks = user.json("doctor", **options)["checks"]
    return {check["name"]: check for check in checks if check["status"] != "pass"}


def refused(user, *args, code):
    """The one message of a command that changed nothing."""
    before = everything()
    done = user.run(*(args or ("run", "001", "--yes")), code=code)
    assert everything() == before
    assert done.stderr.count("error: ") == 1
    return done.stderr


@pytest.mark.parametrize(
    ("host", "entry"),
    [("cp", {}), ("root@10.77.0.10:2222", {}), ("cp", {"kubeconfig": "admin.conf"})],
    ids=["alias and sudo", "root on another port", "kubeconfig"],
)
def test_doctor_passes_whatever_kubectl_and_proxies_are_set_to(user, host, entry):
    user.describe(host, **entry)
    (user.folder / "other.conf").write_text("not: [a kubeconfig")
    nowhere = "http://127.0.0.1:1"
    env = {"KUBECONFIG": "other.conf", "HTTPS_PROXY": nowhere, "https_proxy": nowhere, "NO_PROXY": "", "no_proxy": ""}
    before = everything()
    assert problems(user, env=env) == {}
    assert everything() == before


@pytest.mark.parametrize(
    ("host", "ssh", "code", "message", "check"),
    [
        ("cp:2", "", 3, "Connection refused", "SSH"),
        ("cp", "UserKnownHostsFile /dev/null", 3, r"host key of cp .* is unknown", "host key"),
        ("cp", "ProxyJump w1\nHost w1\nUserKnownHostsFile /dev/null", 3, r"host key of w1 .* is unknown", "host key"),
        ("careful@cp", "", 3, "sudo on careful@cp wants a password.* no terminal", "sudo"),
        ("guest@cp", "", 3, "wants a password|cannot become root", "sudo"),
        ("w1", "", 2, "w1 is not a kubeadm control plane", "kubeadm"),
    ],
    ids=["refused", "unknown key", "unknown jump host", "sudo password", "no sudo", "worker"],
)
def test_a_host_that_will_not_do(user, host, ssh, code, message, check):
    user.describe(host, ssh=f"Host cp\n{ssh}")
    assert re.search(message, refused(user, code=code))
    found = problems(user, code=code)
    assert list(found) == [check]
    assert found[check]["cure"]


def test_bad_usage(user):
    assert "999" in refused(user, "run", "999", "--yes", code=2)
    assert "--yes" in refused(user, "run", "001", code=2)
    user.describe("cp", kubeConfig="admin.conf")
    assert 'did you mean "kubeconfig"' in refused(user, code=2)


def test_saying_no_at_the_terminal(user):
    user.describe("careful@cp")
    before = everything()
    screen = user.at_terminal("run", "001", answers={"sudo password": PASSWORD, "Go on?": "n"}, code=2)
    assert "Nothing was changed" in screen
    assert everything() == before


def test_a_kubeconfig_of_another_cluster(user):
    """A clone has the same certificate authority and node names, but other machines."""
    user.describe("cp", kubeconfig="admin.conf")
    sh("cp /etc/machine-id /run/real-id; echo 0123456789abcdef0123456789abcdef >/etc/machine-id")
    try:
        assert "not the same cluster" in refused(user, code=2)
        assert list(problems(user, code=2)) == ["same cluster"]
    finally:
        sh("cat /run/real-id >/etc/machine-id")


def test_k3s(user):
    user.describe("w1")
    sh("mkdir -p /etc/rancher/k3s", host="w1")
    try:
        assert "is k3s" in refused(user, code=2)
        assert sh("ls -d /var/lib/labctl", host="w1", check=False) == ""
    finally:
        sh("rm -r /etc/rancher", host="w1")


def test_a_stray_backup_is_refused_up_front(user):
    # The kubelet is held, or it would swap the scheduler for the copy and back, at times of its own choosing.
    sh(f"kill -STOP $(pidof kubelet); cp -p {MANIFEST} {MANIFEST}.bak")
    try:
        assert f"{MANIFEST}.bak" in refused(user, code=2)
        assert f"{MANIFEST}.bak" in problems(user, code=1)["stray copies"]["detail"]
    finally:
        sh(f"rm {MANIFEST}.bak; kill -CONT $(pidof kubelet)")
