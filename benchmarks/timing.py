"""Whole processes, timed from outside."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from labctl.errors import LabError

ENOUGH = 5  # seconds; a run this long is not repeated, since noise is small beside it

# A child's peak memory starts at its parent's, so the parent must be a small process.
_STOPWATCH = """\
import resource, subprocess, sys, time
output, started = open(sys.argv[1], "wb"), time.perf_counter()
code = subprocess.run(sys.argv[2:], stdout=output).returncode
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


class Timing(NamedTuple):
    seconds: float
    mebibytes: int


class Runner(NamedTuple):
    """Commands run in `folder`, with their own state. The last one's standard output stays in `output`."""

    folder: Path
    repeats: int

    @property
    def output(self) -> Path:
        return self.folder / "output"

    def labctl(self, *args: object, once: bool = False) -> Timing:
        return self.python("-m", "labctl", *args, once=once)

    def python(self, *args: object, once: bool = False) -> Timing:
        """The quickest of several runs."""
        timings = [self._run(args)]
        while not once and len(timings) < self.repeats and timings[0].seconds < ENOUGH:
            timings.append(self._run(args))
        return min(timings)

    def _run(self, args: tuple[object, ...]) -> Timing:
        # Bytecode is cached, as it is in an installed package.
        env = os.environ | {"LABCTL_STATE_DIR": str(self.folder / "state"), "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", _STOPWATCH, str(self.output), sys.executable, *map(str, args)]
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        if done.returncode:
            raise LabError(f"python {' '.join(map(str, args))} failed: {done.stderr}")
        seconds, peak = done.stdout.split()
        return Timing(float(seconds), int(peak) >> (20 if sys.platform == "darwin" else 10))
