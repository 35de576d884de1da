"""The settings that each benchmark is given, and the result rows that it yields."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from benchmarks import workloads
from benchmarks.objects import Shape, as_list
from benchmarks.timing import Runner, Timing
from labctl.kube.objects.kinds import Object

MOST_ALLOCATED = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
"""


class Row(NamedTuple):
    """One line of the results: what was measured, labctl's result, the baseline (`beside`), and the target."""

    work: str
    labctl: str
    beside: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True


class Bench(NamedTuple):
    """The settings of a benchmark run. `real` says whether to run the real scheduler too.

    `seed` is for the random workloads. The others are the same in every run.
    """

    run: Runner
    scale: float
    real: bool
    vary: Callable[[Shape], Shape]
    seed: int

    def shape(self, usual: Shape) -> Shape:
        return self.vary(usual._replace(nodes=self.scaled(usual.nodes), pods=self.scaled(usual.pods)))

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def roughly(self) -> "Bench":
        """Return settings that run each command only once, for benchmarks that look only for large slowdowns."""
        return self._replace(run=self.run._replace(repeats=1))

    def saved(self, name: str, data: bytes) -> str:
        (self.run.folder / name).write_bytes(data)
        return name

    def basic(self, shape: Shape) -> str:
        return self.saved("basic.json", msgspec.json.encode(as_list(workloads.basic(shape))))

    def simulate(self, objects: list[Object], *options: str) -> Timing:
        file = self.saved("simulated.json", msgspec.json.encode(as_list(objects)))
        return self.run.labctl("simulate", file, "-o", "json", *options)


def size_of(shape: Shape) -> str:
    return f"{shape.nodes:,} nodes, {shape.pods:,} pods"


def within(work: str, seconds: float, beside: str, others: float, most: float) -> Row:
    """Return a row whose target is that `seconds` is at most `most` times the baseline time `others`."""
    ratio = seconds / others
    return Row(work, f"{seconds:.2f} s", f"{beside} {others:.2f} s", f"{ratio:.2f}×", f"≤ {most:g}×", ratio <= most)
