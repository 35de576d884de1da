"""Reading and locking the files in which the sim and local clusters keep their state."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from labctl.common.errors import TargetError
from labctl.common.formats import StoredFormat

T = TypeVar("T")


def load(path: Path, shape: type[T], version: int, cure: str) -> T | None:
    """Read a state file, or return None if it does not exist. `cure` is the advice to show if it is damaged."""
    try:
        return StoredFormat("cluster state", version, error=TargetError).decode(path.read_bytes(), shape, path, cure)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise TargetError(f"Cannot read {path}: {error.strerror}") from error


def lock(path: Path, what: str, patience: float) -> BinaryIO:
    """Lock a file, waiting up to `patience` seconds. The lock is held until the returned file is closed.

    This uses flock directly, because the filelock package imports asyncio, which slows start-up.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        held = path.open("ab")
    except OSError as error:
        raise TargetError(f"Cannot keep {what} in {path.parent}: {error.strerror}. Set LABCTL_STATE_DIR.") from error
    deadline = time.monotonic() + patience
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return held
        if time.monotonic() > deadline:
            held.close()
            raise TargetError(f"Another labctl is changing {what}. Try again when it has finished.")
        time.sleep(0.02)
