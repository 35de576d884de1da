import json
import subprocess

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labctl.common.errors import InputError
from labctl.kube.encoding import documents, goyaml
from labctl.kube.versions.releases import DEFAULT

# What kubectl makes of each; the last test here asks it.
MEANINGS = [
    ("[y, N, on, Off, yes, yEs, 'no']", [True, False, True, False, True, "yEs", "no"]),
    ("[~, Null, nULL, '']", [None, None, "nULL", ""]),
    ("[0644, 089, 0o17, 0x1F, -0b11, 1_000, _1, +1]", [420, 89, 15, 31, -3, 1000, "_1", 1]),
    ("[1e3, 1.0, 1.30, .5, ._5, 1e400, 500m, 1Gi]", [1000, 1, 1.3, 0.5, "._5", "1e400", "500m", "1Gi"]),
    ("[1:30, 2020-01-01, 2020-01-01T00:00:00Z, =]", ["1:30", "2020-01-01", "2020-01-01T00:00:00Z", "="]),
    ("[!!str 1, !!int '1', !other 1, ! 1]", ["1", 1, "1", "1"]),
    ("{1: a, y: b, 0x10: c}", {"1": "a", "true": "b", "16": "c"}),
    ("{a: 1, a: 2}", {"a": 2}),
    ("[&a {x: 1}, {<<: *a, x: 2}, {x: 2, <<: *a}]", [{"x": 1}, {"x": 2}, {"x": 1}]),
    ("{<<: [{a: 1}, {a: 2, b: 2}], '<<': 3}", {"a": 1, "b": 2, "<<": 3}),
]


def load(text, **options):
    return documents.load(text.encode() if isinstance(text, str) else text, "f.yaml", **options)


@pytest.mark.parametrize(("text", "meaning"), MEANINGS)
def test_yaml_means_what_it_does_to_kubernetes(text, meaning):
    assert json.dumps(load(f"v: {text}")[0]["v"]) == json.dumps(meaning)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "# größe\n---\na: é\n---\n---\n# nothing\n---\nb: 2\n...\n",
        '{\n\t"a": "é"\n}\n{"b": 2}',
        '{"a": "é"}{"b": 2}\n',
        '{"a": "é"}\n---\nb: 2\n',
        "{a: é}\n--- # flow style\n{b: 2,}\n",
        "a: é\n\ufeff---\nb: 2\n",
    ],
)
def test_files_as_people_save_them(text, newline, encoding):
    assert load(text.replace("\n", newline).encode(encoding)) == [{"a": "é"}, {"b": 2}]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
LARGE = '{"items": [\n' + '"some text",\n' * 100_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: 1\nb: [\nc: {\n", "line 4", id="unclosed"),
        pytest.param("a:\n\t- b", "line 2: found character that cannot start .* not tabs", id="tab"),
        pytest.param("a: 1\nb: {{ .Values.b }}", "line 2: .*template", id="helm"),
        pytest.param("a: &x 1\n---\nb: *x", "line 3: unknown anchor", id="anchor of another document"),
        pytest.param("a: &x [*x]", "unknown anchor", id="cycle"),
        pytest.param("a: {<<: 1}", "map merge requires map", id="merge"),
        pytest.param("a: 1\nb: é".encode("latin-1"), "line 2: not UTF-8", id="latin-1"),
        pytest.param(b"a: 1\n\0", "line 2: not YAML or JSON text", id="binary"),
        pytest.param("- " * 1_000_000, "limit of 100 levels", id="deep YAML"),
        pytest.param('{"a":' * 1_000_000, "nested deeper", id="deep JSON"),
        pytest.param(TOWER, "limit of 100 levels", id="deep through aliases"),
        pytest.param(BOMB, "aliases expand to more than", id="alias bomb"),
        pytest.param(f"a: &a {'x' * 1_000_000}\nb: [{'*a, ' * 1000}]", "aliases expand", id="long text aliased"),
        pytest.param(LARGE, "line 100002: Input data was truncated", id="cut short"),
        pytest.param(LARGE + "?]}", "line 100002: JSON is malformed", id="bad JSON"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(text, message):
    with pytest.raises(InputError, match=f"^f.yaml: .*{message}"):
        load(text)


def test_yaml_past_its_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(goyaml, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="Use JSON"):
        load("a: long enough")


@pytest.mark.parametrize("text", ["a: 1\na: 2", '{"a": 1,\n"a": 2}'])
def test_a_repeated_key_can_be_refused(text):
    with pytest.raises(InputError, match='line 2: key "a" already set'):
        load(text, unique_keys=True)


class Pool(msgspec.Struct, rename="camel"):
    kube_version: str = ""
    count: int = 1


class Settings(msgspec.Struct):
    pools: dict[str, list[Pool]] | None = None


def test_own_files_keep_numbers_as_written():
    loaded = documents.load_as(b"pools: {no: [{kubeVersion: 1.30, count: 3}]}", "f", Settings)
    assert loaded == Settings({"no": [Pool("1.30", 3)]})


def test_in_own_files_a_key_overrides_a_merged_one():
    text = b"pools: {a: [&p {kubeVersion: x, count: 2}, {<<: *p, count: 3}, {count: 4, <<: *p}]}"
    assert documents.load_as(text, "f", Settings).pools["a"] == [Pool("x", 2), Pool("x", 3), Pool("x", 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pools: {a: [{kubeVerison: 1}]}", 'unknown key "pools.a[0].kubeVerison" (did you mean "kubeVersion"?)'),
        ("zzz: 1", "f: it has none of the keys pools"),
        ("zzz: 1\nzzz: 2", "f: line 2: this key is already set"),
        ("pools: {}\nzzz: 1", 'unknown key "zzz" (known: pools)'),
        ("pools: {a: [{count: few}]}", ".count: Expected `int`"),
        ("pools: {}\n---\npools: {}", "expected one document, found 2"),
    ],
)
def test_own_files_name_the_bad_key(text, message):
    with pytest.raises(InputError) as refusal:
        documents.load_as(text.encode(), "f", Settings)
    assert message in str(refusal.value)


TEXT = st.text(max_size=8) | st.sampled_from(
    ["y", "1e3", "0o7", "<<", "~", "1_0", "089", " a\nb \n", "\ufeff", "a\n\ufeffb"]
)
VALUES = st.recursive(
    TEXT | st.integers(-(2**63), 2**63) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES)
def test_what_is_dumped_loads_back(value):
    assert load(documents.dump({"v": value})) == [{"v": value}]


@pytest.mark.binaries
def test_kubectl_gives_those_meanings():
    from labctl.targets.local import binaries

    text = "apiVersion: x/v1\nkind: X\nmetadata: {name: x}\nv:\n" + "".join(f"- {text}\n" for text, _ in MEANINGS)
    offline = ["--kubeconfig=/dev/null", "--server=https://127.0.0.1:1", "--local"]
    command = [binaries.ensure(DEFAULT) / "kubectl", "label", *offline, "-f", "-", "a=b", "-o", "json"]
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=True)
    assert json.loads(done.stdout)["v"] == [meaning for _, meaning in MEANINGS]


def test_utf8_is_checked_across_pieces_and_not_copied(monkeypatch):
    monkeypatch.setattr(documents, "PIECE", 5)
    data = ("a🙂é\n" * 9).encode()
    assert documents.utf8(data, "f") is data
    for bad in (b"\xff\n", "🙂".encode()[:3]):
        with pytest.raises(InputError, match="f: line 10: not UTF-8"):
            documents.utf8(data + bad, "f")
