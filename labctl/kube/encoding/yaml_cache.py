"""Parses large YAML files of objects quickly, by having libyaml parse each distinct shape of object only once.

An object's shape is its text with a placeholder (a "hole") for each simple value that ends a line. The pods of a
workload share one shape, so its JSON template is built once and filled in for each pod. libyaml always decides what is
a value: an object takes this path only if it parses on its own and each hole comes out as a whole scalar. Other objects
are parsed with the rest of the file.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from random import SystemRandom
from typing import Any

import msgspec

from labctl.common.errors import InputError
from labctl.kube.encoding import goyaml

# Bytes. A larger object is mostly block text, which libyaml parses faster than this module can split it.
LARGEST_OBJECT = 1 << 16

_HOLE = b"hole" + SystemRandom().randbytes(8).hex().encode()  # random, so that no file contains it
_NUMBERED = re.compile(rb'"%b(\d+)"' % _HOLE)
_LINE = re.compile(
    rb"""(?x)([- ]*+[\w./-]++:[ ] | [ ]*+-[ ])
    (?: ([\w./][\w./:@+=-]{0,500}+)(?<!:) | "([ !\#-\[\]-~]*+)" | '([ -&(-~]*+)' ) (\r?)"""
)
_NEEDS_ITS_FILE = re.compile(rb"[&*](?<!\w.)[\w-]|![^\s=/]")  # an anchor, an alias or a tag
_DASHES = b"--- "
_DOCUMENT = re.compile(rb"\n---\s")
_ITEMS = re.compile(rb"items:(?<![^\n]items:)\r?\n( *- )")  # a leading ^ would be tried at every byte
_KEY = re.compile(rb"\n[^\s#]")


def load(data: bytes, source: str) -> list[Any]:
    """Return the same as `goyaml.load`, except that a document or a List item may be undecoded `msgspec.Raw` JSON."""
    goyaml.check_size(data, source)
    taken: dict[str, msgspec.Raw] = {}
    rest, at = [], 0
    # The file is probably invalid, so stop early and let the full parse below report the error.
    with suppress(InputError):
        for start, end, lead in _objects(data):
            if end - start <= LARGEST_OBJECT and (json := _as_json(data[start:end], lead)):
                name = b"%b%d" % (_HOLE, len(taken))
                taken[name.decode()] = msgspec.Raw(json)
                rest += [data[at:start], lead, name, b"\n"]
                at = end
    _split.cache_clear()
    _json_template.cache_clear()
    if taken:
        with suppress(InputError):
            documents = goyaml.load(b"".join([*rest, data[at:]]), source)
            _put_back(documents, taken)
            if not taken:
                return documents
    # Parse the original text, since an error needs its true line number and an apparent item may be inside a string.
    return goyaml.load(data, source)


def _objects(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the apparent start and end of each document or List item, with the marker or dash that introduces it."""
    starts = [found.start() + 1 for found in _DOCUMENT.finditer(data)]
    for start, end in pairwise([0, *starts, len(data)]):
        if not (items := _ITEMS.search(data, start, end)):
            yield start, end, _DASHES
            continue
        at, dash = items.start(1), items[1]
        while following := data.find(b"\n" + dash, at, end) + 1:
            yield at, following, dash
            at = following
        key = _KEY.search(data, at, end)
        yield at, key.start() + 1 if key else end, dash


def _as_json(text: bytes, lead: bytes) -> bytes | None:
    lines = list(map(_split, text.split(b"\n")))
    form = _json_template(b"\n".join([line for line, _ in lines]), lead)
    return form and form % tuple([value for _, value in lines if value])


@lru_cache(maxsize=1 << 14)
def _split(line: bytes) -> tuple[bytes, bytes | None]:
    """Return the line with its simple value replaced by a hole, and that value as JSON (None if it has none)."""
    if not (found := _LINE.fullmatch(line)):
        return line, None
    lead, plain, double, single, end = found.groups()
    if plain:
        return lead + _HOLE + end, msgspec.json.encode(goyaml.resolve(plain.decode()))
    return b'%b"%b"%b' % (lead, _HOLE, end), msgspec.json.encode((double or single or b"").decode())


@lru_cache(maxsize=1 << 10)
def _json_template(shape: bytes, lead: bytes) -> bytes | None:
    """Return the shape as JSON with %b for each hole, or None if the shape cannot be cached safely."""
    if _NEEDS_ITS_FILE.search(shape):
        return None
    first, *others = shape.split(_HOLE)
    obj = _parse_alone(first + b"".join(b"%b%d%b" % (_HOLE, *each) for each in enumerate(others)), lead)
    try:
        parts = _NUMBERED.split(msgspec.json.encode(obj).replace(b"%", b"%%"))
    except ValueError:  # an integer of thousands of digits
        return None
    whole = list(map(int, parts[1::2])) == list(range(len(others)))
    return b"%b".join(parts[::2]) if whole and isinstance(obj, dict) else None


def _parse_alone(text: bytes, lead: bytes) -> Any:
    """Parse the text on its own. Return None unless it is exactly one document, or one complete List item."""
    if lead == _DASHES:
        found = goyaml.load(text, "")
        return found[0] if len(found) == 1 else None
    match goyaml.load(b"items:\n%b%b%b" % (text, lead, _HOLE), ""):
        case [{"items": [obj, following], **more}] if following == _HOLE.decode() and not more:
            return obj
    return None


def _put_back(documents: list[Any], taken: dict[str, msgspec.Raw]) -> None:
    """Replace each placeholder in the documents with its object, and remove that object from `taken`."""
    lists = [each.get("items") for each in documents if isinstance(each, dict)]
    for values in (documents, *lists):
        if isinstance(values, list):
            values[:] = [taken.pop(value, value) if isinstance(value, str) else value for value in values]
