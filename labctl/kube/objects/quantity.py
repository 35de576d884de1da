"""Resource quantities, such as `500m`, `1.5Gi` and `12e6`, rounded up as Kubernetes rounds them."""

import re
from functools import lru_cache

from labctl.common.errors import InputError

Quantity = str | int | float

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_FORM = re.compile(
    r"([+-]?)(?=\.?\d)(\d{0,40})(?:\.(\d{0,40}))?(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)


@lru_cache(maxsize=8192)
def milli(text: Quantity) -> int:
    """Return a quantity in thousandths of a unit, rounded away from zero."""
    return scaled(text, 3)


def scaled(text: Quantity, digits_after_point: int) -> int:
    """Return a quantity multiplied by that power of ten, rounded away from zero."""
    found = _FORM.fullmatch(str(text).strip())
    if not found:
        raise InputError(f'"{text}" is not a quantity, such as 2, 500m, 128Mi or 1G')
    sign, whole, fraction, exponent, suffix = found.groups("")
    power = digits_after_point - len(fraction) + (int(exponent) if exponent else _DECIMAL.get(suffix, 0))
    digits = int(whole + fraction) << _BINARY.get(suffix, 0)
    size: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    return -size if sign == "-" else size


def value(text: Quantity) -> int:
    """Return a quantity in whole units, rounded up."""
    return whole_units(milli(text))


def whole_units(thousandths: int) -> int:
    return -(-thousandths // 1000)


def written(resource: str, amount: int) -> str:
    """Format millicores or whole units for a user.

    Odd byte counts are rounded down to Mi, so that free capacity never looks larger than it is.
    """
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if not resource.startswith(("memory", "ephemeral-storage", "hugepages-")) or amount < 1 << 20:
        return str(amount)
    suffix = next((each for each in ("Ti", "Gi", "Mi", "T", "G", "M") if amount % value(f"1{each}") == 0), "Mi")
    return f"{amount // value(f'1{suffix}')}{suffix}"


def canonical(thousandths: int, resource: str) -> str:
    """Format an amount as the API server prints it. Sizes in bytes get a binary suffix where one is exact."""
    if thousandths % 1000:
        return f"{thousandths}m"
    whole = thousandths // 1000
    binary = {suffix: 1 << bits for suffix, bits in _BINARY.items() if re.search("memory|storage$|hugepages", resource)}
    decimal = {suffix: 10**power for suffix, power in _DECIMAL.items() if power >= 0}
    suffix, unit = next(each for each in reversed((decimal | binary).items()) if not whole % each[1])
    return f"{whole // unit}{suffix}" if whole else "0"
