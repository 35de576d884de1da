import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from labctl.common.errors import InputError
from labctl.surgery.editing.edit import rewrite, same
from tests.kube.config.pods import load

ONE_PARSER = HealthCheck.function_scoped_fixture  # for all of its examples
ROWS = {
    "a scalar keeps its comment": ("a: 1  # why\nb: 'no'\nc: ~\n", {"a": 2}, "a: 2  # why\nb: 'no'\nc: ~\n"),
    "quotes stay": ("a: 'x'\nb: \"x\"\n", {"a": "it's", "b": "y"}, "a: 'it''s'\nb: \"y\"\n"),
    "text that YAML 1.1 would misread": ("a: x\n", {"a": "no", "b": "0644"}, 'a: "no"\nb: "0644"\n'),
    "true is not 1": ("a: 1\n", {"a": True}, "a: true\n"),
    "a null becomes a mapping": ("a:\nb: 1\n", {"a": {"c": 1}}, "a:\n  c: 1\nb: 1\n"),
    "so does {}": ("a: {}\n", {"a": {"c": 1}}, "a:\n  c: 1\n"),
    "wide indents": (
        "a:\n    b:\n        -   x\n",
        {"a": {"b": ["x", "z"]}},
        "a:\n    b:\n        -   x\n        - z\n",
    ),
    "no final newline": ("a: 1", {"b": 2}, "a: 1\nb: 2"),
    "CRLF": ("a:\r\n- x\r\n- w\r\n", {"a": ["w", {"b": 1, "c": 2}]}, "a:\r\n- w\r\n- b: 1\r\n  c: 2\r\n"),
    "CR": ("a:\r- x # c\r- w\r", {"a": ["x"], "b": 1}, "a:\r- x # c\rb: 1\r"),
    "after a block scalar": ("a: |\n  x\n\n# end\n", {"b": 1}, "a: |\n  x\nb: 1\n\n# end\n"),
    "a folded item": ("a:\n- >-\n  x\n- w\n", {"a": ["w"]}, "a:\n- w\n"),
    "a removed item's comment": ("a:\n- x # - why\n- w\n", {"a": ["w"]}, "a:\n# - why\n- w\n"),
    "a flag's value": ("a:\n- --v=2 # why\n- x\n", {"a": ["--v=4", "x"]}, "a:\n- --v=4 # why\n- x\n"),
    "the last item goes": ("a:\n- x\nb: 1\n", {"a": []}, "a: []\nb: 1\n"),
    "flow on one line": ("a: [x, w, z]\n", {"a": ["w", "v"]}, 'a: [w, "v"]\n'),
    "flow with comments": ("a: [\n  x, # one\n  w, # two\n]\n", {"a": ["w"]}, "a: [\n  # one\n  w, # two\n]\n"),
    "compact JSON": ('{"a":[1,2],"b":1}', {"a": [1], "c": "é"}, '{"a":[1],"b":1, "c": "é"}'),
    "text before it is not ASCII": ("# ß€😀\na: 1\n", {"a": 2}, "# ß€😀\na: 2\n"),
    "an alias keeps the old value": ("a: &x {b: 1}\nc: *x\n", {"a": {"b": 2}}, "a: &x {b: 2}\nc:\n  b: 1\n"),
    "an alias that changes": ("a: &x [b]\nc: *x\n", {"c": ["b", "d"]}, "a: &x [b]\nc:\n- b\n- d\n"),
    "an anchor elsewhere": ("a: &x 1\nb: *x\n", {"c": 2}, "a: &x 1\nb: *x\nc: 2\n"),
    "later documents": ("---\na: 1\n---\na: [\n", {"b": 2}, "---\na: 1\nb: 2\n---\na: [\n"),
    "tabs between tokens": ("a:\t1\t# why\nb: x\t\n", {"a": 2, "b": "w"}, "a:\t2\t# why\nb: w\t\n"),
    "a null before a comment": ("a: # why\n\nb: 1\nc:\n", {"a": 1, "c": 2}, "a: 1 # why\n\nb: 1\nc: 2\n"),
    "after wide characters": ("# é€🙂\na: 🙂\nb: 1\n", {"b": 2}, "# é€🙂\na: 🙂\nb: 2\n"),
    "an escaped emoji": (r'{"a": "\ud83d\ude42", "b": 1}', {"b": 2}, r'{"a": "\ud83d\ude42", "b": 2}'),
    "a repeated key": ("a: 1\na: 2\n", {"a": 3}, "a: 1\na: 3\n"),
}


@pytest.fixture(autouse=True, params=["as installed", "in Python"])
def parser(request, monkeypatch):
    """The newest Python has no parser in C."""
    if request.param == "in Python":
        monkeypatch.setattr("ruamel.yaml.main.CParser", None)


@pytest.mark.parametrize(("before", "changes", "after"), ROWS.values(), ids=list(ROWS))
def test_only_what_differs_is_touched(before, changes, after):
    old = load(before.partition("\n---")[0].encode())
    assert rewrite(before.encode(), old | changes, "file").decode() == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_encoding_stays(encoding):
    assert rewrite("\ufeffa: é\n".encode(encoding), {"a": "ü"}, "file") == "\ufeffa: ü\n".encode(encoding)


def test_a_merged_key_that_changes_is_written_out():
    # In a config, a key beside a merge key that has it too is a strict decoding error.
    text = b"a: &x {b: 1, c: 2}\nd:\n  <<: *x\n"
    assert rewrite(text, {"a": {"b": 1, "c": 2}, "d": {"b": 5, "c": 2}}, "file").endswith(b"d:\n  b: 5\n  c: 2\n")


def test_an_anchor_in_use_is_not_cut_away():
    with pytest.raises(InputError, match="YAML anchor"):
        rewrite(b"a: [&x one, two]\nb: *x\n", {"a": ["two"], "b": "one"}, "file")


words = st.sampled_from(["a", "b", "name", "no", "", "a: b", "# c", "--v=1", "--v=2", "é", "x\ny", "[", " a", "0644"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | words,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abcd"), inner, max_size=4),
    max_leaves=12,
)
mappings = st.dictionaries(st.sampled_from("abc"), values, min_size=1)
STYLES = [
    lambda value: yaml.safe_dump(value),
    lambda value: yaml.safe_dump(value, indent=4, default_flow_style=None).replace("\n", "\r\n"),
    lambda value: yaml.safe_dump(value, default_flow_style=True, width=20),
    lambda value: json.dumps(value, separators=(",", ":")),
    lambda value: json.dumps(value, indent="\t"),
]


@settings(max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=[ONE_PARSER])
@given(mappings, mappings, st.sampled_from(STYLES))
def test_any_value_can_become_any_other(old, new, style):
    before = style(old).encode()
    after = rewrite(before, new, "file")
    assert same(load(after), new)
    assert rewrite(after, new, "file") == after
    if before.startswith(b'{"') or b"\t" in before:
        assert json.loads(after) == new


def test_colons_and_question_marks_between_brackets():
    before = b"a: {image: pause:3.10, urls: [http://127.0.0.1:1/?q=1], k: 1}\n"
    wanted = {"a": {"image": "pause:3.10", "urls": ["http://127.0.0.1:1/?q=1"], "k": 1, "m": 2}}
    assert rewrite(before, wanted, "f") == before.replace(b"1}", b'1, "m": 2}')
