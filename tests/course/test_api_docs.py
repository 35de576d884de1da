"""docs/course/exercise-api.md has each call with its signature, and its examples work."""

import inspect
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

import labctl.lab
from labctl.course.records.checks import Checks
from labctl.course.runner import steps
from labctl.course.settings import Skip
from tests.course.world import CATALOG, cluster

PAGE = Path(__file__).parents[2] / "docs/course/exercise-api.md"


def rows():
    return re.findall(r"(?m)^\| `([\w.]+)(\(.*?\))` \| .* \| `(.*)` \|$", PAGE.read_text())


def during_a_run(do):
    steps.run(replace(CATALOG.get("009"), do=do, observe=lambda lab: None), cluster())


def methods(prefix, owner):
    public = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    found = {f"{prefix}.{name}": member for name, member in public.items() if inspect.ismethod(member)}
    for name, member in public.items():
        if re.match(r"labctl\.course\.(api|source)", type(member).__module__):
            found |= methods(f"{prefix}.{name}", member)
    return found


def calls():
    found = {name: member for name, member in vars(labctl.lab).items() if inspect.isfunction(member)}
    during_a_run(lambda lab: found.update(methods("lab", lab) | methods("check", Checks(lab.record, None))))
    return found


def signature(function):
    bare = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare)).replace("'", '"')


def test_every_call_is_there_with_its_signature():
    assert {name: given for name, given, _ in rows()} == {name: signature(each) for name, each in calls().items()}


def test_the_examples_run_in_order():
    def do(lab):
        check = Checks(lab.record, None)
        names = vars(labctl.lab) | {"lab": lab, "seen": lab.record, "check": check}
        for name, _, example in rows():
            assert f"{name}(" in example
            with suppress(*[Skip] * (name == "lab.need_real_scheduler")):
                exec(example, names)
        ran.extend(each.status for each in check.made)

    ran = []
    during_a_run(do)
    assert set(ran) == {"pass", "skip"}
