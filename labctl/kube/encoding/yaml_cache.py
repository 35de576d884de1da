"""Files of objects, in which libyaml parses each shape once.

An object's shape is its text with a hole for each simple value that ends a line. The pods of a workload have one shape,
so its JSON is made once, and filled in for each. Only libyaml says what is a value: an object stays in the file as it
is unless it parses alone, and each of its holes comes out as a whole scalar.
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

LARGEST_OBJECT = 1 << 16  # bytes; a larger one is mostly block text, which libyaml reads faster than it can be split

_HOLE = b"hole" + SystemRandom().randbytes(8).hex().encode()  # which no file has
_NUMBERED = re.compile(rb'"%b(\d+)"' % _HOLE)
_LINE = re.compile(
    rb"""(?x)([- ]*+[\w./-]++:[ ] | [ ]*+-[ ])
    (?: ([\w./][\w./:@+=-]{0,500}+)(?<!:) | "([ !\#-\[\]-~]*+)" | '([ -&(-~]*+)' ) (\r?)"""
)
_NEEDS_ITS_FILE = re.compile(rb"[&*](?<!\w.)[\w-]|![^\s=/]")  # an anchor, an alias or a tag
_DASHES = b"--- "
_DOCUMENT = re.compile(rb"\n---\s")
_ITEMS = re.compile(rb"items:(?<![^\n]items:)\r?\n( *- )")  # ^ would be tried at every byte
_KEY = re.compile(rb"\n[^\s#]")


def load(data: bytes, source: str) -> list[Any]:
    """As `goyaml.load`, but a document, or an item of one, may be `msgspec.Raw`."""
    goyaml.check_size(data, source)
    taken: dict[str, msgspec.Raw] = {}
    rest, at = [], 0
    with suppress(InputError):  # The file is then most likely bad, and libyaml is to say so soon.
        for start, end, lead in _objects(data):
            if end - start <= LARGEST_OBJECT and (json := _as_json(data[start:end], lead)):
                name = b"%b%d" % (_HOLE, len(taken))
                taken[name.decode()] = msgspec.Raw(json)
                rest += [data[at:start], lead, name, b"\n"]
                at = end
    _split.cache_clear()
    _form.cache_clear()
    if taken:
        with suppress(InputError):
            documents = goyaml.load(b"".join([*rest, data[at:]]), source)
            _put_back(documents, taken)
            if not taken:
                return documents
    return goyaml.load(data, source)  # An error needs its line, and what looked like an item may be part of a string.


def _objects(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Where each document, or each item of a List, seems to start and end, and what introduces it."""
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
    form = _form(b"\n".join([line for line, _ in lines]), lead)
    return form and form % tuple([value for _, value in lines if value])


@lru_cache(maxsize=1 << 14)
def _split(line: bytes) -> tuple[bytes, bytes | None]:
    """The line with a hole, and the hole's value as JSON."""
    if not (found := _LINE.fullmatch(line)):
        return line, None
    lead, plain, double, single, end = found.groups()
    if plain:
        return lead + _HOLE + end, msgspec.json.encode(goyaml.resolve(plain.decode()))
    return b'%b"%b"%b' % (lead, _HOLE, end), msgspec.json.encode((double or single or b"").decode())


@lru_cache(maxsize=1 << 10)
def _form(shape: bytes, lead: bytes) -> bytes | None:
    """The shape as JSON, with %b for each hole."""
    if _NEEDS_ITS_FILE.search(shape):
        return None
    first, *others = shape.split(_HOLE)
    obj = _alone(first + b"".join(b"%b%d%b" % (_HOLE, *each) for each in enumerate(others)), lead)
    try:
        parts = _NUMBERED.split(msgspec.json.encode(obj).replace(b"%", b"%%"))
    except ValueError:  # an integer of thousands of digits
        return None
    whole = list(map(int, parts[1::2])) == list(range(len(others)))
    return b"%b".join(parts[::2]) if whole and isinstance(obj, dict) else None


def _alone(text: bytes, lead: bytes) -> Any:
    """None unless the text is one document, or one item that another could follow."""
    if lead == _DASHES:
        found = goyaml.load(text, "")
        return found[0] if len(found) == 1 else None
    match goyaml.load(b"items:\n%b%b%b" % (text, lead, _HOLE), ""):
        case [{"items": [obj, following], **more}] if following == _HOLE.decode() and not more:
            return obj
    return None


def _put_back(documents: list[Any], taken: dict[str, msgspec.Raw]) -> None:
    lists = [each.get("items") for each in documents if isinstance(each, dict)]
    for values in (documents, *lists):
        if isinstance(values, list):
            values[:] = [taken.pop(value, value) if isinstance(value, str) else value for value in values]
