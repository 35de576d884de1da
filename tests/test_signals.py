"""Where and how soon a stop signal interrupts labctl. Each test runs in a process of its own."""

import signal
import subprocess
import sys

import pytest

PRELUDE = """
import itertools, os, signal, sys, threading, time
from labctl.cli import signals
signals.unwind_on_signals()

def library(source):
    names = dict(globals(), __name__="some_library")
    exec(source, names)
    return names["work"]
"""


def as_from_a_shell():
    """Tests that were started in the background would pass on ignored signals."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


def output_of(script):
    command = [sys.executable, "-c", PRELUDE + script]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=as_from_a_shell, timeout=120)
    assert not done.stderr
    return done.stdout.splitlines()


def test_only_ctrl_c_stops_a_rollback():
    script = """
for number in signal.SIGHUP, signal.SIGHUP, signal.SIGTERM, signal.SIGINT:
    try:
        signal.raise_signal(number)
        print("goes on")
    except KeyboardInterrupt:
        print("stops")
"""
    assert output_of(script) == ["stops", "goes on", "goes on", "stops"]


@pytest.mark.parametrize("use", ["work(lock)", "with Guard(lock): time.sleep(600)"])
def test_a_signal_leaves_no_library_lock_held(use):
    script = f"""
work = library('''
def work(lock):
    lock.acquire()
    signal.raise_signal(signal.SIGTERM)
    lock.release()
''')
Guard = library('''
class work:
    def __init__(self, lock): self.lock = lock
    def __enter__(self): self.lock.acquire(); signal.raise_signal(signal.SIGTERM)
    def __exit__(self, *error): self.lock.release()
''')
lock = threading.Lock()
try:
    {use}
    print("took another step")
except KeyboardInterrupt:
    print("held" if lock.locked() else "free")
"""
    assert output_of(script) == ["free"]


def test_signals_at_arbitrary_moments_leave_the_standard_library_s_locks_free():
    script = """
import queue
items, slots, held = queue.LifoQueue(), threading.Semaphore(), 0
signal.signal(signal.SIGVTALRM, lambda _, frame: signal.getsignal(signal.SIGINT)(signal.SIGINT, frame))
for _ in range(100):
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.0001)
        while True:
            items.put(1), items.get(), slots.release()
    except KeyboardInterrupt:
        held += items.mutex.locked() or slots._cond._lock.locked()
        items, slots = queue.LifoQueue(), threading.Semaphore()
print(held)
"""
    assert output_of(script) == ["0"]


@pytest.mark.parametrize(
    ("endless", "max_checks"),
    [
        ("threading.Event().wait()", 10**6),
        ("os.read(os.pipe()[0], 1)", 10**6),
        ("while True: pass", 10**6),
        ("while True: os.getpid()", 3),
    ],
)
def test_a_library_that_never_returns_is_interrupted(endless, max_checks):
    script = f"""
signals.MAX_CHECKS = {max_checks}
try:
    library("def work():\\n signal.raise_signal(signal.SIGINT)\\n {endless}")()
except KeyboardInterrupt:
    print("stops", sys.getprofile(), signal.getitimer(signal.ITIMER_REAL))
"""
    assert output_of(script) == ["stops None (0.0, 0.0)"]


def test_a_signal_during_a_finalizer_is_not_lost():
    script = """
class Garbage:
    def __del__(self): signal.raise_signal(signal.SIGTERM)
try:
    Garbage()
    time.sleep(600)
except KeyboardInterrupt:
    print("stops")
"""
    assert output_of(script) == ["stops"]


def interrupted(*arguments, when):
    """Run labctl, press Ctrl-C once its output contains `when`, and return the exit code and stderr."""
    command, pipes = [sys.executable, "-u", "-m", "labctl", *arguments], ("stdin", "stdout", "stderr")
    with subprocess.Popen(command, **dict.fromkeys(pipes, subprocess.PIPE), preexec_fn=as_from_a_shell) as process:
        try:
            shown = b""
            while when not in shown:
                more = process.stdout.read1()
                assert more, shown
                shown += more
            process.send_signal(signal.SIGINT)
            return process.wait(120), process.stderr.read().decode()
        finally:
            process.kill()


def test_learn_says_that_it_was_interrupted_at_a_question():
    code, said = interrupted("learn", "001", when=b"?")
    assert code == 130
    assert "Interrupted before the command finished." in said


def test_an_endless_loop_in_an_exercise_is_interrupted(labctl, tmp_path):
    labctl("new", "100")
    exercise = tmp_path / "exercises" / "100.py"
    exercise.write_text(exercise.read_text() + "def do(lab):\n    print('looping', flush=True)\n    while True: pass\n")
    assert interrupted("run", "100", when=b"looping")[0] == 130
