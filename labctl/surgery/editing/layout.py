"""Finding the position of each value in the first document of a YAML or JSON text."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from ruamel.yaml import YAML, events

# Kubernetes takes `{image: pause:3.10}` and tabs between tokens, where ruamel.yaml can refuse such a colon, question
# mark or tab. Only positions are wanted here, so those characters are replaced before parsing.
_INSIDE_A_WORD = re.compile(r"""(?<=[^\s"'\]}\[{,])(:(?=[^\s,\[\]{}])|\?)""")
# JSON escapes an emoji as a surrogate pair, which the C parser refuses.
_SURROGATE = re.compile(r"(?<=\\u)[dD](?=[89a-fA-F])")


class Span(Struct, frozen=True):
    """The range of text that one value occupies, with the entries inside it."""

    start: int
    end: int  # just past its last character; comments and blank lines that follow are not part of it
    kind: type  # dict, list, or str for any scalar or alias
    entries: "list[Member]"
    flow: bool = False  # between brackets, as in JSON
    quote: str = ""


class Member(Struct, frozen=True):
    """One entry of a mapping, or one item of a list."""

    start: int  # the position of its key or dash or, in a bracketed list, of the item itself
    key: str
    value: Span


def layout(text: str) -> Span:
    plain = _INSIDE_A_WORD.sub("_", _SURROGATE.sub("0", text.replace("\t", " ")))
    stream = iter(YAML(typ="safe").parse(plain))
    return _node(next(event for event in stream if isinstance(event, events.NodeEvent)), stream, text)


def _node(event: Any, stream: Iterator[Any], text: str) -> Span:
    start = event.start_mark.index
    if not isinstance(event, events.CollectionStartEvent):
        end = start + len(text[start : event.end_mark.index].rstrip())
        return Span(start, end, str, [], quote=getattr(event, "style", None) or "")
    kind, flow = dict if isinstance(event, events.MappingStartEvent) else list, bool(event.flow_style)
    entries: list[Member] = []
    while not isinstance(child := next(stream), events.CollectionEndEvent):
        node = _node(child, stream, text)
        if kind is dict:
            entries.append(Member(node.start, getattr(child, "value", ""), _value(node, next(stream), stream, text)))
        else:
            after = entries[-1].value.end if entries else start
            entries.append(Member(node.start if flow else _dash(text, after, node.start), "", node))
    return Span(start, child.end_mark.index if flow else entries[-1].value.end, kind, entries, flow)


def _value(key: Span, event: Any, stream: Iterator[Any], text: str) -> Span:
    """Return the span of a mapping's value. An omitted value is placed just after the colon, not at the next token."""
    value = _node(event, stream, text)
    if value.start < value.end:
        return value
    colon = re.compile(r"[ \t]*:").match(text, key.end)
    at = colon.end() if colon else key.end
    return replace(value, start=at, end=at)


def _dash(text: str, after: int, before: int) -> int:
    """Return the position of a list item's dash, which is the last dash outside a comment between the two positions."""
    return [mark.start() for mark in re.compile(r"#[^\r\n]*|-").finditer(text, after, before) if mark[0] == "-"][-1]
