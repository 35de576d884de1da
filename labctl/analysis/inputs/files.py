"""Reads Kubernetes objects from the files and folders that a user names, in the way that `kubectl apply -f` does."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

import msgspec
from msgspec import Struct

from labctl.analysis.inputs import foreign_files
from labctl.common.errors import InputError
from labctl.kube.encoding import documents
from labctl.kube.objects.kinds import Object

MAX_BYTES = 1 << 30
SUFFIXES = (".json", ".yaml", ".yml")
STDIN, STDIN_DESCRIPTOR = Path("-"), 0

# Errors name a value's type and never the value, which may be a password.
_SCALARS = {str: "plain text", bool: "a boolean", type(None): "null"}
# The start of a gzip, zip, xz, bzip2, zstd or tar file.
_ARCHIVE = re.compile(rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ|BZh[1-9]1AY|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]", re.DOTALL)
_ARCHIVE_SUFFIXES = (".gz", ".tgz", ".zip", ".xz", ".bz2", ".zst", ".tar")
_UNPACK = "Unpack it, and give its folder with --recursive."
_DUMP_GAPS = (
    "`kubectl cluster-info dump` leaves out StatefulSets, Jobs, budgets, quotas and storage, and without"
    " --all-namespaces most pods"
)


class _LazyList(TypedDict, total=False):
    """A Kubernetes List whose items stay undecoded JSON until they are needed, so that a large dump fits in memory."""

    apiVersion: Any
    kind: Any
    metadata: Any
    items: list[msgspec.Raw] | None
    labctl: Any  # a snapshot's header


class File(Struct, frozen=True):
    """The parsed documents of one input file. `source` is its name in messages."""

    source: str
    documents: list[Any]
    notes: tuple[str, ...] = ()  # messages about what was ignored in the file
    unjudged: str = ""  # why `simulate --check` must not pass with this file
    may_have_kubelets: bool = True  # False lets the search for kubeletVersion skip this file

    def objects(self) -> Iterator[Object]:
        """Yield the file's objects, with Lists flattened. Every object has a kind."""
        for number, document in enumerate(self.documents, 1):
            yield from _flatten(document, f"{self.source}: document {number}", {})


def read(paths: Sequence[Path], *, recursive: bool = False) -> list[File]:
    """Read files, folders, and `-` for standard input.

    A file that is named twice is read once, at its last position.
    """
    listed = [file for path in paths for file in _expand(path, recursive)]
    found = {os.path.realpath(file): file for file in reversed(listed)}
    return [_named(path) if path in paths else _in_folder(path) for path in reversed(found.values())]


def paths_read(paths: Sequence[Path], *, recursive: bool = False) -> list[Path]:
    """Return the files that `read` would open, with folders expanded and without standard input."""
    return [file for path in paths if path != STDIN for file in _expand(path, recursive)]


def _named(path: Path) -> File:
    file = parse(read_bytes(path), source_of(path))
    if file.documents:
        return file
    if path == STDIN or not path.is_file():
        raise InputError(f"There are no objects in {file.source}. Did the command that writes to it fail?")
    why = "it is empty. Did the command that writes to it fail?"
    return msgspec.structs.replace(file, notes=(f"{file.source} is empty",), unjudged=why)


def _in_folder(path: Path) -> File:
    """Read a file that was found in a folder.

    One with no usable Kubernetes object, such as Helm values or a support bundle's own data, is ignored with a note. A
    damaged manifest of a kind that the simulator reads is an error.
    """
    data, source = read_bytes(path), str(path)
    try:
        file = parse(data, source)
        firsts = [_first_object(each) for each in file.documents]
        if any(map(foreign_files.must_be_read, firsts)) or (firsts and all(map(_has_kind, firsts))):
            return file
        is_damaged = any(map(foreign_files.resembles_object, firsts))
    except InputError:
        if foreign_files.text_must_be_read(data):
            raise
        is_damaged = foreign_files.text_resembles_object(data)
    hint = " (to apply it, pipe in `kubectl kustomize`)" if path.stem.lower() == "kustomization" else ""
    if not is_damaged:
        return File(source, [], (f"{source}: ignored: it holds no Kubernetes object{hint}",))
    why = "it is damaged, or its objects have no kind"
    return File(source, [], (f"{source}: ignored: {why}{hint}",), why if foreign_files.may_change_verdict(data) else "")


def _first_object(document: Any) -> Object:
    """Return a document, or the first item of a list with the kind that the list implies. It may be empty."""
    if isinstance(document, list):
        document = {"items": document}
    if not isinstance(document, dict):
        return {}
    if not (_is_list(document) and isinstance(items := document["items"], list) and items):
        return document
    return _implied_by(document) | _first_object(_decoded(items[0], ""))


