"""The folder in which a learner edits files. labctl adds files to it, and never replaces or deletes one."""

import os
from collections.abc import Callable, Iterable
from difflib import unified_diff
from itertools import count
from pathlib import Path

from labctl.common.errors import InputError
from labctl.common.writing import OutputKind
from labctl.course.pluginfile import Saves
from labctl.kube.encoding import documents
from labctl.kube.objects.fields import without_nulls
from labctl.kube.objects.kinds import Object

HOME = Path("labctl-work")
LARGEST = 1 << 20  # bytes
_STARTER = OutputKind("a file to edit", recognises=lambda path: False)


class Workspace:
    """One folder of the learner's files. It is created with its first file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = count(1)

    @classmethod
    def unused(cls, name: str) -> "Workspace":
        """Return a new workspace called `name`, or `name-2`, `name-3` and so on if that exists."""
        return cls(next(folder for folder in numbered(HOME / name) if not os.path.lexists(folder)))

    def offer(self, name: str, data: bytes) -> Path:
        """Write a file for the learner to start from, unless they already have one of that name."""
        if not os.path.lexists(path := self.folder / name):
            _STARTER.write(path, data)
        return path

    def offer_next(self, name: str, data: bytes) -> Path:
        """Write the file of the next task, with a number before its name."""
        return self.offer(f"{next(self._numbers):02}-{name}", data)

    def manifests(self) -> list[Path]:
        """Return the files that `kubectl apply -f FOLDER` would read, without editors' hidden files."""
        return [path for path in sorted(self.folder.glob("[!.]*")) if path.suffix in (".yaml", ".yml", ".json")]


def numbered(path: Path) -> Iterable[Path]:
    return (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))


def read(path: Path) -> bytes:
    """Return the content of a learner's file, or raise an InputError that they can act on."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        if path.stat().st_size > LARGEST:
            raise InputError(f"{path} is larger than the limit of 1 MiB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def objects_in(path: Path) -> list[Object]:
    """Return the Kubernetes objects in a learner's file."""
    found: list[Object] = without_nulls(documents.load(read(path), str(path), unique_keys=True))
    for obj in found:
        match obj:
            case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}}:
                continue
        raise InputError(f"{path}: each document needs an apiVersion, a kind and a metadata.name.")
    return found


def as_yaml(objects: Iterable[Object]) -> bytes:
    return "---\n".join(map(documents.dump, without_nulls(list(objects)))).encode()


def diff(name: str, before: bytes, after: bytes) -> str:
    """Return the edit that solves a task. Unlike the diff of a host's file, it hides no values."""
    old, new = (data.decode().splitlines(keepends=True) for data in (before, after))
    return "".join(unified_diff(old, new, name, name))


def watching(paths: Callable[[], Iterable[Path]]) -> Callable[[], bool]:
    """Return a function that says whether any of these files was saved, added or removed since it last said so."""
    return Saves(paths).happened
