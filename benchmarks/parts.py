"""The benchmarks. Each one yields rows of the results table."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from benchmarks import generated, questions, workloads
from benchmarks.bench import MOST_ALLOCATED, Bench, Row, size_of, within
from benchmarks.objects import Shape, as_list, node_name
from benchmarks.shapes import FEATURES, GROWING, OPTIONS, long_grace, outgrown
from benchmarks.timing import Runner, Timing
from benchmarks.workloads import RANDOM, WORKLOADS
from labctl.common.errors import LabError
from labctl.kube.encoding.documents import dump
from labctl.kube.objects.kinds import Object

TIMES_FASTER = {
    "production": 60,
    "basic": 20,
    "spread": 20,
    "affinity": 20,
    "mixed": 20,
    "unlike": 20,
    "preemption": 5,
    "devices": 30,
    "random-pods": 20,
    "random-replicas": 20,
}
# `simulate` tries more seeds on a small cluster than on a large one, which would hide how one run grows.
_WITH_ONE_SEED = """\
import gc
gc.disable()
from labctl.analysis.simulate import seeds
seeds.MOST_SEEDS = 1
from labctl.__main__ import main
main()
"""
LIBYAML = """\
import sys, time, yaml
data, started = open(sys.argv[1], "rb").read(), time.perf_counter()
yaml.load(data, yaml.CSafeLoader)
print(time.perf_counter() - started)
"""


def against_scheduler(name: str, bench: Bench) -> Iterator[Row]:
    make, usual = (WORKLOADS | RANDOM)[name]
    shape = bench.shape(usual)._replace(seed=bench.seed if name in RANDOM else 0)
    objects, work = make(shape), _work(name, shape)
    seconds = bench.simulate(objects).seconds
    if not bench.real:
        yield Row(work, f"{seconds:.2f} s")
        return
    from benchmarks.real import schedule

    placed = sum(bool(pod["node"]) for pod in msgspec.json.decode(bench.run.output.read_bytes())["pods"].values())
    real = schedule(objects, shape.pods)
    # When capacity runs out, ties decide how many pods fit. A large gap means that the two did different work.
    if abs(placed - real.placed) > shape.pods / 50:
        gap = f"{work}: labctl placed {placed:,} pods, and kube-scheduler {real.placed:,}"
        if (
            name not in RANDOM
        ):  # there, one tie can decide which zone a pod's anti-affinity closes to hundreds of others
            raise LabError(gap)
        work = gap
    ratio, least = real.seconds / seconds, TIMES_FASTER[name]
    beside = f"kube-scheduler {real.seconds:.1f} s"
    yield Row(work, f"{seconds:.2f} s", beside, f"{ratio:.1f}× faster", f"≥ {least}×", ratio >= least)


def random_volumes(bench: Bench) -> Iterator[Row]:
    """Compare with the same pods without volumes, since the real scheduler would wait for a provisioner."""
    shape = bench.shape(RANDOM["random-volumes"][1])._replace(seed=bench.seed)
    plain, heavy = (bench.roughly().simulate(generated.random_volumes(shape, has)) for has in (False, True))
    yield _costs(_work("random-volumes", shape), heavy, "without volumes", plain, 3)


def _work(name: str, shape: Shape) -> str:
    return f"{name}: {size_of(shape)}" + f", seed {shape.seed}" * (name in RANDOM)


def serve(bench: Bench) -> Iterator[Row]:
    if not bench.real:
        return
    from benchmarks.live import race

    shape = bench.shape(Shape(500, 2000))._replace(controllers=False)
    ours, theirs, strays, overcommitted = race(workloads.basic(shape))
    work, beside = f"serve: {size_of(shape)}", f"kube-scheduler {theirs:.1f} s"
    yield Row(work, f"{ours:.1f} s", beside, f"{theirs / ours:.2f}× faster", "> 1×", ours < theirs)
    yield Row("serve: pods off the best nodes", str(strays), target="0", met=not strays)
    yield Row("serve: overcommitted nodes", str(overcommitted), target="0", met=not overcommitted)


def limits(bench: Bench) -> Iterator[Row]:
    tenth, whole = (bench.shape(Shape(5000, pods)) for pods in (15_000, 150_000))
    small, large = (bench.simulate(workloads.basic(shape)) for shape in (tenth, whole))
    yield Row(f"memory: {size_of(whole)}", f"{large.mebibytes} MiB", target="< 256 MiB", met=large.mebibytes < 256)
    at_that_pace = small.seconds * whole.pods / tenth.pods
    yield within(f"time: {size_of(whole)}", large.seconds, f"scaled up from {tenth.pods:,} pods", at_that_pace, 2)


def features(bench: Bench) -> Iterator[Row]:
    bench = bench.roughly()
    for name, (make, size, what) in FEATURES.items():
        plain, heavy = (bench.simulate(make(bench.scaled(size), has)) for has in (False, True))
        yield _costs(f"{name}: {what.format(bench.scaled(size))}", heavy, "without", plain, 3)


def growth(bench: Bench) -> Iterator[Row]:
    bench = bench.roughly()

    def timed(objects: list[Object], *args: str) -> Timing:
        file = bench.saved("growth.json", msgspec.json.encode(as_list(objects)))
        return bench.run.python("-c", _WITH_ONE_SEED, *args, file, "-o", "json")

    def linear_from(tenth: Timing) -> Timing:
        seconds, mebibytes = (start + 10 * max(small - start, 0) for start, small in zip(idle, tenth, strict=True))
        return Timing(seconds, int(mebibytes))

    idle, beside = timed(workloads.basic(Shape(1, 1)), "simulate"), "scaled up from a tenth"
    for name, (make, size, what) in GROWING.items():
        args = "simulate", *OPTIONS.get(name, ())
        tenth, whole = (timed(make(bench.scaled(each)), *args) for each in (size // 10, size))
        yield _costs(f"{name}: {what.format(bench.scaled(size))}", whole, beside, linear_from(tenth), 3)

    args, count = ("capacity", "--nodes-like", node_name(0)), bench.scaled(1000)
    tenth, whole = (timed(outgrown(each), *args) for each in (bench.scaled(100), count))
    work = f"capacity --nodes-like: {count:,} unlike Deployments of ten Pending pods"
    row = _costs(work, whole, beside, linear_from(tenth), 3)
    yield row._replace(target=f"{row.target}, < 5 s", met=row.met and whole.seconds < 5)

    tenth, whole = (timed(long_grace(seconds), "simulate") for seconds in (10**8, 10**9))
    yield _costs(f"grace period: {10**9:,} s beside a Pending pod", whole, "a tenth of it", tenth, 2)


def _costs(work: str, own: Timing, beside: str, other: Timing, most: float) -> Row:
    ratios = own.seconds / other.seconds, own.mebibytes / other.mebibytes
    return Row(
        work, str(own), f"{beside} {other}", "{:.1f}×, {:.1f}×".format(*ratios), f"≤ {most:g}×", max(ratios) <= most
    )


def yaml(bench: Bench) -> Iterator[Row]:
    file = bench.saved("basic.yaml", dump(as_list(workloads.basic(bench.shape(WORKLOADS["basic"][1])))).encode())
    bench.run.python("-c", LIBYAML, file, once=True)
    loading = float(bench.run.output.read_text())
    yield within("basic, as YAML", bench.run.labctl("simulate", file, "-o", "json").seconds, "libyaml", loading, 1.5)


def startup(bench: Bench) -> Iterator[Row]:
    run = bench.run
    light = run.python("-c", "import typer, rich.console").seconds
    for command in ("--help", "list"):
        yield within(command, run.labctl(command).seconds, "imports", light, 2)
    heavy = run.python("-c", "import typer, rich.console, numpy, ruamel.yaml").seconds
    one, every = (min(_with_empty_state(run, "run", which) for _ in range(run.repeats)) for which in ("001", "--all"))
    yield within("run 001", one, "imports", heavy, 2)
    yield within("run --all", every, "run 001", one, 10)
    for command in ("learn", "drill"):  # with no input, each ends at its first question
        yield within(f"{command}, to its first question", run.labctl(command, code=1).seconds, "imports", heavy, 2)


def _with_empty_state(run: Runner, *args: str) -> float:
    shutil.rmtree(run.folder / "state", ignore_errors=True)
    return run.labctl(*args, once=True).seconds


def commands(bench: Bench) -> Iterator[Row]:
    def timed(work: str, *args: object) -> Row:
        return Row(work, f"{bench.run.labctl(*args).seconds:.2f} s")

    config = bench.saved("most-allocated.yaml", MOST_ALLOCATED.encode())
    for shape in (Shape(10, 20), bench.shape(Shape(5000, 100))):
        file = bench.basic(shape)
        yield timed(f"explain: {size_of(shape)}", "explain", file)
        yield timed(f"explain -o json: {size_of(shape)}", "explain", file, "-o", "json")
    for shape in (Shape(10, 20), bench.shape(Shape(500, 1000))):
        options = "--config", config, "--trials", 100
        yield timed(f"compare --trials 100: {size_of(shape)}", "compare", bench.basic(shape), *options)
    for which, chosen in (("001", ["001"]), ("--all", [])):
        _with_empty_state(bench.run, "run", which)
        yield timed(f"verify after run {which}", "verify", *chosen)
        yield timed(f"report after run {which}", "report")
    for shape in (Shape(10, 20), bench.shape(Shape(5000, 10_000))):
        bench.run.python("-c", _FILL_SIM, bench.basic(shape), once=True)
        for form in ("yaml", "json"):
            yield timed(f"snapshot -o {form}: {size_of(shape)}", "snapshot", "-o", form)


def grade(bench: Bench) -> Iterator[Row]:
    run, count = bench.run, bench.scaled(200)
    run.python("-c", _HAND_IN, count, once=True)
    size = sum(path.stat().st_size for path in (run.folder / "class").iterdir())
    run.python("-c", _READ_HAND_INS)
    baseline = float(run.output.read_text()) + run.labctl("list").seconds
    work = f"grade: {count} hand-ins of the whole course, {size >> 20} MiB"
    yield within(work, run.labctl("grade", "class").seconds, "list and json.load", baseline, 2)


_HAND_IN = """\
import pathlib, subprocess, sys
from labctl.course.catalog import Catalog
from labctl.course.learning import handins, work
catalog = Catalog(pathlib.Path())
for each in catalog.ids:
    subprocess.run([sys.executable, "-m", "labctl", "learn", each], input=b"", capture_output=True)
