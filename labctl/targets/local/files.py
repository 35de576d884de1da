"""The files of the local cluster's host, kept in a folder that serves as its root directory."""

import builtins
import errno
import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from labctl.common.errors import TargetError
from labctl.common.writing import write_atomically
from labctl.targets.base import ROOT_ONLY, Access, FileInfo

MISSING = (FileNotFoundError, NotADirectoryError)


class FolderFiles:
    """Host file operations inside the folder `root`. The files belong to the user, but are reported as root's."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def list(self, folder: str) -> builtins.list[str]:
        with self._at(folder) as real, suppress(*MISSING):
            return sorted(os.listdir(real))
        return []

    def stat(self, path: str) -> FileInfo | None:
        with self._at(path) as real, suppress(*MISSING):
            mode = real.lstat().st_mode
            access = Access(stat.S_IMODE(mode))
            return FileInfo("link" if stat.S_ISLNK(mode) else "folder" if stat.S_ISDIR(mode) else "file", access)
        return None

    def read(self, path: str) -> bytes | None:
        with self._at(path) as real, suppress(*MISSING, IsADirectoryError):
            return real.read_bytes()
        return None

    def create(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> bool:
        self.make_folder(posixpath.dirname(path))
        with self._at(path) as real, self._staged(data, access) as staged, suppress(FileExistsError):
            real.hardlink_to(staged)
            return True
        return False

    def replace(self, path: str, data: bytes, access: Access = ROOT_ONLY) -> None:
        self.make_folder(posixpath.dirname(path))
        with self._at(path) as real, self._staged(data, access) as staged:
            staged.replace(real)

    def make_folder(self, path: str) -> None:
        with self._at(path) as real:
            real.mkdir(mode=0o700, parents=True, exist_ok=True)

    def remove(self, path: str) -> None:
        with self._at(path) as real, suppress(*MISSING):
            try:
                real.rmdir() if stat.S_ISDIR(real.lstat().st_mode) else real.unlink()
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise

    @contextmanager
    def _at(self, path: str) -> Iterator[Path]:
        """Yield the real path of a host path, and turn an OSError into a TargetError. `..` cannot leave the root."""
        if not posixpath.isabs(path):
            raise TargetError(f"{path}: not an absolute path")
        try:
            yield self.root / posixpath.normpath(path).lstrip("/")
        except OSError as error:
            raise TargetError(f"{path}: {error.strerror}") from error

    @contextmanager
    def _staged(self, data: bytes, access: Access) -> Iterator[Path]:
        """Yield a temporary file with this content, on the same file system, ready to be moved into place."""
        with TemporaryDirectory(prefix=".staged-", dir=self.root.parent) as folder:
            staged = Path(folder, "file")
            write_atomically(staged, data)
            staged.chmod(access.mode)
            yield staged
