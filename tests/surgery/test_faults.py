"""Every host and API call of `run 001`, of its teardown and of its restore fails in turn. Recovery must be total."""

from contextlib import suppress
from functools import cache, partial
from itertools import count, product
from pathlib import Path

import msgspec
import pytest

from labctl.common.errors import TargetError
from labctl.course.catalog import Catalog
from labctl.course.runner import steps
from labctl.course.settings import RunSettings
from labctl.kube.config import loader
from labctl.kube.versions.releases import DEFAULT
from labctl.surgery import status
from labctl.surgery.editing import edit
from labctl.surgery.journal.lock import claims
from labctl.surgery.objects import Objects
from labctl.surgery.rollout.roller import Roller
from labctl.surgery.session import begin
from labctl.targets.intercept import intercepted
from labctl.targets.sim.target import SimState, SimTarget
from tests.surgery import world as w
from tests.surgery.world import HOME

FAULTS = {"error": TargetError, "kill": w.Killed, "interrupt": KeyboardInterrupt}
LAYOUTS = ("pair", "ha")
ANSWERS = {}


@pytest.fixture(autouse=True)
def remembered(monkeypatch):
    """Thousands of cases edit and load the same few files. These two are pure, and take half the time."""

    def recall(function, *args):
        if (key := repr((function.__name__, args))) not in ANSWERS:
            ANSWERS[key] = function(*args)
        return ANSWERS[key]

    monkeypatch.setattr(edit, "rewrite", partial(recall, edit.rewrite))
    monkeypatch.setattr(loader, "load", partial(recall, loader.load))


@cache
def exercise():
    return Catalog(Path()).get("001")


def run(target, layout):
    steps.run(exercise(), target, RunSettings(topology=layout))


def meddle_with_all_else(target, layout):
    """What 001 does not touch: kube-apiserver, nodes, bare pods and objects outside a namespace."""
    with begin(target) as session:
        session.start("001")
        session.apiserver({"profiling": "false"})
        session.change_node("cp", labels={"a": "b"}, add_taints=[{"key": "a", "effect": "PreferNoSchedule"}])
        session.create(w.CLASS)
        session.create(w.pod("bare"), disruptive=True)
        session.revert_components()
        session.clear()


def die_in_mid_rollout(target, layout):
    with w.killed(target, lambda call: w.is_write_of(call, w.MANIFEST, target.hosts[-1].name)) as doomed:
        run(doomed, layout)
    for host in target.hosts:  # its claims would outlive their witnesses, which are kept for one test only
        for claim in list(claims(host)):
            host.remove(f"{HOME}/{claim.name}")


def nothing(target, layout):
    pass


COMMANDS = {  # what went before, and what fails
    "run": (nothing, run),
    "teardown": (run, lambda target, layout: steps.teardown(target)),
    "restore": (run, lambda target, layout: steps.teardown(target, restore=True)),
    "recovery": (die_in_mid_rollout, lambda target, layout: w.recover(target)),
    "all else": (nothing, meddle_with_all_else),
}


@cache
def saved(layout, before):
    target = w.cluster(layout)
    before(target, layout)
    return msgspec.json.encode(target.state())


def fresh(layout, before):
    return SimTarget(DEFAULT, msgspec.json.decode(saved(layout, before), type=SimState))


@cache
def pristine(layout):
    target = fresh(layout, nothing)
    return w.files(target), w.objects(target)


@cache
def calls_of(command, layout):
    (before, attempt), calls = COMMANDS[command], []
    attempt(intercepted(fresh(layout, before), lambda call, perform: (calls.append(call), perform())[1]), layout)
    return calls


def survives(command, layout, fault, index, after):
    before, attempt = COMMANDS[command]
    target, numbers = fresh(layout, before), count()
    with suppress(TargetError, w.Killed, KeyboardInterrupt):
        attempt(w.failing(target, lambda _: next(numbers) == index, FAULTS[fault], after=after), layout)
    case = f"{fault} {'after' if after else 'before'} call {index}: {str(calls_of(command, layout)[index])[:200]}"
    assert next(numbers) == index + 1, f"never struck: {case}"
    if fault == "kill" or command == "recovery":
        w.recover(target)
    assert status.outstanding(target) == [], case
    assert len(set(w.running_knob(target))) == 1, case
    assert w.schedules_pods(target), case

    steps.teardown(target, restore=True)
    assert (w.files(target), w.objects(target)) == pristine(layout), case
    assert set(w.running_knob(target)) == {0}, case
    assert w.schedules_pods(target), case


def sweep(command, layout, fault, every=1):
    cases = list(product(range(len(calls_of(command, layout))), (False, True)))[every // 4 :: every]
    for index, after in cases:
        survives(command, layout, fault, index, after)
    return len(cases)


EVERY = list(product(COMMANDS, LAYOUTS, FAULTS))
IN_FULL = list(product(("run", "teardown", "restore"), LAYOUTS, ("error", "kill")))


@pytest.mark.slow
@pytest.mark.parametrize(("command", "layout", "fault"), IN_FULL)
def test_every_call_fails_in_turn(command, layout, fault):
    cases = sweep(command, layout, fault)
    print(f"\n{command} on {layout}, {fault}: {cases} cases")
    assert cases > 50


@pytest.mark.slow
@pytest.mark.parametrize(("command", "layout", "fault"), [each for each in EVERY if each not in IN_FULL])
def test_interrupts_and_other_work_fail_at_many_calls(command, layout, fault):
    assert sweep(command, layout, fault, every=9)


@pytest.mark.parametrize(("command", "layout", "fault"), EVERY)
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
