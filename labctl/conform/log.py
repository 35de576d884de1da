"""Follows the real scheduler's log, which shows its decisions and the watch events that it has processed."""

import ast
import re
import time
from collections.abc import Callable
from typing import BinaryIO, TypeVar

from labctl.common.errors import TargetError

VERBOSITY = ["-v=2", "--vmodule=schedule_one=10,eventhandlers=4,*assume_cache=10,default_preemption=5"]
TIMEOUT = 60

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LINE = re.compile(rf'[IWE]\d{{4}} [^\]]*\] "([^"]*)"((?: \w+=(?:{_QUOTED}|\d+))*)')
_FIELD = re.compile(rf"(\w+)=({_QUOTED}|\d+)")

LogLine = dict[str, str]  # a line's fields, and its text under "msg"
T = TypeVar("T")


def parse(line: str) -> LogLine | None:
    found = _LINE.match(line)
    if not found:
        return None
    return {"msg": found[1]} | {name: str(ast.literal_eval(value)) for name, value in _FIELD.findall(found[2])}


class RealSchedulerLog:
    def __init__(self, file: BinaryIO, alive: Callable[[], bool]) -> None:
        self._file = file
        self._alive = alive
        self._entries: list[LogLine] = []
        self._unfinished = b""
        self._last_line = ""

    def mark(self) -> int:
        """Read any new lines, and return the position of the log's end, from which later calls can search."""
        *lines, self._unfinished = (self._unfinished + self._file.read()).split(b"\n")
        for line in lines:
            self._last_line = line.decode(errors="replace")
            if entry := parse(self._last_line):
                self._entries.append(entry)
        return len(self._entries)

    def since(self, mark: int) -> list[LogLine]:
        return self._entries[mark : self.mark()]

    def find(self, mark: int, *messages: str, **fields: str) -> list[LogLine]:
        return [entry for entry in self.since(mark) if entry["msg"] in messages and fields.items() <= entry.items()]

    def wait(self, mark: int, *messages: str, times: int = 1, **fields: str) -> LogLine:
        """Wait for `times` lines that have one of these messages and all these fields, and return the last one."""
        what = f'log "{messages[0]}" for {", ".join(fields.values())}'
        return self.until(what, lambda: self.find(mark, *messages, **fields)[times - 1 :])[0]

    def until(self, what: str, probe: Callable[[], T | None]) -> T:
        """Poll until `probe` returns a value. The interval starts at 1 ms, since a decision takes only a few."""
        started = time.monotonic()
        while not (found := probe()):
            waited = time.monotonic() - started
            if waited > 0.1 and not self._alive():
                self.mark()
                raise TargetError(f"kube-scheduler ended: {self._last_line}")
            if waited > TIMEOUT:
                raise TargetError(f"kube-scheduler did not {what} within {TIMEOUT} s")
            time.sleep(min(0.001 + waited / 8, 0.05))
        return found
