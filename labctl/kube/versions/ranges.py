"""Ranges of minor versions, which say in which releases a flag, a field or a plugin exists."""

OLDEST = 25
ALWAYS = range(1000)


def since(minor: int) -> range:
    return ALWAYS[minor:]


def until(minor: int) -> range:
    """Return the minor versions up to and including this one."""
    return ALWAYS[: minor + 1]
