"""Benchmarks of the analysis commands, on a kubectl dump of the `production` workload."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from benchmarks.bench import MOST_ALLOCATED, Bench, Row, size_of, within
from benchmarks.dumps import printed
from benchmarks.objects import as_list, asking, node_name, pod
from benchmarks.production import production
from benchmarks.timing import Timing
from benchmarks.workloads import WORKLOADS
from labctl.common.errors import LabError
from labctl.kube.encoding.documents import dump
from labctl.kube.objects.fields import merge
from labctl.kube.objects.kinds import Object

# Like labctl's command line, these spend no time on garbage collection or on freeing objects at exit.
_LOAD = "import gc, os, sys; gc.disable(); import labctl; labctl.load(sys.argv[1]); os._exit(0)"
_DECODE = "import gc, json, os, sys; gc.disable(); kept = json.loads(open(sys.argv[1], 'rb').read()); os._exit(0)"
_MAIN = "from labctl.__main__ import main; main()"
_WITHOUT_CURES = (
    f"import gc; gc.disable(); from labctl.analysis.simulate import advice; advice.MOST_WORKLOADS = 0; {_MAIN}"
)
_ON_ONE_CORE = f"import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {_MAIN}"


class _Dump(NamedTuple):
    file: str
    size: str
    deployments: list[Object]
    reading: Timing


@cache
def _dump(bench: Bench) -> _Dump:
    shape = bench.shape(WORKLOADS["production"][1])._replace(controllers=False)
    file = bench.saved("dump.json", printed(production(shape)))
    deployments = [obj for obj in production(shape._replace(controllers=True)) if obj["kind"] == "Deployment"]
    return _Dump(file, size_of(shape), deployments, bench.run.python("-c", _LOAD, file))


def _expect(bench: Bench, work: str, holds: Callable[[Any], object]) -> None:
    """Check the last command's JSON output, so that no row times a command that had nothing to do."""
    if not holds(msgspec.json.decode(bench.run.output.read_bytes())):
        raise LabError(f"{work}: the answer does not show that work")


def _beside_reading(bench: Bench, work: str, most: int, holds: Callable[[Any], object], *args: str) -> Row:
    given = _dump(bench)
    seconds = bench.run.labctl(*args, given.file, "-o", "json").seconds
    _expect(bench, work, holds)
    return within(f"{work}: {given.size}", seconds, "reading", given.reading.seconds, most)


def read(bench: Bench) -> Iterator[Row]:
    given, run = _dump(bench), bench.run
    data = (run.folder / given.file).read_bytes()
    work = f"read the dump: {given.size}, {len(data) / 1e6:.0f} MB"
    yield Row(work, str(given.reading), f"json.loads {run.python('-c', _DECODE, given.file)}")
    files = given.file, bench.saved("dump.yaml", dump(msgspec.json.decode(data)).encode())
    as_json, as_yaml = (run.labctl("simulate", file, "-o", "json").seconds for file in files)
    yield within("simulate the dump as YAML", as_yaml, "as JSON", as_json, 2)


def compare(bench: Bench) -> Iterator[Row]:
    given, run = _dump(bench), bench.run
    config = bench.saved("most-allocated.yaml", MOST_ALLOCATED.encode())
    args = "compare", given.file, "--reschedule", "--config", config, "-o", "json"
    work, own = f"compare --reschedule: {given.size}", run.labctl(*args)
    answer = run.output.read_bytes()
    if hasattr(os, "sched_setaffinity"):
        alone = run.python("-c", _ON_ONE_CORE, *args)
        same = run.output.read_bytes() == answer
        yield Row(work, str(own), f"one core {alone}", f"{own.seconds / alone.seconds:.2f}×", "the same answer", same)
    else:
        yield Row(work, str(own))


def roll(bench: Bench) -> Iterator[Row]:
    given, work = _dump(bench), "roll every Deployment"
    file = bench.saved("roll.json", msgspec.json.encode(as_list(given.deployments)).replace(b':1.0"', b':1.1"'))
    afresh = bench.run.labctl("simulate", given.file, "--reschedule", "-o", "json").seconds
    seconds = bench.run.labctl("simulate", given.file, file, "-o", "json").seconds
    _expect(bench, work, lambda answer: len(answer["pods"]) >= len(given.deployments))
    yield within(f"{work}: {given.size}", seconds, "simulate --reschedule", afresh, 5)


def drain(bench: Bench) -> Iterator[Row]:
    args = "simulate", "--drain", node_name(0)
    yield _beside_reading(bench, "drain a node", 2, lambda answer: answer["evicted"], *args)


def fit(bench: Bench) -> Iterator[Row]:
    """Time `capacity --pod`, whose work grows with the pods that fit, for a typical pod and for one that fills every
    slot.
    """
    for milli_cpu, mebibytes in ((500, 1024), (50, 128)):
        file = bench.saved("fit.json", msgspec.json.encode(pod("more", "more", asking(milli_cpu, mebibytes))))
        args = "capacity", "--pod", "default/more", file
        row = _beside_reading(bench, f"capacity --pod of {milli_cpu}m", 2, lambda answer: answer["fits"], *args)
        yield row._replace(work=f"{row.work}, {msgspec.json.decode(bench.run.output.read_bytes())['fits']:,} fit")


def cures(bench: Bench) -> Iterator[Row]:
    stuck = pod("stuck", "stuck", asking(33_000, 1024, nodeSelector={"pool": "general"}))
    args = "explain", bench.saved("stuck.json", msgspec.json.encode(stuck))
    yield _beside_reading(
        bench, "explain with cures", 2, lambda answer: answer["pods"]["default/stuck"]["cures"], *args
    )


def stuck(bench: Bench) -> Iterator[Row]:
    """Time `simulate --check` of ten rollouts that are stuck, with and without the search for reasons and cures."""
    given, work = _dump(bench), "simulate --check with ten stuck workloads"
    faults: list[Object] = [{"nodeSelector": {"pool": "retired"}}, asking(64_000, 1024)]
    chosen = given.deployments[:: max(len(given.deployments) // 10, 1)][:10]
    changed = [merge(each, {"spec": {"template": {"spec": faults[at % 2]}}}) for at, each in enumerate(chosen)]
    file = bench.saved("stuck-rollouts.json", msgspec.json.encode(as_list(changed)))
    args = "simulate", given.file, file, "--check", "-o", "json"
    without = bench.run.python("-c", _WITHOUT_CURES, *args, code=1).seconds
    _expect(bench, work, lambda answer: not any(answer["cures"].values()))
    seconds = bench.run.labctl(*args, code=1).seconds
    _expect(bench, work, lambda answer: sum(map(bool, answer["cures"].values())) == len(chosen))
    yield within(f"{work}: {given.size}", seconds, "without cures", without, 2)


def survive(bench: Bench) -> Iterator[Row]:
    args = "capacity", "--survive", "node"
    yield _beside_reading(bench, "capacity --survive node", 10, lambda answer: answer["losses"], *args)


def spare(bench: Bench) -> Iterator[Row]:
    yield _beside_reading(bench, "capacity --spare", 10, lambda answer: answer["spare"], "capacity", "--spare")


PARTS = {part.__name__: part for part in (read, compare, roll, drain, fit, cures, stuck, survive, spare)}
