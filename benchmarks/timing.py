"""Measures the wall-clock time and peak memory of whole processes."""

import os
import subprocess
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from labctl.common.errors import LabError

ENOUGH = 3  # seconds. Repeats stop once the runs add up to this, since noise is then relatively small

# A child's peak memory starts at its parent's, so each command is started from this small process.
_STOPWATCH = """\
import resource, signal, subprocess, sys, time
output, started = open(sys.argv[1], "wb"), time.perf_counter()
child = subprocess.Popen(sys.argv[2:], stdout=output)
signal.signal(signal.SIGTERM, lambda *_: child.terminate())
code = child.wait()
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


class Timing(NamedTuple):
    seconds: float
    mebibytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes} MiB"


class Runner(NamedTuple):
    """Runs commands in `folder`, with a separate labctl state folder. The last command's stdout is kept in `output`."""

    folder: Path
    repeats: int

    @property
    def output(self) -> Path:
        return self.folder / "output"

    def labctl(self, *args: object, once: bool = False, code: int = 0) -> Timing:
        return self.python("-m", "labctl", *args, once=once, code=code)

    def python(self, *args: object, once: bool = False, code: int = 0) -> Timing:
        """Run Python with these arguments several times and return the fastest. Each run must exit with `code`."""
        timings = [self._run(args, code)]
        while not once and len(timings) < self.repeats and sum(each.seconds for each in timings) < ENOUGH:
            timings.append(self._run(args, code))
        return min(timings)

    def _run(self, args: tuple[object, ...], code: int) -> Timing:
        # Bytecode is cached, as it is in an installed package.
        env = os.environ | {"LABCTL_STATE_DIR": str(self.folder / "state"), "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", _STOPWATCH, str(self.output), sys.executable, *map(str, args)]
        with subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, cwd=self.folder, env=env) as stopwatch:
            try:
                figures, errors = stopwatch.communicate()
            finally:
                stopwatch.terminate()
                stopwatch.wait()
        if stopwatch.returncode != code:
            raise LabError(f"python {' '.join(map(str, args))} failed: {errors.decode(errors='replace')}")
        seconds, peak = figures.split()
        return Timing(float(seconds), int(peak) >> (20 if sys.platform == "darwin" else 10))
