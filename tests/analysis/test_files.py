import json
from pathlib import Path

import pytest

from labctl.analysis.inputs import files
from labctl.common.errors import InputError


def named(name, kind="Pod"):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}


def objects(*paths, **options):
    return [obj for file in files.read([Path(path) for path in paths], **options) for obj in file.objects()]


A, B = named("a"), named("b")


@pytest.mark.parametrize("prefix", ["", "# read as YAML\n"])
@pytest.mark.parametrize(
    "document",
    [
        {"kind": "List", "items": [A, B]},
        {"kind": "List", "items": [{"kind": "List", "items": [A]}, {"kind": "List", "items": None}, B]},
        {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": name}} for name in "ab"]},
        [A, B],
        {"kind": "list", "metadata": {"resourceVersion": ""}, "items": [A, B]},
    ],
    ids=["List", "nested", "typed", "array", "misspelt"],
)
def test_lists_are_flattened(document, prefix):
    Path("f").write_text(prefix + json.dumps(document))
    assert objects("f") == [A, B]


def test_a_whole_number_with_a_point_is_an_integer():
    Path("f").write_text('{"kind": "Deployment", "replicas": 3.0, "cpu": 0.5}')
    assert json.dumps(objects("f")) == '[{"kind": "Deployment", "replicas": 3, "cpu": 0.5}]'


def test_a_custom_kind_may_have_a_field_called_items():
    basket = named("a", "Basket") | {"items": ["pear"]}
    Path("f").write_text(json.dumps(basket))
    assert objects("f") == [basket]


def test_a_folder_gives_its_manifests_in_order_and_each_once():
    Path("d/inner").mkdir(parents=True)
    for path, obj in {"d/2.json": B, "d/1.yml": A, "d/inner/3.yaml": named("c"), "d/notes.txt": "no"}.items():
        Path(path).write_text(json.dumps(obj))
    assert objects("d", "./d/2.json") == [A, B]
    assert objects("d", recursive=True) == [A, B, named("c")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NAME READY STATUS", "f: document 1: expected a Kubernetes object, found plain text"),
        ("kind: Pod\n---\nreplicaCount: 1", 'f: document 2: not a Kubernetes object: "kind" is missing'),
        ('{"kind": "List", "items": [{"kind": "Pod"}, 3]}', "f: document 1: items[1]: expected a Kubernetes object"),
        ('{"kind": "List", "items": 3}', "f: document 1: items: expected a list"),
        ('{"kind": "List", "items": [{"a": 1e999}]}', "f: document 1: items[0]: Number out of range"),
    ],
)
def test_what_is_no_object_is_located(text, message):
    Path("f").write_text(text)
    with pytest.raises(InputError) as refusal:
        objects("f")
    assert str(refusal.value).startswith(message)


def test_a_missing_file_and_an_empty_folder_are_named():
    Path("d").mkdir()
    with pytest.raises(InputError, match="gone: No such file"):
        objects("gone")
    with pytest.raises(InputError, match=r"d: the folder has no .*--recursive"):
        objects("d")


def test_a_file_past_the_limit_is_refused():
    with open("f", "wb") as sparse:
        sparse.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="f: larger than the limit of 1 GiB"):
        objects("f")


@pytest.mark.parametrize("text", ["DB_PASSWORD=hunter2", '["hunter2"]', "kind: List\nitems: [hunter2]", "a: *hunter2"])
def test_what_is_no_object_is_not_quoted(text):
    Path(".env").write_text(text)
    with pytest.raises(InputError, match=r"^\.env: ") as refusal:
        objects(".env")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "resources: [a.yaml]",
        "apiVersion: v2\nname: chart",
        '[{"op": "add"}]',
        "items: [pear]",
        "a: {{ .Values }}: x",
        "",
    ],
)
def test_in_a_folder_what_is_no_object_is_passed_over_with_a_note(text):
    Path("d").mkdir()
    Path("d/a.json").write_text(json.dumps(A))
    Path("d/other.yaml").write_text(text)
    assert objects("d") == [A]
    assert [bool(file.notes) for file in files.read([Path("d")])] == [False, True]


@pytest.mark.parametrize(
    "text",
    ["apiVersion: v1\nmetadata: {name: a}", "kind: Pod\nspec: [", '{"kind": "Pod", ', "kind: Pod\n---\nreplicas: 2"],
)
def test_in_a_folder_a_damaged_manifest_is_still_an_error(text):
    Path("d").mkdir()
    Path("d/a.yaml").write_text(text)
    with pytest.raises(InputError, match=r"a\.yaml"):
        objects("d")


@pytest.mark.parametrize("form", ["json", "yaml", "utf-16", "cut short"])
def test_a_cluster_info_dump_is_read_without_its_logs(form):
    def logs(name, text):
        of = f"logs for container c of pod d/{name}"
        return f"==== START {of} ====\n{text}==== END {of} ====\n"

    first, second = (json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [obj]}, indent=4) for obj in (A, B))
    between = "---\n" if form == "yaml" else ""
    text = f"{first}\n{logs('a', json.dumps(named('logged')))}{logs('e', '')}{between}{second}\n{logs('b', 'é: [')}"
    data = text.replace("\n", "\r\n").encode("utf-16") if form == "utf-16" else text.encode("latin-1")
    Path("f").write_bytes(data[:-20] if form == "cut short" else data)
    assert objects("f") == [A, B]