def source_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_bytes(path: Path) -> bytes:
    source = source_of(path)
    try:
        with open(STDIN_DESCRIPTOR, "rb", closefd=False) if path == STDIN else path.open("rb") as stream:
            if stream.isatty():
                raise InputError(f"{source} is a terminal. Pipe the objects in, or name a file.")
            _check_size(size := os.fstat(stream.fileno()).st_size, source)
            data = io.BytesIO(stream.read(size))  # BytesIO does not copy these bytes unless more are written
            data.seek(0, io.SEEK_END)
            while more := stream.read(1 << 20):
                _check_size(data.tell() + len(more), source)  # a pipe's size is not known in advance
                data.write(more)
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
        if archive := next((file for file in path.iterdir() if file.suffix in _ARCHIVE_SUFFIXES), None):
            hint = f" {archive.name} is an archive. {_UNPACK}"
        raise InputError(f"{path}: the folder has no {', '.join(SUFFIXES)} file.{hint}")
    return found


def parse(data: bytes, source: str) -> File:
    if _ARCHIVE.match(data):
        raise InputError(f"{source} is an archive. {_UNPACK}")
    if documents.encoding_of(data) != "utf-8":
        data = documents.utf8(data, source)
    kubelets = b"kubeletVersion" in data
    if outline := _outline(data):  # the file is a single JSON List, as most large files are
        documents.utf8(data, source)
        return File(source, [outline], may_have_kubelets=kubelets)
    objects = _without_logs(data)
    found = [_opened(each, source) for each in documents.load(objects, source, lazy=True)]
    if objects is data:
        return File(source, found, may_have_kubelets=kubelets)
    return File(source, found, (f"{source}: ignored the logs. {_DUMP_GAPS}",), _DUMP_GAPS, kubelets)


def _without_logs(data: bytes) -> bytes:
    """Blank out the container logs that `kubectl cluster-info dump` puts between its lists, keeping line numbers."""
    kept, at, starts = [], 0, re.compile(rb"\n==== START logs (for [^\r\n]* ====)")
    while start := starts.search(data, at):
        mark = b"==== END logs " + start[1]
        end = found + len(mark) if (found := data.find(mark, start.end())) >= 0 else len(data)
        kept += [data[at : start.start()], b"\n" * data.count(b"\n", start.start(), end)]
        at = end
    return b"".join([*kept, data[at:]]) if kept else data


def _opened(document: Any, source: str) -> Any:
    """Decode a lazily loaded document. Only the items of a List stay undecoded."""
    if isinstance(document, dict) and isinstance(document.get("items"), list) and not _is_list(document):
        return document | {"items": [_decoded(item, source) for item in document["items"]]}
    if not isinstance(document, msgspec.Raw):
        return document
    return _outline(document) or _decoded(document, source)


def _outline(json: bytes | msgspec.Raw) -> _LazyList | None:
    """Decode a List without decoding its items. Return None if the JSON is not a List."""
    try:
        outline = msgspec.json.decode(json, type=_LazyList)
    except (ValueError, RecursionError):
        return None
    return outline if _is_list(outline) else None


def _number(text: str) -> int | float:
    """Decode a JSON float, turning a whole number such as 3.0 into an integer, as kubectl does."""
    number = msgspec.json.decode(text, type=float)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


_decode = msgspec.json.Decoder(float_hook=_number).decode


def _decoded(value: Any, where: str) -> Any:
    try:
        return _decode(value) if type(value) is msgspec.Raw else value
    except msgspec.DecodeError as error:
        raise InputError(f"{where}: {error}") from None


def _is_list(obj: Any) -> bool:
    """Whether the object is a List. A custom resource can also have a field called `items`, but it has a name."""
    return "items" in obj and not (isinstance(metadata := obj.get("metadata"), dict) and metadata.get("name"))


def _flatten(obj: Any, where: str, implied: Object) -> Iterator[Object]:
    """Yield the object or, for a List, its items.

    `implied` holds the kind and apiVersion that the items of a typed list, such as a PodList, leave out.
    """
    if isinstance(obj, list):  # a bare array, such as the output of `jq .items`
        obj = {"items": obj}
    if not isinstance(obj, dict):
        raise InputError(f"{where}: expected a Kubernetes object, found {_SCALARS.get(type(obj), 'a number')}")
    if not _is_list(obj):
        obj = implied | obj if implied else obj
        if not _has_kind(obj):
            raise InputError(f'{where}: not a Kubernetes object: "kind" is missing')
        yield obj
        return
    if not isinstance(items := obj["items"] or [], list):
        raise InputError(f"{where}: items: expected a list")
    implied = _implied_by(obj)
    for index, item in enumerate(items):
        found = _decoded(item, place := f"{where}: items[{index}]")
        if not implied and type(found) is dict and "items" not in found and _has_kind(found):
            yield found
        else:
            yield from _flatten(found, place, implied)


def _implied_by(listing: Object) -> Object:
    kind = str(listing.get("kind")).rpartition("List")[0]
    return {"apiVersion": listing.get("apiVersion"), "kind": kind} if kind else {}


def _has_kind(obj: Object) -> bool:
    return isinstance(kind := obj.get("kind"), str) and kind != ""
