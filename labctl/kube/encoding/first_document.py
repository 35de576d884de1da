"""The kubelet and the scheduler read a file's first YAML document, and never parse what follows it."""

import re

_MARKER = r"(?m)^(---|\.\.\.)(?=\s|$)"
_CONTENT = r"(?m)^[ \t]*[^\s#%]"


def split_first(text: str) -> tuple[str, bool]:
    """The text up to the end of the first document, and whether a later one has anything in it."""
    start = re.search(_CONTENT, text)
    end = re.compile(_MARKER).search(text, start.end()) if start else None
    if not end:
        return text, False
    return text[: end.start()], bool(re.search(_CONTENT, re.sub(_MARKER, "", text[end.start() :])))
