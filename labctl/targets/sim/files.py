"""A simulated host's files, in memory. In a simulated copy of a cluster, they overlay the real host's files."""

import builtins
import posixpath
from functools import cache

from msgspec import Struct

from labctl.common.errors import TargetError
from labctl.targets.base import ROOT_ONLY, Access, FileInfo, Host

FOLDER = FileInfo("folder", Access(0o700))


class MemoryFile(Struct, frozen=True):
    info: FileInfo
    data: bytes | None = None


Entries = dict[str, MemoryFile | None]  # None marks a file of the underlying host as deleted.


class MemoryFiles:
    """In-memory host files. A path with no entry is read once from the host `below`, which is never written to."""

    def __init__(self, entries: Entries, below: Host | None = None) -> None:
        self.entries = entries
        self._list_below = cache(lambda folder: below.list(folder) if below else [])
        self._stat_below = cache(lambda path: below.stat(path) if below else None)
        self._read_below = cache(lambda path: below.read(path) if below else None)

    def list(self, folder: str) -> builtins.list[str]:
        folder = posixpath.normpath(folder)
        inside = folder.rstrip("/") + "/"
        own = {path.removeprefix(inside): entry for path, entry in self.entries.items() if path.startswith(inside)}
        names = {*self._list_below(folder), *own}
        return sorted(name for name in names if "/" not in name and own.get(name, True))

    def stat(self, path: str) -> FileInfo | None:
        if (path := posixpath.normpath(path)) == "/":
            return FOLDER
        if path not in self.entries:
            return self._stat_below(path)
        entry = self.entries[path]
        return entry.info if entry else None

    def read(self, path: str) -> bytes | None:
        if (path := posixpath.normpath(path)) not in self.entries:
            return self._read_below(path)
        entry = self.entries[path]
        return entry.data if entry else None

    def create(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> bool:
        if self.stat(path):
            return False
        self.replace(path, data, access)
        return True

    def replace(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> None:
        path = posixpath.normpath(path)
        if (info := self.stat(path)) and info.kind == "folder":
            raise TargetError(f"{path}: Is a directory")
        self.make_folder(posixpath.dirname(path))
        self.entries[path] = MemoryFile(FileInfo("file", access), data)

    def make_folder(self, path: str) -> None:
        path = posixpath.normpath(path)
        if not posixpath.isabs(path):
            raise TargetError(f"{path}: not an absolute path")
        if (info := self.stat(path)) is None:
            self.make_folder(posixpath.dirname(path))
            self.entries[path] = MemoryFile(FOLDER)
        elif info.kind == "file":
            raise TargetError(f"{path}: Not a directory")

    def remove(self, path: str) -> None:
        path = posixpath.normpath(path)
        if (info := self.stat(path)) is None or (info.kind == "folder" and self.list(path)):
            return
        if self._stat_below(path):
            self.entries[path] = None
        else:
            self.entries.pop(path, None)
