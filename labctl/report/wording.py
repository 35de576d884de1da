"""Helpers that format counts, lists and names for messages."""

import re
from collections.abc import Collection, Mapping, Sequence

# All control characters except tab and newline, and the Unicode characters that change the direction of text.
_CONTROLS = dict.fromkeys(
    (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)), "\ufffd"
)


def printable(text: str) -> str:
    """Replace control characters, so that untrusted text cannot send escape sequences to the terminal."""
    return text if text.isprintable() else text.replace("\r\n", "\n").translate(_CONTROLS)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 pod" or "1,200 pods"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """Join the first few names, followed by "and N more" if there are others."""
    if len(names) <= most + 1:
        return separator.join(names)
    return f"{separator.join(names[:most])}{separator.lstrip(',')}and {len(names) - most:,} more"


def grouped(reasons: Mapping[str, str]) -> list[tuple[list[str], str]]:
    """Group names by their reason. Return pairs of names and reason, the largest group first."""
    same: dict[str, list[str]] = {}
    for name, why in reasons.items():
        same.setdefault(why, []).append(name)
    return sorted(((names, why) for why, names in same.items()), key=lambda group: -len(group[0]))


def shared_domain(names: Collection[str]) -> str:
    """Return the DNS suffix that all the names share, such as `.ec2.internal`, or an empty string.

    Tables leave it off.
    """
    domains = {name.partition(".")[2] for name in names}
    return f".{domain}" if len(domains) == 1 and (domain := domains.pop())[-1:].isalpha() else ""


def joined(parts: Sequence[str]) -> str:
    """Join the parts as in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def spoken(name: str) -> str:
    """Put a space after the kind, as in "Deployment default/web". A name without a kind is returned as it is."""
    return re.sub(r"^([A-Z][A-Za-z0-9]*)/", r"\1 ", name)
