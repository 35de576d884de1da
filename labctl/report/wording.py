"""Counts, lists and names, as they read best."""

from collections.abc import Collection, Mapping, Sequence

# Control characters but for tab and newline, and those that reverse the direction of what follows.
_CONTROLS = dict.fromkeys(
    (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)), "\ufffd"
)


def printable(text: str) -> str:
    """Text from outside that cannot give a terminal orders."""
    return text if text.isprintable() else text.replace("\r\n", "\n").translate(_CONTROLS)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    if len(names) <= most + 1:
        return separator.join(names)
    return f"{separator.join(names[:most])}{separator.lstrip(',')}and {len(names) - most:,} more"


def grouped(reasons: Mapping[str, str]) -> list[tuple[list[str], str]]:
    """The names that share each reason, the commonest first."""
    same: dict[str, list[str]] = {}
    for name, why in reasons.items():
        same.setdefault(why, []).append(name)
    return sorted(((names, why) for why, names in same.items()), key=lambda group: -len(group[0]))


def shared_domain(names: Collection[str]) -> str:
    """Such as `.eu-west-1.compute.internal`, which a table can leave off. Empty unless all the names have it."""
    domains = {name.partition(".")[2] for name in names}
    return f".{domain}" if len(domains) == 1 and (domain := domains.pop())[-1:].isalpha() else ""
