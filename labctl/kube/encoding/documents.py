"""A file's bytes as plain values, read as Kubernetes reads them: JSON, or YAML 1.1."""

import codecs
import re
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from labctl.common.errors import InputError, suggestion

T = TypeVar("T")

HANDWRITTEN = 1 << 20  # bytes; a larger file that starts as JSON does is not YAML's flow style
PIECE = 1 << 16  # bytes


def load(data: bytes, source: str, *, unique_keys: bool = False, lazy: bool = False) -> list[Any]:
    """Every document that is not empty. Aliases share their anchor's value, so change nothing in place.

    Of a repeated key the last counts, unless `unique_keys` refuses it. If `lazy`, a document, or one of its
    `items`, may be left as `msgspec.Raw`.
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
    """One of labctl's own files. Scalars are text until the model says otherwise, so 1.30 stays 1.30."""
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
    """YAML that `load`, and Kubernetes, read back as `obj`."""
    from labctl.kube.encoding import goyaml

    return goyaml.dump(obj)


def encoding_of(data: bytes) -> str:
    """Like kubectl, this knows UTF-16 by its byte order mark. All else is UTF-8."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")


def text(data: bytes, source: str) -> str:
    """A user's file as text, with no byte order mark."""
    return utf8(data, source).decode()


def utf8(data: bytes, source: str) -> bytes:
    """`text`, for a parser that takes bytes. UTF-8 is checked in pieces: one emoji makes a str four times its size."""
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
    return data.removeprefix(mark).replace(b"\n" + mark, b"\n")  # files joined with cat each bring their mark


def _with_line(problem: str, data: bytes) -> str:
    what, _, offset = problem.removesuffix(")").partition(" (byte ")
    line = data.count(b"\n", 0, int(offset) if offset else None) + 1
    return f"line {line}: {what}"


def _check_keys(value: Any, model: "msgspec.inspect.Type", source: str, path: str) -> None:
    """Refuse a key that the model lacks. msgspec can too, but it does not say which keys it knows."""
    types = msgspec.inspect
    match model, value:
        case types.StructType(fields=fields), dict():
            known = {field.encode_name: field.type for field in fields}
            for key, item in value.items():
                if key not in known:
                    if not (path or suggestion(key, known) or value.keys() & known):  # It may be a file of passwords.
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
