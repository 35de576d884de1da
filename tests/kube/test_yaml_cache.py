"""Parsing each shape once must give what parsing the whole file gives, errors included."""

import random

import msgspec
import pytest

from labctl.analysis.inputs import files
from labctl.common.errors import InputError
from labctl.kube.encoding import documents, goyaml, yaml_cache

SIMPLE = [
    *("yes", '"yes"', "'on'", "0644", "1e3", "~", "null", "", "a", "a:b", "1.0", "1.5e30", "0x1F", "1_0", ".5", "-1"),
    *('"a b"', r'"a\nb"', "'it''s'", '""', "''", '"%s"', "100%", "é", "{}", "99999999999999999999", "a # c", "a b"),
]
AWKWARD = ["a:", "|", "|+", ">", '"open', 'close"', "'o", "c'", "[", "]", "{", "}", "&x a", "&x", "*x", "!!str 1", "a,"]
KEYS = ["a", "items", "<<", "yes", "1", '"q"', "? a", ""]
STRAY = ["", "# c", "---", "--- a", "...", "%YAML 1.1", "items:", "\t", "kind: List", "\r---", "\r- a"]


def opened(value):
    if isinstance(value, msgspec.Raw):
        return msgspec.json.decode(value)
    if isinstance(value, dict) and isinstance(value.get("items"), list):
        return value | {"items": list(map(opened, value["items"]))}
    return value


def outcome(load, text):
    try:
        return repr(list(map(opened, load(text.encode(), "f"))))
    except InputError as error:
        return str(error)


def block(rng, indent, wild, depth=0):
    is_list = depth and rng.random() < 0.25
    for _ in range(rng.randint(1, 3)):
        lead = " " * indent + ("- " if is_list else f"{rng.choice(KEYS if rng.random() < wild else 'abcdefg')}: ")
        awkward = rng.random() < wild
        if depth < 2 and rng.random() < 0.3:
            yield lead + rng.choice(AWKWARD) if awkward else lead.rstrip()
            yield from block(rng, indent + 2, wild, depth + 1)
        else:
            yield lead + rng.choice(AWKWARD if awkward else SIMPLE)


def any_text(rng):
    lines, wild, indent = [], rng.choice([0, 0.05, 0.3]), rng.choice([0, 2])
    for _ in range(rng.randint(1, 2)):
        lines += ["---", *block(rng, 0, wild)]
        if rng.random() < 0.7:
            lines.append("items:")
            for _ in range(rng.randint(1, 3)):
                first, *others = block(rng, indent + 2, wild)
                lines += [f"{' ' * indent}- {first.lstrip()}", *others]
    for _ in range(rng.randint(0, 1)):
        lines.insert(rng.randrange(len(lines)), rng.choice(STRAY))
    end = rng.choice(["\n", "\r\n"])
    return end.join(lines) + rng.choice([end, ""])


def test_any_text_is_read_as_it_is_whole():
    rng = random.Random(0)
    for text in (any_text(rng) for _ in range(3000)):
        assert outcome(yaml_cache.load, text) == outcome(goyaml.load, text), text


@pytest.mark.parametrize(
    "text",
    [
        "items:\n- a: |\n    b: yes\n- a: |\n    b: no\n",
        'note: "one\nitems:\n- a: 1\n- a: 2\nend"\n',
        "items:\n- a: first\n    second\n",
        "items:\n- a: &x 1\n- a: *x\n",
        "items:\n- a: 1\n  b: 2\n  a: 3\n",
        "items:\n- a: 1\n...\n- a: 2\n",
        "items:\n- a: 1\nitems: [{b: 1}]\n- a: 2\n",
        "items:\n- a: 1\nothers:\n- a: 2\n",
        "items:\n- a: 1\n  b: 2\n- a: [\n",
        "%TAG ! tag:yaml.org,2002:\n---\na: !int '1'\n",
        "items:\n- a: " + "[" * 98 + "]" * 98 + "\n",
    ],
)
def test_what_only_looks_like_an_item_or_a_value(text):
    assert outcome(yaml_cache.load, text) == outcome(goyaml.load, text)


@pytest.mark.parametrize(
    "joined",
    [
        lambda pods: documents.dump({"items": pods, "kind": "List"}),
        lambda pods: documents.dump({"items": pods}).replace("\n", "\r\n  ").rstrip(" "),
        lambda pods: "---\n".join(map(documents.dump, pods)),
    ],
)
def test_objects_of_one_shape_are_parsed_once(joined, monkeypatch):
    pods = [{"kind": "Pod", "metadata": {"name": f"web-{n}", "labels": {"rank": str(n)}}, "x": n} for n in range(50)]
    parsed, load = [], goyaml.load
    monkeypatch.setattr(goyaml, "load", lambda data, source: parsed.append(data) or load(data, source))
    assert list(files.parse(joined(pods).encode(), "f").objects()) == pods
    assert b"".join(parsed).count(b"labels") <= 2


def test_a_bad_object_ends_the_search_for_shapes(monkeypatch):
    parsed, load = [], goyaml.load
    monkeypatch.setattr(goyaml, "load", lambda data, source: parsed.append(data) or load(data, source))
    with pytest.raises(InputError, match="f: line 2: nested deeper"):
        yaml_cache.load(b"".join(b"---\na%d: %b\n" % (n, b"[" * 200) for n in range(50)), "f")
    assert len(parsed) == 2


def test_a_custom_resource_keeps_its_items():
    text = b"kind: Basket\nmetadata:\n  name: b\nitems:\n- fruit: yes\n"
    assert [obj["items"] for obj in files.parse(text, "f").objects()] == [[{"fruit": True}]]
