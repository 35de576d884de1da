import os
import pty
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from labctl.analysis import parallel
from labctl.analysis.parallel import cores
from labctl.common.errors import NotModelled
from labctl.report import progress
from tests.analysis.objects import PACKING, config, node, pods, saved

pytestmark = pytest.mark.slow

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")  # pytest-xdist's own threads
ON_THREE_CORES = "import labctl.__main__, os; os.sched_getaffinity = lambda _: range(3); labctl.__main__.main()"


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 3)


def comparison(count, trials):
    file = saved("c", [*(node(f"n{number}", "64", zone="ab"[number % 2]) for number in range(9)), *pods(count)])
    return ["compare", str(file), "--config", str(saved("packing.json", config(PACKING))), "--trials", str(trials)]


def test_answers_come_in_order_from_other_processes():
    with parallel.mapped(lambda number: (number, os.getpid()), range(7), 3) as answers:
        numbers, pids = zip(*answers, strict=True)
    assert numbers == tuple(range(7))
    assert len(set(pids) - {os.getpid()}) == 3


def test_macos_never_forks(monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3), raising=False)
    for platform, expected in (("linux", 3), ("darwin", 1)):
        monkeypatch.setattr(sys, "platform", platform)
        assert cores() == expected


def test_the_first_error_is_raised_as_it_is():
    def work(number):
        if number > 2:
            raise NotModelled(f"number {number}")

    with pytest.raises(NotModelled, match=r"^not modelled: number 3$"), parallel.mapped(work, range(9), 2) as answers:
        list(answers)


def test_a_killed_worker_loses_no_answer():
    parent = os.getpid()

    def work(number):
        if number == 3 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    with parallel.mapped(work, range(9), 2) as answers:
        assert list(answers) == list(range(9))


@pytest.mark.parametrize("release", ["1.34", "1.36"])
def test_a_comparison_is_the_same_on_any_number_of_cores(ask, monkeypatch, release):
    words, found, forks, fork = [*comparison(110, 7), "--kube-version", release], [], [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    for count in (1, 3):
        monkeypatch.setattr(parallel, "cores", lambda count=count: count)
        found.append(ask(*words))
    assert len(forks) == 3
    assert found[0] == found[1]


def test_progress_is_not_piped(run, monkeypatch):
    monkeypatch.setattr(progress, "NOTICEABLE", 0)
    monkeypatch.setattr(progress, "PIPED_PACE", 0)
    assert run(*comparison(3, 2)).stderr == ""


def test_a_count_that_passes_its_total_drops_it(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PIPED_PACE", -1)
    monkeypatch.setattr(progress, "NOTICEABLE", 600)
    with progress.TerminalProgress().counting("pods", 2) as advance:
        advance(2)
        advance(1)
    assert capsys.readouterr().err.split("\n") == ["    pods: 2 of 2 ...", "    pods: 3 ...", ""]


def at_work(pids):
    def state(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        except OSError:
            return "Z"

    return [pid for pid in pids if state(pid) != "Z"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)],
    ids=["ctrl-c", "terminated", "killed"],
)
def test_long_work_shows_progress_and_leaves_no_process(send, number):
    ours, theirs = pty.openpty()
    command, env = [sys.executable, "-c", ON_THREE_CORES, *comparison(900, 1000)], os.environ | {"TERM": "xterm"}
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env, start_new_session=True) as process,
        open(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)
        screen = b""
        while b" of 2,000" not in screen:
            screen += terminal.read(4096)
        workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        assert len(at_work(workers)) == 3
        send(process.pid, number)
        assert process.wait() == (-number if number == signal.SIGKILL else 130)
        deadline = time.monotonic() + 30 * (number == signal.SIGKILL)  # orphans end with their trial
        while at_work(workers) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not at_work(workers)
        assert process.stdout.read() == b""
