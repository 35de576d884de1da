"""Standard output, for JSON. It is kept for one document while users' plugins and exercises run."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import BinaryIO

_reserved: list[BinaryIO] = []


@contextmanager
def reserved() -> Iterator[None]:
    """All else that is printed goes to stderr, also by a child process. `sys.stdout` must not be on descriptor 1."""
    original = os.dup(1)
    _reserved.append(sys.stdout.buffer)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved.pop().flush()
        os.dup2(original, 1)
        os.close(original)


def for_document() -> BinaryIO:
    return _reserved[-1] if _reserved else sys.stdout.buffer


def print_json(document: object) -> None:
    import msgspec

    out = for_document()
    out.write(msgspec.json.format(msgspec.json.encode(document), indent=2))
    out.write(b"\n")
    out.flush()
