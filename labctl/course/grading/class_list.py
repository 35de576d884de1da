"""Reads a class list, and matches its names with the names on hand-ins."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from unicodedata import combining, normalize

from labctl.common.errors import InputError
from labctl.kube.encoding.documents import utf8

LARGEST = 8 << 20  # bytes
_DELIMITERS = ",;\t"
# The headings of the columns that make up a name, best first. Each is matched without case, spaces or punctuation.
_HEADINGS = (
    ("fullname|(student|learner)name",),
    ("first|(first|given|fore)names?", "last|(last|family|sur)names?"),
    ("first|(first|given|fore)names?", "names?"),
    ("names?", "last|(last|family|sur)names?"),
    ("names?",),
    ("students?|learners?",),
)


def read(path: Path) -> list[str]:
    """Return the names in a CSV file that has a column of names, or in a text file with a name on each line."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise InputError(f"The class list {path} cannot be read: {error.strerror}") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"The class list {path} is a workbook. Save it as CSV UTF-8.")
    if len(data) > LARGEST:
        raise InputError(f"The class list {path} is over {LARGEST >> 20} MiB.")
    text = utf8(data, str(path)).decode()
    try:
        tables = [list(csv.reader(io.StringIO(text, newline=""), delimiter=each)) for each in _DELIMITERS]
    except csv.Error as error:
        raise InputError(f"The class list {path} is not CSV: {error}") from None
    headed = [(rows[at:], columns) for rows in tables for at, row in enumerate(rows) if (columns := _columns(row))]
    if headed:
        # The widest heading has the right delimiter, and is not a title above the table.
        (heading, *rows), columns = max(headed, key=lambda found: sum(map(bool, found[0][0])))
        if len(heading) > 1:
            cells = [[row[at] for at in columns if at < len(row)] for row in rows if row != heading]
            names = [" ".join(each) for each in cells]
        else:
            names = [_only_name(row, path) for row in rows]
    else:
        names = [_only_name(row, path) for row in tables[0]]
    if not (names := [" ".join(name.split()).removeprefix("'") for name in names if _words(name)]):
        raise InputError(f"The class list {path} has no names.")
    return names


def _columns(row: Sequence[str]) -> list[int]:
    """Return the indexes of the name's columns if this row is the table's heading, and otherwise nothing."""
    cells = ["".join(_words(cell)) for cell in row]
    for patterns in _HEADINGS:
        found = [[at for at, cell in enumerate(cells) if re.fullmatch(each, cell)] for each in patterns]
        if all(found):
            return [each[0] for each in found]
    return []


def _only_name(row: Sequence[str], path: Path) -> str:
    """Return a line that should hold only a name. The comma of "Lovelace, Ada" is part of the name."""
    line = ",".join(row).strip(f"{_DELIMITERS} ")
    if re.search(r"[;\t@]|,\S|,.*,", line):
        raise InputError(
            f'The class list {path} has several columns, as in "{line}", and labctl cannot tell which has the names. '
            'Give it the heading "Name", or two columns the headings "First name" and "Last name".'
        )
    return line


def compare(listed: Sequence[str], handed_in: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the listed names that have no hand-in, and the hand-ins' names that are not listed.

    One hand-in accounts for one line of the list. Exact matches come first, so that similar names are kept apart.
    """
    absent, unlisted = dict(enumerate(listed)), list(handed_in)
    keys: list[Callable[[str], object]] = [
        lambda name: normalize("NFKC", name).casefold(),
        lambda name: tuple(_words(" ".join(reversed(name.split(","))))),
        lambda name: tuple(sorted(_words(name))),
    ]
    for key in keys:
        lines = defaultdict(list)
        for line, name in absent.items():
            lines[key(name)].append(line)
        left = []
        for name in unlisted:
            if same := lines[key(name)]:
                del absent[same.pop(0)]
            else:
                left.append(name)
        unlisted = left
    return list(absent.values()), unlisted


def _words(text: str) -> list[str]:
    """Split text into words, without case, accents or punctuation."""
    bare = "".join(each for each in normalize("NFKD", text.casefold()) if not combining(each))
    return re.findall(r"[^\W_]+", bare)
