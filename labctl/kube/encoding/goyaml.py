"""Reads and writes YAML with the same meaning that Kubernetes gives it.

libyaml does the parsing, and Go's YAML library is a port of libyaml. This module adds Go's rules on top: which plain
scalars are booleans and numbers, that keys are strings, and how `<<` merges.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import yaml
from yaml import AliasEvent, DocumentStartEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent
from yaml.parser import ParserError
from yaml.scanner import ScannerError

from labctl.common.errors import InputError

MAX_BYTES = 256 << 20
MAX_DEPTH = 100
MAX_ALIASED = 10_000_000  # the most values to which a file's aliases may expand
LONG_TEXT = 50  # towards that limit, a string counts as one more value for every 50 characters
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

_NULLS = ("", "~", "null", "Null", "NULL")
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | dict.fromkeys(_NULLS)
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Strings that other YAML parsers would read as another type, such as 1:30 or a date. They are quoted on output.
_OTHERS_RESOLVE = re.compile(
    r"(<<|=|[-+]?\.(inf|nan)|[-+]?\d[\d_]*(:[\d_.]+)+|\d{4}-\d\d?-\d\d?([T ].*)?)$", re.IGNORECASE
)
_HINTS = {
    "{{": "Is this a template that was not rendered?",
    "```": "Remove the Markdown fence.",
    " // ": "JSON has no comments.",
    "\xa0": "There is a no-break space here.",
    "\t": "YAML is indented with spaces, not tabs.",
}
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


@lru_cache(maxsize=4096)
def resolve(text: str) -> Any:
    """Return the value of an unquoted scalar.

    A whole float becomes an integer, as in Kubernetes' conversion to JSON.
    """
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer["octal"] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return text


def load(data: bytes, source: str, *, unique_keys: bool = False, own: bool = False) -> list[Any]:
    """Return the non-empty documents. With `own`, for labctl's own files, every scalar except null stays a string."""
    check_size(data, source)
    try:
        return _Builder(data, unique_keys, own).documents()
    except yaml.MarkedYAMLError as error:
        mark, start = error.problem_mark, error.context_mark
        assert mark
        context = f" ({error.context} from line {start.line + 1})" if start and start.line != mark.line else ""
        hint = _hint(data, mark.line) if isinstance(error, ScannerError | ParserError) else ""
        raise InputError(f"{source}: line {mark.line + 1}: {error.problem}{context}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}: line {line}: not YAML or JSON text: {error.reason}") from None


def check_size(data: bytes, source: str) -> None:
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MiB for YAML. Use JSON.")


def _hint(data: bytes, line: int) -> str:
    """Return a hint about a likely cause of a syntax error near this line, or an empty string."""
    lines = data.split(b"\n", line + 1)[max(line - 1, 0) : line + 1]
    return next((f". {hint}" for sign, hint in _HINTS.items() if any(sign.encode() in each for each in lines)), "")


def _text_or_null(text: str) -> str | None:
    return None if text in _NULLS else text


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Builder:
    """Builds values directly from the parser's events, so that parsing stops as soon as a limit is exceeded."""

    def __init__(self, data: bytes, unique_keys: bool, own: bool) -> None:
        self.next: Callable[[], Any] = yaml.CBaseLoader(data).get_event
        self.plain: Callable[[str], Any] = _text_or_null if own else resolve
        self.unique_keys, self.own = unique_keys, own
        self.anchors: dict[str, Any] = {}
        # Keyed by id(value). The entry holds the value, so that its id cannot be reused.
        self.measured: dict[int, tuple[int, int, Any]] = {}
        self.aliased = 0

    def documents(self) -> list[Any]:
        found = []
        for event in iter(self.next, None):
            if type(event) is DocumentStartEvent:
                self.anchors.clear()
                found.append(self.value(self.next(), 0))
        return [document for document in found if document is not None]

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is ScalarEvent:
            typed = event.tag in _TYPED_TAGS if event.tag else event.implicit[0]
            value = self.plain(event.value) if typed else event.value
        elif kind is AliasEvent:
            return self.alias(event, depth)
        elif depth >= MAX_DEPTH:
            raise _refusal(TOO_DEEP, event)
        elif kind is MappingStartEvent:
            value = self.mapping(depth + 1)
        else:
            value = []
            while type(item := self.next()) is not SequenceEndEvent:
                value.append(self.value(item, depth + 1))
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def mapping(self, depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while type(event := self.next()) is not MappingEndEvent:
            key, value = self.value(event, depth), self.value(self.next(), depth)
            if type(key) is not str:
                key = _key(key, event)
            if key == "<<" and not getattr(event, "style", None):
                # In Go, merged keys override the keys written before the <<. By the YAML standard, the mapping's own
                # keys win.
                (inherited if self.own else result).update(_merged(value, event))
            elif self.unique_keys and key in result:
                raise _refusal("this key is already set" if self.own else f'key "{key}" already set in map', event)
            else:
                result[key] = value
        return inherited | result if inherited else result

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise _refusal("unknown anchor referenced. If the value is text that starts with *, quote it", event)
        value = self.anchors[event.anchor]
        size, height = self.measure(value)
        self.aliased += size
        if self.aliased > MAX_ALIASED:
            raise _refusal(f"aliases expand to more than the limit of {MAX_ALIASED:,} values", event)
        if depth + height > MAX_DEPTH:
            raise _refusal(TOO_DEEP, event)
        return value

    def measure(self, value: Any) -> tuple[int, int]:
        """Return the number of values and the depth that this value would have with its aliases expanded."""
        if not isinstance(value, dict | list):
            return 1 + len(str(value)) // LONG_TEXT, 0
        if id(value) not in self.measured:
            parts = [self.measure(part) for part in ([*value, *value.values()] if isinstance(value, dict) else value)]
            size, height = sum(size for size, _ in parts), max((height for _, height in parts), default=0)
            self.measured[id(value)] = size + 1, height + 1, value
        return self.measured[id(value)][:2]


def _key(key: Any, event: Any) -> str:
    if not isinstance(key, int | float):
        raise _refusal("a key must be a string (is this a template that was not rendered?)", event)
    return str(key).lower()


def _merged(value: Any, event: Any) -> dict[str, Any]:
    maps = value if isinstance(value, list) else [value]
    if not all(isinstance(item, dict) for item in maps):
        raise _refusal("map merge requires map or sequence of maps as the value", event)
    return {key: item for mapping in reversed(maps) for key, item in mapping.items()}


def dump(obj: Any) -> str:
    """Serialise to YAML by emitting events directly, which takes a sixth of the time of PyYAML's representers."""
    events = chain(
        [yaml.StreamStartEvent(), DocumentStartEvent()], _events(obj), [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    )
    return str(yaml.emit(events, Dumper=yaml.CBaseDumper, allow_unicode=True, width=1 << 30))


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield MappingStartEvent(None, None, True)
        for key, item in value.items():
            yield _scalar(key)
            yield from _events(item)
        yield MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield SequenceEndEvent()
    else:
        yield _scalar(value)


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: Any) -> ScalarEvent:
    if not isinstance(value, str):
        return ScalarEvent(None, None, (True, False), "null" if value is None else str(value).lower())
    plain = resolve(value) == value and not _OTHERS_RESOLVE.match(value)
    return ScalarEvent(None, None, (True, True), value, style="|" if "\n" in value else None if plain else '"')
