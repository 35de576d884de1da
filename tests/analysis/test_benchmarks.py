"""Checks that each benchmark does the work that it names. Nothing here is timed."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.dumps import dumped
from benchmarks.objects import Shape
from benchmarks.production import production
from benchmarks.shapes import FEATURES, GROWING, OPTIONS
from benchmarks.workloads import RANDOM, WORKLOADS
from tests.analysis.objects import saved

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("controllers", [False, True])
@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "unlike"])
def test_a_workload_is_what_its_name_says(ask, one_run, name, controllers):
    result = ask("simulate", saved("w", WORKLOADS[name][0](Shape(30, 20, apps=3, controllers=controllers))))
    assert len(result["pods"]) == 20
    assert sum(not pod["node"] for pod in result["pods"].values()) == (2 if name == "mixed" else 0)
    assert len(result["evicted"]) == (40 if name == "preemption" else 0)


@pytest.mark.parametrize("name", ["unlike", *RANDOM])
def test_a_generated_workload_follows_from_its_seed(ask, name):
    make = (WORKLOADS | RANDOM)[name][0]
    objects = make(Shape(30, 20, seed=1))
    assert objects == make(Shape(30, 20, seed=1)) != make(Shape(30, 20, seed=2))
    result = ask("simulate", saved("w", objects))
    assert len(result["pods"]) == 20
    assert any(pod["node"] for pod in result["pods"].values())


def test_the_production_dump_is_at_rest(ask):
    result = ask("simulate", saved("w", dumped(production(Shape(30, 60)))))
    assert not result["pods"]
    assert sum(each["updated"] for each in result["workloads"].values()) == 60


@pytest.mark.parametrize("name", [*FEATURES, *GROWING])
def test_a_shape_gives_the_model_its_work(ask, one_run, name):
    objects = FEATURES[name][0](12, True) if name in FEATURES else GROWING[name][0](12)
    result = ask("simulate", saved("w", objects), *OPTIONS.get(name, ()))
    assert not result["notModelled"]
    placed = [bool(pod["node"]) for pod in result["pods"].values()]
    assert placed.count(True) == {"adoption": 24, "ordinals": 0}.get(name, 12)
    assert placed.count(False) == (100 if name == "stuck pods" else 2 if name.startswith("Pending") else 0)


def benchmark(*args):
    command = [sys.executable, "-m", "benchmarks", *args, "--scale=0.02", "--repeats=1", "--json"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "error:" not in done.stderr and "Traceback" not in done.stderr, done.stderr
    rows = json.loads(done.stdout)
    assert done.returncode == (not all(row["met"] for row in rows))
    return rows


def test_every_part_gives_its_rows():
    named = {row["work"].split()[0].strip(":,") for row in benchmark("--no-real")}
    assert named >= {
        *WORKLOADS,
        *RANDOM,
        "memory",
        "--help",
        "run",
        "explain",
        "compare",
        "snapshot",
        "verify",
        "report",
    }
    assert named >= {"grade", "learn", "drill", "read", "roll", "drain", "capacity"}


def test_a_random_workload_names_its_seed_which_is_new_unless_it_is_given():
    seeds = [
        benchmark("random-pods", "--no-real", *given)[0]["work"].split()[-1] for given in ([], [], [], ["--seed=7"])
    ]
    assert len(set(seeds[:3])) > 1
    assert seeds[3] == "7"


@pytest.mark.binaries
def test_the_real_scheduler_does_the_same_work():
    rows = benchmark("mixed", "preemption", "--controllers")
    assert [row["beside"].split()[0] for row in rows] == ["kube-scheduler"] * 2


def descendants(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in threads for child in each.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]


@pytest.mark.binaries
@pytest.mark.parametrize(("part", "awaited"), [("preemption", b"kube-apiserver"), ("growth", b"\0simulate\0")])
def test_sigterm_leaves_no_process_behind(part, awaited):
    command = [sys.executable, "-m", "benchmarks", part, "--scale=0.3", "--repeats=1"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.DEVNULL) as process:
        started = []
        while process.poll() is None and not started:
            time.sleep(0.05)
            with suppress(OSError):
                found = descendants(process.pid)
                if len(found) > 1 and any(awaited in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in found):
                    started = found
        time.sleep(0.1)
        process.terminate()
    left = [pid for pid in started if Path(f"/proc/{pid}").exists()]
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert started
    assert not left
