"""The kubelet and the scheduler read a file's first YAML document, and never parse what follows it."""

import re

_MARKER = re.compile(r"^(---|\.\.\.)(?=\s|$)", re.MULTILINE)
_CONTENT = re.compile(r"^[ \t]*[^\s#%]", re.MULTILINE)


def split_first(text: str) -> tuple[str, bool]:
    """The text up to the end of the first document, and whether a later one has anything in it."""
    start = _CONTENT.search(text)
    end = _MARKER.search(text, start.end()) if start else None
    if not end:
        return text, False
    return text[: end.start()], bool(_CONTENT.search(_MARKER.sub("", text[end.start() :])))
