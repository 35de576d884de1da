"""Parses and formats booleans, numbers and durations as Go does. Each ValueError has Go's own message."""

import re
import struct

import msgspec

_BOOLS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "μs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 6 * 10**10,
    "h": 36 * 10**11,
}
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def quote(value: object) -> str:
    return msgspec.json.encode(value).decode()


def boolean(text: str) -> bool:
    if text not in _BOOLS:
        raise ValueError(f"strconv.ParseBool: parsing {quote(text)}: invalid syntax")
    return _BOOLS[text]


def integer(text: str, bits: int = 32) -> int:
    """Parse an integer with Go's base prefixes, so that 0x10 is 16 and 010 is 8."""
    pattern = r"[-+]?(0[xX](_?[0-9a-fA-F]){1,99}|0[bB](_?[01]){1,99}|0[oO]?(_?[0-7]){1,99}|0|[1-9](_?[0-9]){0,99})"
    if not re.fullmatch(pattern, text):
        raise ValueError(f"strconv.ParseInt: parsing {quote(text)}: invalid syntax")
    number = int(text, 8 if re.match(r"[-+]?0[0-7_]", text) else 0)
    if not fits(number, bits):
        raise ValueError(f"strconv.ParseInt: parsing {quote(text)}: value out of range")
    return number


def fits(number: int, bits: int) -> bool:
    return -(1 << bits - 1) <= number < 1 << bits - 1


def real(text: str) -> float:
    """Parse a float32 as Go does."""
    if re.fullmatch(r"(?i)[-+]?inf(inity)?|nan", text):
        return float(text)
    if re.fullmatch(r"(?i)[-+]?0x([0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)p[-+]?[0-9]{1,2}", text):
        return float32(float.fromhex(text))
    if not re.fullmatch(r"[-+]?(D(\.(D)?)?|\.D)([eE][-+]?D)?".replace("D", "[0-9](_?[0-9])*"), text):
        raise ValueError(f"strconv.ParseFloat: parsing {quote(text)}: invalid syntax")
    return float32(float(text))


def float32(number: float) -> float:
    """Round to float32, and return the shortest decimal with the same float32 value, which is what Go prints."""
    if abs(number) >= _FLOAT32_OVERFLOW:
        raise ValueError(f'strconv.ParseFloat: parsing "{number}": value out of range')
    packed = struct.pack("f", number)
    rounded = (float(f"{struct.unpack('f', packed)[0]:.{digits}g}") for digits in range(1, 10))
    shortest = next(near for near in rounded if abs(near) < _FLOAT32_OVERFLOW and struct.pack("f", near) == packed)
    return int(shortest) if shortest.is_integer() and abs(shortest) < 1e15 else shortest


def nanoseconds(text: str) -> int:
    """Parse a Go duration, such as 1m30s, into nanoseconds."""
    body = text[1:] if text.startswith(("+", "-")) else text
    if body == "0":
        return 0
    invalid = ValueError(f"time: invalid duration {quote(text)}")
    total = 0
    for whole, fraction, unit in re.findall(r"(?=.)([0-9]*)(?:\.([0-9]*))?([^0-9.]*)", body, re.DOTALL):
        if not (whole or fraction) or len(whole) > 99:
            raise invalid
        if unit not in _NANOSECONDS:
            problem = f"unknown unit {quote(unit)}" if unit else "missing unit"
            raise ValueError(f"time: {problem} in duration {quote(text)}")
        fraction = fraction[:18]
        total += int(whole + fraction) * _NANOSECONDS[unit] // 10 ** len(fraction)
    total = -total if text.startswith("-") else total
    if not body or not fits(total, 64):
        raise invalid
    return total


def duration(text: str) -> str:
    """Return the duration as Go prints it. For example, 90s becomes 1m30s."""
    total = nanoseconds(text)
    sign, total = "-" * (total < 0), abs(total)
    if 0 < total < _NANOSECONDS["s"]:
        return sign + _in_unit(total, next(unit for unit in ("ms", "µs", "ns") if total >= _NANOSECONDS[unit]))
    minutes, rest = divmod(total, _NANOSECONDS["m"])
    larger = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m" if minutes else ""
    return sign + larger + _in_unit(rest, "s")


def _in_unit(total: int, unit: str) -> str:
    whole, rest = divmod(total, _NANOSECONDS[unit])
    return f"{whole}.{rest * 10**9 // _NANOSECONDS[unit]:09}".rstrip("0").rstrip(".") + unit
