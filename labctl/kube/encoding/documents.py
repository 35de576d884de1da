"""Parses a file's bytes into plain Python values as Kubernetes would, from JSON or YAML 1.1."""

import codecs
import re
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from labctl.common.errors import InputError, suggestion

T = TypeVar("T")

HANDWRITTEN = 1 << 20  # bytes. A larger file that starts like JSON is not retried as flow-style YAML
PIECE = 1 << 16  # the number of bytes that are validated as UTF-8 at a time


def load(data: bytes, source: str, *, unique_keys: bool = False, lazy: bool = False) -> list[Any]:
    """Return the file's non-empty documents. Do not modify them, since YAML aliases share their anchor's value.

    The last value of a repeated key wins, unless `unique_keys` makes it an error. With `lazy`, a document or an element
    of its `items` may be returned undecoded, as `msgspec.Raw`.
    """
    data = utf8(data, source)
    if not unique_keys and re.match(rb'\s*[{[]\s*["{]', data):
        try:
            return msgspec.json.Decoder(msgspec.Raw if lazy else Any).decode_lines(data)
        except RecursionError:
            raise InputError(f"{source}: nested deeper than the limit") from None
        except msgspec.DecodeError as error:
            if len(data) > HANDWRITTEN and b"\n---" not in data:
                raise InputError(f"{source}: {_with_line(str(error), data)}") from None
    if lazy:
        from labctl.kube.encoding import yaml_cache

        return yaml_cache.load(data, source)
    from labctl.kube.encoding import goyaml

    return goyaml.load(data, source, unique_keys=unique_keys)


def load_as(data: bytes, source: str, model: type[T]) -> T:
    """Parse one of labctl's own files into `model`. The model decides each scalar's type, so 1.30 can stay "1.30"."""
    from labctl.kube.encoding import goyaml

    found = goyaml.load(utf8(data, source), source, unique_keys=True, own=True)
    if len(found) > 1:
        raise InputError(f"{source}: expected one document, found {len(found)}")
    document = found[0] if found else {}
    _check_keys(document, _type_info(cast(type, model)), source, "")
    try:
        return msgspec.convert(document, model, strict=False)
    except msgspec.ValidationError as error:
        what, _, where = str(error).partition(" - at `$")
        field = where.strip(".`")
        raise InputError(f"{source}: {field}: {what}" if field else f"{source}: {what}") from None


@cache
def _type_info(model: type) -> "msgspec.inspect.Type":
    return msgspec.inspect.type_info(model)


def dump(obj: Any) -> str:
    """Return YAML that both `load` and Kubernetes read back as `obj`."""
    from labctl.kube.encoding import goyaml

    return goyaml.dump(obj)


def encoding_of(data: bytes) -> str:
    """Return a file's encoding.

    As in kubectl, that is UTF-16 if it has a UTF-16 byte order mark, and otherwise UTF-8.
    """
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")


def text(data: bytes, source: str) -> str:
    """Decode a user's file to text, without its byte order mark."""
    return utf8(data, source).decode()


def utf8(data: bytes, source: str) -> bytes:
    """Convert a user's file to valid UTF-8 bytes, without byte order marks.

    It is validated in pieces to save memory, since one emoji makes a Python str take four bytes per character.
    """
    if data.isascii():
        return data
    at = 0
    try:
        if (encoding := encoding_of(data)) != "utf-8":
            data = data.decode(encoding).encode()
        while at < len(data):
            at += codecs.utf_8_decode(data[at : at + PIECE], "strict", at + PIECE >= len(data))[1]
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, at + error.start) + 1
        raise InputError(f"{source}: line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    mark = codecs.BOM_UTF8
    return data.removeprefix(mark).replace(b"\n" + mark, b"\n")  # files joined with cat each have a mark


def _with_line(problem: str, data: bytes) -> str:
    what, _, offset = problem.removesuffix(")").partition(" (byte ")
    line = data.count(b"\n", 0, int(offset) if offset else None) + 1
    return f"line {line}: {what}"


def _check_keys(value: Any, model: "msgspec.inspect.Type", source: str, path: str) -> None:
    """Raise InputError for a key that the model does not have. Unlike msgspec's error, this lists the valid keys."""
    types = msgspec.inspect
    match model, value:
        case types.StructType(fields=fields), dict():
            known = {field.encode_name: field.type for field in fields}
            for key, item in value.items():
                if key not in known:
                    # It may hold passwords, so quote no key.
                    if not (path or suggestion(key, known) or value.keys() & known):
                        raise InputError(f"{source}: it has none of the keys {', '.join(known)}")
                    hint = suggestion(key, known) or f" (known: {', '.join(known)})"
                    raise InputError(f'{source}: unknown key "{path}{key}"{hint}')
                _check_keys(item, known[key], source, f"{path}{key}.")
        case types.DictType(value_type=inner), dict():
            for key, item in value.items():
                _check_keys(item, inner, source, f"{path}{key}.")
        case types.CollectionType(item_type=inner), list():
            for index, item in enumerate(value):
                _check_keys(item, inner, source, f"{path.removesuffix('.')}[{index}].")
        case types.UnionType(types=choices), _:
            for choice in choices:
                _check_keys(value, choice, source, path)
