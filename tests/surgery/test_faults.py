"""Every host and API call of `run 001`, of its teardown and of its restore fails in turn, and recovery must be total."""

from contextlib import suppress
from functools import cache
from itertools import count, product
from pathlib import Path

import msgspec
import pytest

from labctl.course import runner
from labctl.course.catalog import Catalog
from labctl.course.settings import Settings
from labctl.errors import TargetError
from labctl.kube.releases import NEWEST
from labctl.surgery import status
from labctl.surgery.objects import Objects
from labctl.surgery.rollout import Roller
from labctl.targets.sim.target import SimTarget, State
from labctl.targets.tap import tapped
from tests.surgery import world as w

FAULTS = {"error": TargetError, "kill": w.Killed, "interrupt": KeyboardInterrupt}
LAYOUTS = ("pair", "ha")


@cache
def exercise():
    return Catalog(Path()).get("001")


def run(target, layout):
    runner.run(exercise(), target, Settings(topology=layout))


COMMANDS = {
    "run": run,
    "teardown": lambda target, layout: runner.teardown(target),
    "restore": lambda target, layout: runner.teardown(target, restore=True),
}


@cache
def saved(layout, standing):
    target = w.cluster(layout)
    if standing:
        run(target, layout)
    return msgspec.json.encode(target.state())


def fresh(layout, standing):
    return SimTarget(NEWEST, msgspec.json.decode(saved(layout, standing), type=State))


@cache
def pristine(layout):
    target = fresh(layout, standing=False)
    return w.files(target), w.objects(target)


@cache
def calls_of(command, layout):
    calls = []
    target = fresh(layout, standing=command != "run")
    COMMANDS[command](tapped(target, lambda call, perform: (calls.append(call), perform())[1]), layout)
    return calls


def survives(command, layout, fault, index, after):
    target, numbers = fresh(layout, standing=command != "run"), count()
    with suppress(TargetError, w.Killed, KeyboardInterrupt):
        COMMANDS[command](w.failing(target, lambda _: next(numbers) == index, FAULTS[fault], after=after), layout)
    case = f"{fault} {'after' if after else 'before'} call {index}: {str(calls_of(command, layout)[index])[:200]}"
    assert next(numbers) == index + 1, f"never struck: {case}"
    if fault == "kill":
        w.recover(target)
    assert status.outstanding(target) == [], case
    assert len(set(w.running_knob(target))) == 1, case
    assert w.schedules_pods(target), case

    runner.teardown(target, restore=True)
    assert (w.files(target), w.objects(target)) == pristine(layout), case
    assert set(w.running_knob(target)) == {0}, case
    assert w.schedules_pods(target), case


def sweep(command, layout, fault, every=1):
    cases = list(product(range(len(calls_of(command, layout))), (False, True)))[every // 2 :: every]
    for index, after in cases:
        survives(command, layout, fault, index, after)
    return len(cases)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "layout", "fault"), list(product(COMMANDS, LAYOUTS, FAULTS)))
def test_every_call_fails_in_turn(command, layout, fault):
    cases = sweep(command, layout, fault)
    print(f"\n{command} on {layout}, {fault}: {cases} cases")
    assert cases > 40


@pytest.mark.parametrize(("command", "layout", "fault"), list(product(COMMANDS, LAYOUTS, FAULTS)))
def test_a_sample_of_calls_fails(command, layout, fault):
    assert sweep(command, layout, fault, every=101)


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [(Roller, "settle", lambda *_: None), (Objects, "remove_namespaces", lambda _: None)],
    ids=["no recovery", "a leftover"],
)
def test_the_sweep_notices_a_broken_recovery(monkeypatch, owner, name, broken):
    index = max(at for at, call in enumerate(calls_of("run", "pair")) if w.is_write_of(call, w.MANIFEST))
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match="kill after"):
        survives("run", "pair", "kill", index, after=True)
