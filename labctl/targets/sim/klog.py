"""Log lines in klog's format, at the verbosity that a process's flags ask for."""

import re
import time
from fnmatch import fnmatchcase

from labctl.kube.component import flags
from labctl.kube.encoding import gotext

KEPT_LINES = 50_000  # Older lines are dropped, as a kubelet rotates logs.


class Klog:
    """A logger that appends to `lines`. Each header gives source line 1, as klog does when the line is unknown."""

    def __init__(self, lines: list[str], args: list[str]) -> None:
        given = flags.parse(args)
        self._lines = lines
        self._level = int(level) if (level := given.get("v")).isdecimal() else 0
        self._modules = re.findall(r"([^,=]+)=([0-9]+)", ",".join(given.all("vmodule")))

    def enabled(self, level: int, module: str) -> bool:
        """Whether --v or --vmodule enables this verbosity level for the Go source file `module`."""
        own = next((int(own) for pattern, own in self._modules if fnmatchcase(module, pattern)), 0)
        return level <= max(self._level, own)

    def info(self, now: float, level: int, module: str, message: str, **values: object) -> None:
        if self.enabled(level, module):
            pairs = (f"{name}={gotext.quote(value)}" for name, value in values.items())
            self.plain(now, module, " ".join((gotext.quote(message), *pairs)))

    def plain(self, now: float, module: str, text: str) -> None:
        self._lines.append(line("I", now, module, text))
        if len(self._lines) > 2 * KEPT_LINES:
            del self._lines[:-KEPT_LINES]


def line(severity: str, now: float, module: str, text: str) -> str:
    when = f"{time.strftime('%m%d %H:%M:%S', time.gmtime(now))}.{int(now % 1 * 1e6):06}"
    return f"{severity}{when}       1 {module}.go:1] {text}"


def last_words(now: float, problem: str) -> str:
    """Turn a start-up error into the last log line that the real binary would print.

    labctl's own additions are removed: the file name at the start, and any hints in brackets.
    """
    problem = re.sub(r"^(/\S+|the flags): | \([^()]*\)(?=$|[;,])", "", problem)
    if problem.endswith("no configuration has been provided"):
        problem += ", try setting KUBERNETES_MASTER environment variable"
    # Cobra reports a bad command line itself. Later failures go through klog.
    if re.match(r"unknown (shorthand )?flag|invalid argument|flag needs|bad flag|the command does not", problem):
        return f"Error: {problem}"
    if problem.startswith("exec: "):
        return problem
    return line("E", now, "run", f'"command failed" err={gotext.quote(problem)}')
