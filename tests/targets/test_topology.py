import re
from collections import Counter

import pytest

from labctl.common.errors import InputError
from labctl.targets.fakes import topology

GPUS = """\
nodes:
  - &small {name: small, count: 2, cpu: 500m, memory: 1Gi}
  - <<: *small
    name: gpu-##
    pods: 8
    resources: {example.com/gpu: 2}
    labels: {version: 1.30, spot: no}
    taints: [{key: gpu, value: "yes", effect: NoSchedule}]
"""


def summary(name, folders=()):
    return [
        (
            node["metadata"]["name"],
            *(node["status"]["allocatable"][key] for key in ("cpu", "memory")),
            bool(node["spec"]),
        )
        for node in topology.load(name, folders).nodes()
    ]


def test_the_shipped_topologies():
    control_plane = ("cp", "2", "3072Mi", True)
    assert summary("pair") == [control_plane, ("w1", "2", "2048Mi", False)]
    assert summary("workhorse") == [control_plane, ("w1", "1", "2048Mi", False), ("w2", "1", "2048Mi", False)]
    assert summary("ha") == [(name, "2", "2560Mi", False) for name in ("cp", "cp2", "cp3")]


def test_a_size_is_the_total_and_keeps_the_earlier_nodes():
    nodes = topology.load("fleet:500").nodes()
    zones = Counter(node["metadata"]["labels"]["topology.kubernetes.io/zone"] for node in nodes)
    assert sorted(zones.values()) == [166, 167, 167]
    assert nodes[:99] == topology.load("fleet:99").nodes()
    assert [row[0] for row in summary("pair:4")] == ["cp", "w1", "w2", "w3"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_own_hides_a_shipped_one(tmp_path, encoding):
    (tmp_path / "pair.yml").write_text(GPUS, encoding, newline="\r\n")
    assert [row[0] for row in summary("pair", [tmp_path])] == ["small1", "small2", "gpu-01", "gpu-02"]
    last = topology.load("pair", [tmp_path]).nodes()[-1]
    assert {"version": "1.30", "spot": "no"}.items() <= last["metadata"]["labels"].items()
    assert {"pods": "8", "example.com/gpu": "2"}.items() <= last["status"]["allocatable"].items()
    assert last["spec"]["taints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("flet", 'did you mean "fleet"'),
        *((f"fleet:{size}", "from 1 to 20000") for size in ("", "0", "-1", "x", "20001", "9" * 5000)),
        ("pair:1", "from 2 to 20000"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_names(name, words):
    with pytest.raises(InputError, match=words):
        topology.load(name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "nodes"),
        ("nodes: []", "nodes"),
        ("nodes: [{name: a, cpu: 1, memroy: 1Gi}]", 'did you mean "memory"'),
        ("nodes: [{name: a, cpu: 1, memory: 2GB}]", "2GB"),
        ("nodes: [{name: A_, cpu: 1, memory: 1}]", "RFC 1123"),
        ("nodes: [{name: a, cpu: 1, memory: 1, count: 2, zones: [b c, d]}]", '"b c" is not a valid label value'),
        ("nodes: [{name: a, cpu: 1, memory: 1, taints: [{key: k, effect: Never}]}]", "effect"),
        ("nodes: [{name: a, cpu: 1, memory: 1, count: 1000000000}]", "from 1 to 20000"),
        ("nodes: [{name: a, cpu: 1, memory: 1, count: 2}, {name: a2, cpu: 1, memory: 1}]", '2 nodes are named "a2"'),
    ],
)
def test_bad_files(tmp_path, text, words):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{re.escape(words)}"):
        topology.load("mine", [tmp_path])
