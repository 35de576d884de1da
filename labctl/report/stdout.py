"""Reserves stdout for a single JSON or CSV document, even if a user's plugin or exercise prints something."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import BinaryIO

_reserved: list[BinaryIO] = []


@contextmanager
def reserved() -> Iterator[None]:
    """Send all output to stderr for the length of the block, even a child process's, except writes to `for_document()`.

    `sys.stdout` must use a duplicate of descriptor 1, as `cli.streams` arranges.
    """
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
    """Return the real stdout, also inside `reserved()`."""
    return _reserved[-1] if _reserved else sys.stdout.buffer


def print_json(document: object) -> None:
    import msgspec

    out = for_document()
    out.write(msgspec.json.format(msgspec.json.encode(document), indent=2))
    out.write(b"\n")
    out.flush()
