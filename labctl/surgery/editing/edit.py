"""Editing a YAML or JSON file so that only the text of the changed values differs.

Serialising the file again would change quotes, nulls and indentation everywhere. So this makes one text edit (a "cut")
at a time and parses the result after each, which guarantees that the returned text has the wanted value.
"""

import json
import re
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import msgspec
from ruamel.yaml.error import YAMLError

from labctl.common.errors import InputError
from labctl.kube.encoding import documents
from labctl.kube.encoding.first_document import split_first
from labctl.kube.objects.kinds import Object
from labctl.surgery.editing.layout import Member, Span, layout

MAX_CUTS = 200
_IDENTIFYING = ("name", "schedulerName")


def rewrite(data: bytes, wanted: Object, source: str) -> bytes:
    """Return `data` with `wanted` as its first document, keeping its encoding and line endings."""
    encoding = documents.encoding_of(data)
    whole = data.decode(encoding)
    body = whole.removeprefix("\ufeff")
    text, _ = split_first(body)
    mark, rest = whole.removesuffix(body), body.removeprefix(text)
    with suppress(InputError, YAMLError):  # An edit can break the file, as by removing an anchor that is still in use.
        for _ in range(MAX_CUTS):
            found = documents.load(text.encode(), source)[0]
            if same(found, wanted):
                return (mark + text + rest).encode(encoding)
            if not (changed := _Text(text).inside(layout(text), found, wanted)):
                break
            text = changed
    raise InputError(
        f"{source}: labctl cannot make this change and leave the rest of the file as it is."
        " If the part to change has a YAML anchor, a merge key or a ? key, write it out plainly."
    )


def same(one: Any, other: Any) -> bool:
    """Whether two values are equal as JSON. Unlike ==, this distinguishes true from 1."""
    return msgspec.json.encode(one, order="sorted") == msgspec.json.encode(other, order="sorted")


def _identity(item: Any) -> str:
    """Return the name that identifies a list item across a change of its value: a flag's name, or an object's."""
    if isinstance(item, dict):
        return next((str(item[key]) for key in _IDENTIFYING if key in item), "")
    return str(item).partition("=")[0]


def _scalar(value: Any, quote: str, flow: bool) -> str | None:
    """Return a scalar as one line of text in the given quote style, or None if the value needs more than that."""
    if isinstance(value, dict | list) or not str(value).isprintable():
        return None
    if isinstance(value, str) and quote == "'":
        return "'" + value.replace("'", "''") + "'"
    if flow or quote == '"':
        return json.dumps(value, ensure_ascii=False)
    return documents.dump([value]).removeprefix("- ").removesuffix("\n")


