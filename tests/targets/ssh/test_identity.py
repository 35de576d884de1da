"""Which clusters labctl takes, and what it says of the others."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from labctl.common.errors import InputError, TargetError
from labctl.common.progress import Progress
from labctl.targets import inventory
from labctl.targets.kubeadm import identity
from labctl.targets.ssh.target import open_ssh

CONTROL_PLANES = "/api/v1/nodes?labelSelector=node-role.kubernetes.io%2Fcontrol-plane%3D"


def node(name="cp", labels=(), **info):
    info = {"machineID": "m", "bootID": "b", "systemUUID": "U"} | info
    return {"metadata": {"name": name, "labels": dict.fromkeys(labels, "")}, "status": {"nodeInfo": info}}


class Notes(Progress, list):
    note = list.append


@pytest.fixture
def opens(laptop, apis, monkeypatch):
    """Open hosts that report these facts, with a kubeconfig. Without facts, the host refuses SSH."""
    usual = identity.Facts("cp", "m", ["b", "u"], apis[0].pem["ca.crt"], "1.33.1", control_plane=True, marks="")
    apis[0].answers["/api/v1/nodes/cp"] = node()
    real_facts, targets = identity.facts, []

    def attempt(*hosts, kubeconfig=None, progress=None):
        facts = (replace(usual, **host) for host in hosts)
        monkeypatch.setattr(identity, "facts", (lambda shell: next(facts)) if hosts else real_facts)
        Path("admin.conf").write_text(json.dumps(kubeconfig or apis[0].kubeconfig()))
        names = ["one@127.0.0.1:1", "two@127.0.0.1:1"][: len(hosts) or 1]
        entry = inventory.InventoryEntry(names, str(laptop.config), "admin.conf")
        targets.append(
            open_ssh(inventory.Inventory(clusters={"lab": entry}), "lab", Notes() if progress is None else progress)
        )
        return targets[-1]

    yield attempt
    for target in targets:
        target.close()


@pytest.mark.parametrize("info", [{}, {"bootID": "the boot before"}, {"systemUUID": ""}])
def test_the_hosts_own_cluster(opens, apis, info):
    apis[0].answers["/api/v1/nodes/cp"] = node(**info)
    assert opens({}).version == "1.33.4"


@pytest.mark.parametrize("found", [None, node(machineID="other"), node(bootID="other", systemUUID="other")])
def test_another_cluster(opens, apis, found):
    apis[1].answers["/api/v1/nodes/cp"] = found
    with pytest.raises(InputError, match="not the same cluster"):
        opens({}, kubeconfig=apis[1].kubeconfig())


def test_with_the_api_down_the_authority_decides(opens, apis):
    ours, theirs = (api.kubeconfig() for api in apis)
    for document in (ours, theirs):
        document["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1"
    assert opens({}, kubeconfig=ours).version == "1.33.1"
    with pytest.raises(InputError, match="not the same cluster"):
        opens({}, kubeconfig=theirs)


def test_another_server_at_the_kubeconfig_s_address(opens, apis):
    document = apis[0].kubeconfig()
    document["clusters"][0]["cluster"]["server"] = apis[1].url
    with pytest.raises(InputError, match="is not trusted"):
        opens({}, kubeconfig=document)


def test_hosts_that_do_not_belong_together(opens, apis):
    with pytest.raises(InputError, match="different clusters"):
        opens({}, {"node": "cp2", "ca": apis[1].pem["ca.crt"]})
    with pytest.raises(InputError, match="the same host"):
        opens({}, {})


def test_a_control_plane_left_out(opens, apis):
    apis[0].answers[CONTROL_PLANES] = {"items": [node(), node("cp2")]}
    opens({}, progress=(notes := Notes()))
    assert notes == ["warning: the inventory leaves out these control planes: cp2"]


@pytest.mark.parametrize(
    ("marks", "name"),
    [("/etc/rancher/k3s", "is k3s"), ("/var/lib/rancher/rke2", "is RKE2"), ("/etc/eks", "EKS"), ("", "not a kubeadm")],
)
def test_a_host_of_another_kind(opens, marks, name):
    with pytest.raises(InputError, match=name):
        opens({"control_plane": False, "marks": marks})


def test_what_an_uninstalled_k3s_left_does_not_count(opens):
    assert opens({"marks": "/etc/rancher/k3s"}).hosts[0].node_name() == "cp"


@pytest.mark.parametrize(
    ("version", "found", "name"),
    [
        ("v1.33.4", node(osImage="Talos (v1.10.0)"), "is Talos"),
        ("v1.33.4-eks-4096722", node(), "EKS"),
        ("v1.33.4-gke.1000", node(), "GKE"),
        ("v1.33.4", node(labels=["kubernetes.azure.com/cluster"]), "AKS"),
        ("v1.33.4+k3s1", node(), "is k3s"),
    ],
)
def test_with_no_ssh_the_api_tells_why(opens, apis, version, found, name):
    with pytest.raises(TargetError, match="Connection refused"):
        opens()
    apis[0].answers |= {"/version": {"gitVersion": version}, "/api/v1/nodes?limit=5": {"items": [found]}}
    with pytest.raises(InputError, match=name):
        opens()
