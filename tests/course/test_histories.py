"""Seeded histories of runs, teardowns, and a user's applies and hand edits. No value of the user's is ever lost."""

from random import Random

import pytest

from labctl.course.runner import steps
from labctl.kube.component import flags
from labctl.kube.component.staticpod import read_static_pod
from labctl.kube.encoding import documents
from labctl.surgery.editing import fields
from labctl.surgery.editing.change import SettingsChange
from tests.course.world import as_real, cluster, record_of
from tests.surgery import world as w
from tests.surgery.world import CONFIG, KNOB, MANIFEST

EXERCISES = ("000", "001", "002", "004", "006", "008")
PROFILES = ("mine", "packer", "heavy-packer", "v1", "default-scheduler")
LABELS = ("topology.kubernetes.io/zone", "lesson/rack", "disk")
BORROWED = {"001": (KNOB, "--vmodule"), "008": ("--vmodule",)}  # for as long as the exercise stands


class History:
    def __init__(self, seed):
        self.random, self.target = Random(seed), as_real(cluster())
        self.host = self.target.hosts[0]
        self.theirs = {}  # the user's last value for each field, --flag and (node, label)
        self.borrowed = set()
        if seed % 2:
            w.give_own_config(self.host)
            self.theirs[KNOB] = 30
        else:
            w.apply(self.target, SettingsChange())

    def config(self):
        return documents.load(self.host.read(CONFIG), CONFIG)[0]

    def value(self, name):
        if isinstance(name, tuple):
            return self.target.api.get("Node", name[0])["metadata"]["labels"].get(name[1])
        if name.startswith("--"):
            return flags.parse(read_static_pod(self.host.read(MANIFEST), MANIFEST).args).get(name[2:])
        return fields.get(self.config(), name)

    def set(self, name, value):
        self.theirs[name] = value
        self.borrowed.discard(name)

    def field(self):
        return self.random.choice([KNOB, KNOB, "parallelism", *(f"profiles[{name}].{KNOB}" for name in PROFILES)])

    def run(self):
        exercise = self.random.choice(EXERCISES)
        record = record_of(exercise, self.target, keep=self.random.random() < 0.5)
        self.borrowed = set(() if record.skipped else BORROWED.get(exercise, ()))

    def teardown(self):
        steps.teardown(self.target)
        self.borrowed = set()
        named = {name.partition("]")[0].partition("[")[2] for name in self.theirs if isinstance(name, str)}
        left = {profile["schedulerName"] for profile in self.config().get("profiles", [])}
        assert left <= named | {"default-scheduler"}, "a profile of labctl's is left"
        assert KNOB in self.theirs or self.config().get(KNOB, 0) == 0
        assert "--vmodule" in self.theirs or not self.value("--vmodule")

    def apply(self):
        """Even labctl's own value is the user's once they have applied it."""
        path, value = self.field(), self.random.choice([100, self.random.randint(2, 99)])
        w.apply(self.target, SettingsChange(fields={path: value}))
        self.set(path, value)

    def edit_config(self):
        path, value = self.field(), self.random.randint(2, 99)
        self.host.replace(CONFIG, documents.dump(fields.with_field(self.config(), path, value)).encode())
        self.set(path, value)

    def edit_flag(self):
        old, new = self.value("--vmodule"), f"theirs={self.random.randint(1, 9)}"
        line = "    - kube-scheduler\n"
        w.edit(self.host, MANIFEST, *((f"={old}", f"={new}") if old else (line, f"{line}    - --vmodule={new}\n")))
        self.set("--vmodule", new)

    def label(self):
        node, label, value = self.random.choice(["w1", "w2"]), self.random.choice(LABELS), self.random.choice("abc")
        self.target.api.patch("Node", node, None, {"metadata": {"labels": {label: value}}})
        self.set((node, label), value)

    def check(self):
        due = {name: value for name, value in self.theirs.items() if name not in self.borrowed}
        assert {name: self.value(name) for name in due} == due


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))])
def test_no_value_of_the_users_is_ever_lost(seed):
    history = History(seed)
    turns = [history.run, history.teardown, history.apply, history.edit_config, history.edit_flag, history.label]
    for turn in [*history.random.choices(turns, [4, 2, 3, 3, 1, 1], k=16), history.teardown]:
        turn()
        history.check()
    assert w.schedules_pods(history.target)
