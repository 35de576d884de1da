"""Kubernetes objects from the paths that a user names, found and read as kubectl would."""

import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import msgspec

from labctl.errors import InputError
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object

MAX_BYTES = 1 << 30
SUFFIXES = (".json", ".yaml", ".yml")
STDIN, STDIN_DESCRIPTOR = Path("-"), 0


class _LazyList(TypedDict, total=False):
    """A large dump's objects would not fit in memory all at once, so each stays JSON until its turn."""

    apiVersion: Any
    kind: Any
    metadata: Any
    items: list[msgspec.Raw] | None
    labctl: Any  # a snapshot's header


class File(NamedTuple):
    source: str
    documents: list[Any]

    def objects(self) -> Iterator[Object]:
        """With Lists flattened. Each has a kind."""
        for number, document in enumerate(self.documents, 1):
            yield from _flatten(document, f"{self.source}: document {number}", {})


def read(paths: Sequence[Path], *, recursive: bool = False) -> list[File]:
    """Files, folders, and `-` for standard input. A file that is named twice is read once."""
    found = {os.path.realpath(file): file for path in paths for file in _expand(path, recursive)}
    return [_parse(read_bytes(path), source_of(path)) for path in found.values()]


def source_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_bytes(path: Path) -> bytes:
    source = source_of(path)
    try:
        with open(STDIN_DESCRIPTOR, "rb", closefd=False) if path == STDIN else path.open("rb") as stream:
            if stream.isatty():
                raise InputError(f"{source} is a terminal. Pipe the objects in, or name a file.")
            _check_size(os.fstat(stream.fileno()).st_size, source)
            data = io.BytesIO()
            while data.write(stream.read(1 << 20)):
                _check_size(data.tell(), source)  # a pipe has no size to ask for
            return data.getvalue()
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None


def _check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES >> 30} GiB for one file")


def _expand(path: Path, recursive: bool) -> list[Path]:
    if path == STDIN or not path.is_dir():
        return [path]
    inside = path.glob("**/*" if recursive else "*")
    found = sorted(file for file in inside if file.suffix in SUFFIXES and not file.is_dir())
    if not found:
        hint = "" if recursive else " To look in its subfolders, add --recursive."
        raise InputError(f"{path}: the folder has no {', '.join(SUFFIXES)} file.{hint}")
    return found


def _parse(data: bytes, source: str) -> File:
    return File(source, [_opened(each, source) for each in documents.load(data, source, json_as=msgspec.Raw)])


def _opened(document: Any, source: str) -> Any:
    if not isinstance(document, msgspec.Raw):
        return document
    try:
        outline = msgspec.json.decode(document, type=_LazyList)
    except msgspec.ValidationError:
        outline = {}
    return outline if _is_list(outline) else _decoded(document, source)


def _number(text: str) -> int | float:
    """kubectl sends 3.0 on as 3."""
    number = msgspec.json.decode(text, type=float)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


_decode = msgspec.json.Decoder(float_hook=_number).decode


def _decoded(value: Any, where: str) -> Any:
    try:
        return _decode(value) if type(value) is msgspec.Raw else value
    except msgspec.DecodeError as error:
        raise InputError(f"{where}: {error}") from None


def _is_list(obj: Any) -> bool:
    """A custom resource can have a field called items too, but it has a name."""
    return "items" in obj and not (isinstance(metadata := obj.get("metadata"), dict) and metadata.get("name"))


def _flatten(obj: Any, where: str, implied: Object) -> Iterator[Object]:
    """The items of a typed list, such as the API's PodList, leave their kind `implied`."""
    if isinstance(obj, list):  # as `jq .items` gives
        obj = {"items": obj}
    if not isinstance(obj, dict):
        raise InputError(f"{where}: expected a Kubernetes object, found {str(obj)[:40]!r}")
    if not _is_list(obj):
        obj = implied | obj if implied else obj
        if not obj.get("kind") or not isinstance(obj["kind"], str):
            raise InputError(f'{where}: not a Kubernetes object: "kind" is missing')
        yield obj
        return
    if not isinstance(items := obj["items"] or [], list):
        raise InputError(f"{where}: items: expected a list")
    kind = str(obj.get("kind")).rpartition("List")[0]
    implied = {"apiVersion": obj.get("apiVersion"), "kind": kind} if kind else {}
    for index, item in enumerate(items):
        place = f"{where}: items[{index}]"
        yield from _flatten(_decoded(item, place), place, implied)
