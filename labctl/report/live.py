"""What `scheduler serve` prints: a line for each thing that happens to a pod."""

import sys
import time
from collections import Counter
from threading import Lock

from labctl.kube.config import Config
from labctl.live.server import Report
from labctl.live.settings import names_of
from labctl.report.wording import counted, printable
from labctl.scheduler.framework.enabling import enabled_in

_JOINED_BY = {"bound": " to ", "waiting": " on ", "evicted": " "}


class Lines:
    """Prints timestamped lines from any thread. It uses plain text, since there can be hundreds in a second."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._counts: Counter[str] = Counter()

    def report(self, report: Report) -> None:
        text = _JOINED_BY.get(report.outcome, ": ").join(filter(None, (report.pod, report.text)))
        with self._lock:
            self._counts[report.outcome] += 1
            self._write(report.at, f"{report.outcome:<13} {text}")

    def say(self, text: str) -> None:
        with self._lock:
            self._write(time.time(), text)

    def serving(self, config: Config, where: str, nodes: int) -> None:
        names = " or ".join(names_of(config))
        self.say(f"Serving pods with `schedulerName: {names}` on {where}, {counted(nodes, 'node')}. Ctrl-C stops.")

    def plugins(self, config: Config, lead: str) -> None:
        """Print which of the user's plugins are enabled and which are not, after the words in `lead`."""
        enabled = enabled_in(config, config.classes)
        idle = [name for name in config.classes if name not in enabled]
        self.say(f"{lead}: {', '.join(enabled)}." + f" No profile enables {', '.join(idle)}." * bool(idle))

    def stopped(self) -> None:
        self.say(f"Stopped after binding {counted(self._counts['bound'], 'pod')}. Bound pods stay on their nodes.")

    def _write(self, at: float, text: str) -> None:
        sys.stdout.write(f"{time.strftime('%H:%M:%S', time.localtime(at))} {printable(text)}\n")
        sys.stdout.flush()
