"""Whole processes, timed from outside."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from labctl.errors import LabError

ENOUGH = 5  # seconds; a run this long is not repeated, since noise is small beside it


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
        command = [sys.executable, *map(str, args)]
        with self.output.open("wb") as output, TemporaryFile() as errors:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.folder, env=env, stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                errors.seek(0)
                raise LabError(f"{' '.join(command)} exited with {process.returncode}: {errors.read().decode()}")
        return Timing(seconds, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10))
