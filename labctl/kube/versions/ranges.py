"""The minors in which a flag, a field or a plugin exists."""

OLDEST = 25
ALWAYS = range(1000)


def since(minor: int) -> range:
    return ALWAYS[minor:]


def until(minor: int) -> range:
    return ALWAYS[: minor + 1]
