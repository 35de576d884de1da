"""Parses the scheduler's structured log into lines with a time, a message and key-value pairs."""

import re
import time
from calendar import timegm
from typing import NamedTuple

_LINE = r'(?m)^[IWE](\d{4} \d\d:\d\d:\d\d)(\.\d+) +\d+ (\w+)\.go:\d+\] "((?:[^"\\]|\\.)*)"(.*)'
_VALUE = r' (\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S+))'


class LogLine(NamedTuple):
    at: float  # seconds since the epoch, by the host's clock
    file: str  # without .go
    message: str
    values: dict[str, str]


def parse(log: str, now: float) -> list[LogLine]:
    """Return the log's structured lines. Times are read as UTC, in the year nearest `now`, as klog omits the year."""
    year, lines = time.gmtime(now).tm_year, []
    for when, fraction, file, message, rest in re.findall(_LINE, log):
        month, day, *clock = map(int, (when[:2], when[2:4], *when[5:].split(":")))
        times = (timegm((each, month, day, *clock)) for each in (year - 1, year, year + 1))
        values = {name: quoted or bare for name, quoted, bare in re.findall(_VALUE, rest)}
        lines.append(LogLine(min(times, key=lambda at: abs(at - now)) + float(fraction), file, message, values))
    return lines