class _Text:
    """A file's text. Each editing method returns the whole text after one edit."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = next((end for end in ("\r\n", "\r") if end in text), "\n")

    def inside(self, node: Span, old: Any, new: Any) -> str | None:
        """Edit the first difference inside a mapping or list.

        Returns None if the node has to be replaced as a whole.
        """
        if node.kind is dict and isinstance(new, dict) and node.entries and new:
            return self.in_mapping(node, old, new)
        if node.kind is list and isinstance(new, list) and node.entries and new:
            return self.in_list(node, old, new)
        return None

    def in_mapping(self, node: Span, old: Object, new: Object) -> str | None:
        # A key that is in `old` but not here came through a merge key. Of a repeated key, the last counts.
        written = {entry.key: index for index, entry in enumerate(node.entries)}
        for key, value in new.items():
            if key not in old:
                return self.insert(node, len(node.entries), key, value)
            if not same(old[key], value):
                return self.change(node, written[key], old[key], value) if key in written else None
        unwanted = next(key for key in old if key not in new)
        return self.delete(node, written[unwanted]) if unwanted in written else None

    def in_list(self, node: Span, old: list[Any], new: list[Any]) -> str:
        """Edit the first difference in a list.

        Items are added before any is deleted, so that the list is never empty.
        """
        steps = SequenceMatcher(None, [*map(_identity, old)], [*map(_identity, new)], autojunk=False).get_opcodes()
        for action, at, _, source, _ in steps:
            if action in ("insert", "replace"):
                return self.insert(node, at, "", new[source])
        for action, at, *_ in steps:
            if action == "delete":
                return self.delete(node, at)
        at = next(at for at in range(len(new)) if not same(old[at], new[at]))
        return self.change(node, at, old[at], new[at])

    def change(self, parent: Span, index: int, old: Any, new: Any) -> str:
        entry = parent.entries[index]
        node = entry.value
        if changed := self.inside(node, old, new):
            return changed
        if node.kind is str and node.start < node.end and (scalar := _scalar(new, node.quote, parent.flow)):
            return self.splice(node.start, node.end, scalar)
        return self.splice(entry.start, node.end, self.render(parent, entry, entry.key, new))

    def insert(self, parent: Span, index: int, key: str, value: Any) -> str:
        beside = parent.entries[max(index - 1, 0)]
        written, next_line = self.render(parent, beside, key, value), self.newline + self.indent(beside.start)
        gap = next_line if not parent.flow else "," + (next_line if self.starts_line(beside.start) else " ")
        if index == 0:
            return self.splice(beside.start, beside.start, written + gap)
        at = beside.value.end if parent.flow else self.line_end(beside.value.end)
        return self.splice(at, at, gap + written)

    def delete(self, parent: Span, index: int) -> str:
        """Delete an entry, keeping any comment on its last line. The line is removed if nothing else is left on it."""
        start, end = parent.entries[index].start, parent.entries[index].value.end
        if not parent.flow:
            return self.cut(start, end)
        if comma := self.comma_after(end):
            return self.cut(start, comma.end())
        # The last entry has no comma of its own, so the one before it goes. Comments between the two stay.
        comma = self.comma_after(parent.entries[index - 1].value.end)
        assert comma
        return self.splice(comma.end() - 1, end, self.text[comma.end() : start].rstrip())

    def cut(self, start: int, end: int) -> str:
        line_end = self.line_end(end)
        left = self.text[end:line_end].lstrip()
        if left or not self.starts_line(start):
            return self.splice(start, line_end, left)
        return self.text[: self.line_start(start)] + self.text[line_end:].removeprefix("\r").removeprefix("\n")

    def render(self, parent: Span, beside: Member, key: str, value: Any) -> str:
        """Return the text of a new entry of `parent`, laid out like its neighbour `beside`."""
        indent = self.indent(beside.start)
        if parent.flow:
            opening = self.text[self.line_start(parent.start) : parent.start]
            outer = opening.removesuffix(opening.lstrip())
            step = indent.removeprefix(outer) if self.starts_line(beside.start) else None
            written = f"{json.dumps(key)}: " * (parent.kind is dict) + json.dumps(
                value, indent=step, ensure_ascii=False
            )
        else:
            written = documents.dump({key: value} if parent.kind is dict else [value]).removesuffix("\n")
        return written.replace("\n", self.newline + indent)

    def splice(self, start: int, end: int, new: str) -> str:
        return self.text[:start] + new + self.text[end:]

    def comma_after(self, at: int) -> re.Match[str] | None:
        return re.compile(r"(?:\s|#[^\r\n]*)*+,").match(self.text, at)

    def line_start(self, at: int) -> int:
        return max(self.text.rfind(end, 0, at) for end in "\r\n") + 1

    def line_end(self, at: int) -> int:
        return at + len(re.split("[\r\n]", self.text[at:], maxsplit=1)[0])

    def starts_line(self, at: int) -> bool:
        return not self.text[self.line_start(at) : at].strip()

    def indent(self, at: int) -> str:
        return re.sub(r"[^\t]", " ", self.text[self.line_start(at) : at])
