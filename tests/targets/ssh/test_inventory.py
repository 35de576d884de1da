import codecs
from pathlib import Path

import pytest

from labctl.common.errors import InputError
from labctl.common.paths import config_dir
from labctl.targets.inventory import Destination, InventoryEntry, find

CLEAN = "default: home\nclusters:\n  home:  # café\n    controlPlane: [learner@cp]\n    sshConfig: ./ssh_config\n"


def inventory(content):
    Path("inventory.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return find(None)


def test_as_shipped_it_reaches_no_network():
    shipped = find(Path(__file__).parents[3] / "inventory.yaml")
    assert (shipped.target_name(None), shipped.clusters) == ("sim", {})


def test_the_shipped_example_works_once_uncommented():
    lines = (Path(__file__).parents[3] / "inventory.yaml").read_text().splitlines()
    assert inventory("\n".join(line.removeprefix("# ") for line in lines[1:])).clusters["homelab"].kubeconfig


def test_where_it_is_looked_for(tmp_path):
    assert (find(None).path, find(None).folder) == (None, tmp_path)
    config_dir().mkdir(parents=True)
    (config_dir() / "inventory.yaml").write_text("default: local")
    assert (find(None).default, find(None).folder) == ("local", config_dir())
    assert inventory(CLEAN).default == "home"
    assert find(config_dir() / "inventory.yaml").default == "local"
    with pytest.raises(InputError, match=r"cannot read the inventory missing\.yaml"):
        find(Path("missing.yaml"))


@pytest.mark.parametrize(
    "saved",
    [CLEAN.replace("\n", "\r\n"), codecs.BOM_UTF8 + CLEAN.encode(), CLEAN.encode("utf-16"), f"---\n{CLEAN}---\n"],
    ids=["CRLF", "BOM", "UTF-16", "empty document"],
)
def test_as_people_save_it(saved):
    assert inventory(saved).clusters == {"home": InventoryEntry(["learner@cp"], "./ssh_config")}


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "clusters:\n", "clusters: {}\n"])
def test_empty(text):
    assert inventory(text).target_name(None) == "sim"


def test_anchors_and_names_that_look_like_numbers():
    found = inventory("default: 1.30\nclusters:\n  no: &base {controlPlane: [010]}\n  1.30: {<<: *base}\n")
    assert found.default == "1.30"
    assert found.clusters == {"no": InventoryEntry(["010"]), "1.30": InventoryEntry(["010"])}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clusters: {a: {controlplane: [cp]}}", 'did you mean "controlPlane"'),
        ("clusters: {a: {controlPlane: cp}}", "controlPlane: Expected `array`"),
        ("clusters: {a: {kubeconfig: eks.conf}}", "needs controlPlane.*managed cluster"),
        ("clusters: {a: {controlPlane: [cp, cp]}}", "twice"),
        ("clusters: {a: {controlPlane: [cp], context: x}}", "no kubeconfig"),
        ("clusters: {a: {controlPlane: ['-oProxyCommand=id']}}", "not an SSH destination"),
        ("clusters: {a: {controlPlane: ['$(id)']}}", "not an SSH destination"),
        ("clusters: {a: {controlPlane: ['cp:65536']}}", "not an SSH destination"),
        ("clusters: {a: {controlPlane: ['me:hunter2@cp']}}", r'"me:\*\*\*@cp" is not'),
        ("clusters: {sim: {controlPlane: [cp]}}", "built-in"),
        ("clusters: {../x: {controlPlane: [cp]}}", "cannot name a cluster"),
        ("default: hom\nclusters: {home: {controlPlane: [cp]}}", 'did you mean "home"'),
        ("clusters: [", "line"),
        ("- cp", "Expected `object`"),
    ],
)
def test_refused(text, message):
    with pytest.raises(InputError, match=f"inventory.yaml.*{message}"):
        inventory(text)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("cp", ("cp", None, None)),
        ("me@cp.lan:2222", ("cp.lan", "me", 2222)),
        ("me@corp.example@cp", ("cp", "me@corp.example", None)),
        ("ssh://me@[::1]:22", ("::1", "me", 22)),
    ],
)
def test_destinations(text, meant):
    assert Destination.parse(text) == Destination(*meant)


def test_files_are_relative_to_the_inventory(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "inventory.yaml").write_text(CLEAN)
    found = find(Path("lab/inventory.yaml"))
    with pytest.raises(InputError, match="is not a file"):
        found.file("./ssh_config")
    (tmp_path / "lab" / "ssh_config").touch()
    assert found.file("./ssh_config") == tmp_path / "lab" / "ssh_config"


def test_unknown_target():
    with pytest.raises(InputError, match=r'unknown target "hme" \(did you mean "home"'):
        inventory(CLEAN).target_name("hme")
