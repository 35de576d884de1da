"""Reading the files in which the sim and local clusters keep their state."""

from pathlib import Path
from typing import TypeVar

import msgspec

from labctl.errors import TargetError

T = TypeVar("T")


class _Header(msgspec.Struct):
    version: int


def load(path: Path, shape: type[T], version: int, cure: str) -> T | None:
    """None if nothing is stored. `cure` tells the user how to start afresh."""
    try:
        data = path.read_bytes()
        found = msgspec.json.decode(data, type=_Header).version
        if found != version:
            raise TargetError(f"{path} has format version {found}, and this labctl reads version {version}. {cure}")
        return msgspec.json.decode(data, type=shape)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise TargetError(f"Cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise TargetError(f"{path} is damaged ({error}). {cure}") from error
