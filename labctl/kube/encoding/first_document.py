"""Splits off a file's first YAML document, which is the only one that the kubelet and the scheduler parse."""

import re

_MARKER = r"(?m)^(---|\.\.\.)(?=\s|$)"
_CONTENT = r"(?m)^[ \t]*[^\s#%]"


def split_first(text: str) -> tuple[str, bool]:
    """Return the text up to the end of the first document, and whether any later document has content."""
    start = re.search(_CONTENT, text)
    end = re.compile(_MARKER).search(text, start.end()) if start else None
    if not end:
        return text, False
    return text[: end.start()], bool(re.search(_CONTENT, re.sub(_MARKER, "", text[end.start() :])))
