"""Separates the learner's notes from labctl's text in the notebook, which both of them edit.

Each part has labctl's text between two HTML comments, followed by the learner's notes. A final comment holds a checksum
of every line that labctl wrote, so that labctl also recognises lines that the learner added to its text or changed in
it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from zlib import crc32

from labctl.common.formats import StoredFormat

FORMAT = StoredFormat("notebook", 2)
OVERVIEW = "overview"

_HEAD = f"<!-- Written by `labctl report`, in format {FORMAT.version}. It keeps whatever you add. -->"
_HEADS = re.compile(r"<!-- Written by `labctl report`, (?:in format (\d{1,9}))?.*?-->")
_YOURS = "<!-- Your notes go below this line. -->"
_PART = re.compile(r"<!-- labctl part: (.+?) -->")
_SUMS = re.compile(r"<!-- labctl's lines: ([0-9a-f ]*)-->")
# Format 1 had neither parts nor checksums.
_OLD_PART = r"(?m)^(?=## ([\w-]+) .*\n\s*\*\*Claim:\*\*)"
_OLD_LINES = (
    r"\| (Exercise \| Title \| Verdict|--- \| --- \| ---|[^|]+ \| [^|]+ \| (pass|fail|skip)"
    r"|[^|]+ \| (pass|fail|skip) \| [^|]* \| [^|]*) \|"  # a check, which the exercise may have dropped since
)


def is_notebook(text: str) -> bool:
    return bool(_HEADS.search(text) or _SUMS.search(text))


def joined(parts: Mapping[str, str], own: Mapping[str, str]) -> str:
    """Return the notebook's text, with each of labctl's `parts` followed by the learner's `own` notes for it."""
    blocks = [_HEAD]
    for name in sorted(parts, key=lambda name: (name != OVERVIEW, name)):
        blocks += [f"<!-- labctl part: {name} -->", parts[name], _YOURS, own.get(name, "")]
    return "\n\n".join([*blocks, f"<!-- labctl's lines: {' '.join(sorted(_sums(parts)))} -->"]) + "\n"


def notes(text: str, parts: Mapping[str, str]) -> dict[str, str]:
    """Return the learner's notes in a notebook's `text`, by part. `parts` is what labctl would write now."""
    version = int(head[1] or 1) if (head := _HEADS.search(text)) else FORMAT.version
    FORMAT.check(version, "the notebook")
    ours = _sums(parts) | {each for sums in _SUMS.findall(text) for each in sums.split()}
    text = _SUMS.sub("", _HEADS.sub("", re.sub(r"\r\n?", "\n", text)))
    if version == 1:
        text = f"<!-- labctl part: {OVERVIEW} -->\n" + re.sub(_OLD_PART, r"<!-- labctl part: \1 -->\n", text)
    before, *rest = _PART.split(text)
    found = defaultdict(list, {OVERVIEW: [before]})
    for name, body in zip(rest[::2], rest[1::2], strict=True):
        written, _, theirs = body.partition(_YOURS)
        lines = [line for line in written.split("\n") if not line.strip() or _sum(name, line) not in ours]
        added = "\n".join(line for line in lines if not (version == 1 and re.fullmatch(_OLD_LINES, line)))
        found[name] += [re.sub(r"\n{3,}", "\n\n", added), theirs]
    return {
        name: words
        for name, pieces in found.items()
        if (words := "\n\n".join(piece.strip("\n") for piece in pieces if piece.strip()))
    }


def _sums(parts: Mapping[str, str]) -> set[str]:
    return {_sum(name, line) for name, text in parts.items() for line in text.split("\n") if line.strip()}


def _sum(part: str, line: str) -> str:
    """Return a line's checksum. It ignores spaces and the length of runs of dashes, which editors may reformat."""
    bare = re.sub("--+", "-", f"{part}:{line.strip()}").replace(" ", "")
    return f"{crc32(bare.encode()):08x}"
