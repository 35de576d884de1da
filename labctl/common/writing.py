"""Writing files on the user's machine. All of labctl writes through this module, and a test enforces that.

`write_atomically` is for the files in labctl's own folders. `OutputKind` is for a path that the user chose, which may
already hold something of theirs.
"""

import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from labctl.common.errors import InputError


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file that only the user can read, and create its folder. Raises OSError, with the old file intact."""
    _write_all({path: data}, private=True)


class OutputKind(NamedTuple):
    """A kind of file that labctl writes where the user asks. It replaces only an empty file or one of the same kind."""

    name: str  # with its article, as in "a JUnit report"
    recognises: Callable[[Path], bool]  # whether labctl, in any release, wrote this existing file as that kind
    private: bool = False  # whether a new file is readable by its owner only

    def check(self, path: Path, inputs: Iterable[Path | None] = ()) -> None:
        """Raise InputError unless `path` may be written. Call this before slow work, with the command's input files."""
        with _as_input_error(), _naming(path):
            for each in inputs:
                if each and same_file(path, each):
                    raise InputError(f"writing {path} would overwrite the input {each}. Choose another path.")
            if is_stream(path):
                return
            _check_writable(path)
            if self._is_foreign(path):
                raise InputError(
                    f"{path} already exists, and is not {self.name} that labctl wrote. "
                    "Choose another path, or delete the file first."
                )

    def write(self, path: Path, data: bytes) -> None:
        self.write_all({path: data})

    def write_all(self, files: Mapping[Path, bytes]) -> None:
        """Write files that belong together. If one is refused or the disk is full, none of them changes."""
        for path in files:
            self.check(path)
        with _as_input_error():
            _write_all(files, private=self.private)

    def write_or_renumber(self, path: Path, data: bytes) -> Path:
        """Write to `path`, or to NAME-2, NAME-3 and so on if another file has the name. Return the path used."""
        numbered = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
        with _as_input_error():
            free = next(each for each in numbered if not self._is_foreign(each) or each.read_bytes() == data)
            _write_all({free: data}, private=self.private)
        return free

    def _is_foreign(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_size > 0 and not self.recognises(path)


def starts_with(pattern: bytes) -> Callable[[Path], bool]:
    """Return a test of whether a file starts with a match of the regular expression, within its first 4 KiB."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(4096), re.DOTALL))

    return matches


def same_file(first: Path, second: Path) -> bool:
    """Whether two paths name one file, which need not exist yet. A device such as /dev/null does not count."""
    try:
        return first.samefile(second) and not first.is_char_device()
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device, or wherever stdout or stderr goes. These are written to, not replaced."""
    return path.is_fifo() or path.is_char_device() or _standard_descriptor(path) is not None


def _standard_descriptor(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _check_writable(path: Path) -> None:
    """Raise the OSError that a write would end in, as far as that can be known without writing."""
    real = Path(os.path.realpath(path))
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(real.stat().st_mode):
            raise OSError(errno.EINVAL, "it is a folder" if real.is_dir() else "it is not a regular file")
        if not os.access(real, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
    folder = next(each for each in real.parents if each.exists())
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OSError(errno.EACCES, f"you may not create files in {folder}")


def _write_all(files: Mapping[Path, bytes], *, private: bool) -> None:
    with ExitStack() as stack:
        commits = {path: stack.enter_context(_prepared(path, data, private)) for path, data in files.items()}
        for path, commit in commits.items():
            with _naming(path):
                commit()


@contextmanager
def _prepared(path: Path, data: bytes, private: bool) -> Iterator[Callable[[], object]]:
    """Put the data in a temporary file beside the destination, and yield the function that moves it into place."""
    if is_stream(path):
        yield lambda: _write_stream(path, data)
        return
    real = Path(os.path.realpath(path))  # a symlink stays, and the file that it points to is replaced
    temporary = real.with_name(f".labctl-{os.urandom(8).hex()}.tmp")
    try:
        with _naming(path):
            real.parent.mkdir(parents=True, exist_ok=True, mode=0o700 if private else 0o777)
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
            with open(descriptor, "wb") as file:
                _copy_access(real, descriptor)
                file.write(data)
                file.flush()
                os.fsync(descriptor)
        yield lambda: temporary.replace(real)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_access(old: Path, descriptor: int) -> None:
    """Give the open file the old file's mode, and its owner and group where the user is allowed to."""
    with suppress(FileNotFoundError):
        status = old.stat()
        with suppress(OSError):
            os.fchown(descriptor, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _write_stream(path: Path, data: bytes) -> None:
    # Opening /dev/stdout again would truncate a file that the shell has redirected it to.
    descriptor = _standard_descriptor(path)
    sys.stdout.flush()
    harmless = [BrokenPipeError] if descriptor else []  # as in `labctl ... | head`
    with suppress(*harmless), open(os.dup(descriptor) if descriptor else path, "wb") as stream:
        stream.write(data)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Make an OSError name the destination, and not the temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
