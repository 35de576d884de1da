"""Each benchmark that 0.1.0 had, beside a checkout of that release."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import msgspec

import labctl
from benchmarks.bench import MOST_ALLOCATED, Bench, Row, size_of
from benchmarks.objects import Shape, as_list
from benchmarks.timing import Runner
from benchmarks.workloads import WORKLOADS, basic
from labctl.kube.encoding.documents import dump

SLOWEST = 1.1
ROUNDS = 4  # for each of the usual repeats, since a difference of a few percent is to show
PATIENCE = 8  # seconds, after which three rounds will do
FIRST_EXERCISES = [f"{number:03}" for number in range(12)]  # the whole course of 0.1.0

_FILL_SIM = "from benchmarks.parts import _FILL_SIM; exec(_FILL_SIM)"  # each checkout's own


class _Sides:
    def __init__(self, bench: Bench, released: Path) -> None:
        self._bench, self._runs = bench, []
        for name, checkout in (("released", released), ("present", Path(labctl.__file__).parents[1])):
            (folder := bench.run.folder / name).mkdir()
            self._runs.append(Runner(folder, 1, checkout))

    def saved(self, name: str, data: bytes) -> Path:
        return self._bench.run.folder / self._bench.saved(name, data)

    def basic(self, shape: Shape) -> Path:
        return self.saved("basic.json", msgspec.json.encode(as_list(basic(shape))))

    def fill_sim(self, file: Path) -> None:
        for run in self._runs:
            run.python("-c", _FILL_SIM, file)

    def timed(self, work: str, *args: object) -> Row:
        """The two take turns, so that a change in the machine's pace meets both. The first round caches bytecode."""
        rounds = [self._round(args) for _ in range(2)][1:]
        while len(rounds) < ROUNDS * self._bench.run.repeats and (len(rounds) < 3 or sum(map(sum, rounds)) < PATIENCE):
            rounds.append(self._round(args))
        then, now = map(median, zip(*rounds, strict=True))
        ratio = median(present / released for released, present in rounds)
        return Row(work, f"{now:.2f} s", f"0.1.0 {then:.2f} s", f"{ratio:.2f}×", f"≤ {SLOWEST}×", ratio <= SLOWEST)

    def _round(self, args: tuple[object, ...]) -> list[float]:
        for run in self._runs if args[0] == "run" else ():
            shutil.rmtree(run.folder / "state", ignore_errors=True)
        return [run.labctl(*args).seconds for run in self._runs]


def released(bench: Bench) -> Iterator[Row]:
    if bench.released:
        sides = _Sides(bench, bench.released)
        yield from _simulating(bench, sides)
        yield from _asking(bench, sides)
        yield from _teaching(bench, sides)


def _simulating(bench: Bench, sides: _Sides) -> Iterator[Row]:
    for name in ("basic", "spread", "affinity", "mixed", "preemption"):
        make, usual = WORKLOADS[name]
        file = sides.saved("simulated.json", msgspec.json.encode(as_list(make(bench.shape(usual)))))
        yield sides.timed(name, "simulate", file, "-o", "json")
    for shape in map(bench.shape, (Shape(1000, 2000), Shape(5000, 15_000), Shape(5000, 150_000))):
        yield sides.timed(f"basic: {size_of(shape)}", "simulate", sides.basic(shape), "-o", "json")
    file = sides.basic(bench.shape(WORKLOADS["basic"][1])._replace(apps=200))
    yield sides.timed("basic --apps 200", "simulate", file, "-o", "json")
    file = sides.saved("basic.yaml", dump(as_list(basic(bench.shape(WORKLOADS["basic"][1])))).encode())
    yield sides.timed("basic, as YAML", "simulate", file, "-o", "json")


def _asking(bench: Bench, sides: _Sides) -> Iterator[Row]:
    for shape in (Shape(10, 20), bench.shape(Shape(5000, 100))):
        file = sides.basic(shape)
        yield sides.timed(f"explain: {size_of(shape)}", "explain", file)
        yield sides.timed(f"explain -o json: {size_of(shape)}", "explain", file, "-o", "json")
    options = "--config", sides.saved("most-allocated.yaml", MOST_ALLOCATED.encode()), "--trials", 100
    for shape in (Shape(10, 20), bench.shape(Shape(500, 1000))):
        yield sides.timed(f"compare --trials 100: {size_of(shape)}", "compare", sides.basic(shape), *options)


def _teaching(bench: Bench, sides: _Sides) -> Iterator[Row]:
    for command in ("--help", "list"):
        yield sides.timed(command, command)
    for which, ids in (("001", ["001"]), ("000 to 011", FIRST_EXERCISES)):
        yield sides.timed(f"run {which}", "run", *ids)
        yield sides.timed(f"verify {which}", "verify", *ids)
        yield sides.timed(f"report after run {which}", "report")
    for shape in (Shape(10, 20), bench.shape(Shape(5000, 10_000))):
        sides.fill_sim(sides.basic(shape))
        for form in ("yaml", "json"):
            yield sides.timed(f"snapshot -o {form}: {size_of(shape)}", "snapshot", "-o", form)