hand_in = work.hand_in("", work.collect(catalog, "sim", None), {})
for number in range(int(sys.argv[1])):
    hand_in.name = f"Learner {number}"
    for worksheet in hand_in.worksheets:
        worksheet.record.started = f"2026-01-01T00:00:00.{number:06}"
    handins.write(pathlib.Path("class", f"{number}.json"), hand_in)
"""

_READ_HAND_INS = """\
import json, pathlib, time
started = time.perf_counter()
for path in pathlib.Path("class").iterdir():
    json.loads(path.read_bytes())
print(time.perf_counter() - started)
"""

_FILL_SIM = """\
import json, shutil, sys
from labctl.kube.versions.releases import DEFAULT
from labctl.targets.sim import open_sim
shutil.rmtree("state", ignore_errors=True)
objects, target = json.load(open(sys.argv[1]))["items"], open_sim(DEFAULT)
target.set_nodes([obj for obj in objects if obj["kind"] == "Node"])
for obj in objects:
    if obj["kind"] != "Node":
        target.api.create(obj)
target.close()
"""

PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "grade": grade,
    **{name: partial(against_scheduler, name) for name in TIMES_FASTER},
    "random-volumes": random_volumes,
    **{part.__name__: part for part in (features, growth, serve, limits, yaml, startup, commands)},
    **questions.PARTS,
}
