"""The file that a learner hands in. It holds answers and run records but no marks, which the grader computes."""

import re
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

import msgspec

from labctl.common.errors import InputError
from labctl.common.formats import StoredFormat
from labctl.common.writing import OutputKind, starts_with
from labctl.course.learning.worksheets import Worksheet
from labctl.course.records.record import Record
from labctl.kube.encoding.documents import utf8

FORMAT = StoredFormat("hand-in", 2, key="handIn")
LARGEST = 32 << 20  # bytes; the whole course takes under one MiB
LONGEST_NAME = 100


class HandIn(msgspec.Struct, kw_only=True):
    format: int = msgspec.field(default=FORMAT.version, name=FORMAT.key)
    name: str
    written: str
    worksheets: list[Worksheet]
    runs: list[Record]  # records of the exercises that were done with `run` and not with `learn`
    notes: dict[str, str]  # the learner's own words in the notebook, by exercise


def checked_name(name: str) -> str:
    tidy = " ".join(name.split())
    if not 0 < len(tidy) <= LONGEST_NAME:
        raise InputError(f"the name must have from 1 to {LONGEST_NAME} characters")
    if re.search("[\ud800-\udfff]", tidy):
        raise InputError("the name is not UTF-8 text")
    return tidy


def _is_hand_in(path: Path) -> bool:
    """Whether the file is a hand-in, even one that was cut short or saved again in another encoding."""
    with suppress(InputError):
        return bool(read(path))
    return starts_with(rb'\{"handIn":\d')(path)


OUTPUT = OutputKind("a hand-in", _is_hand_in)


def write(path: Path, hand_in: HandIn) -> None:
    OUTPUT.write(path, msgspec.json.encode(hand_in) + b"\n")


def read(path: Path) -> HandIn:
    try:
        if not S_ISREG(path.stat().st_mode) and not path.is_dir():
            raise FORMAT.damaged(path, "it is not a regular file")
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, LARGEST) + 1)
    except OSError as error:
        raise FORMAT.damaged(path, error.strerror) from None
    if len(data) > LARGEST:
        raise FORMAT.damaged(path, f"it is over {LARGEST >> 20} MiB")
    if data.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is a zip file. Unpack it, and grade the files in it.")
    hand_in = FORMAT.decode(utf8(data, str(path)), HandIn, path)
    try:
        hand_in.name = checked_name(hand_in.name)
    except InputError as error:
        raise FORMAT.damaged(path, error) from None
    return hand_in
