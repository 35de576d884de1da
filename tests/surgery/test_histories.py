"""Seeded histories in which labctl, a user and kubeadm take turns at one host's files."""

from contextlib import suppress
from itertools import count
from random import Random

import pytest

from labctl.common.errors import InputError
from labctl.surgery import status
from labctl.surgery.editing.change import SettingsChange
from labctl.surgery.session import begin
from tests.surgery import world as w
from tests.surgery.world import CONFIG, MANIFEST


class History:
    def __init__(self, seed):
        self.random, self.target = Random(seed), w.cluster("pair")
        self.host, self.marks = self.target.hosts[0], count()
        if seed % 2:
            w.give_own_config(self.host)
        self.generated = self.host.read(MANIFEST)

    def marked(self):
        """The lines that others wrote."""
        lines = (line for path in (MANIFEST, CONFIG) for line in (self.host.read(path) or b"").splitlines())
        return {line for line in lines if b"theirs" in line}

    def mark(self, path):
        if data := self.host.read(path):
            self.host.replace(path, data + b"# theirs %d\n" % next(self.marks))

    def edit_config(self):
        self.mark(CONFIG)

    def edit_manifest(self):
        w.edit(self.host, MANIFEST, "  labels:\n", f"  labels:\n    theirs-{next(self.marks)}: x\n")

    def upgrade(self):
        self.host.replace(MANIFEST, self.generated)
        if self.random.random() < 0.5:
            self.edit_manifest()

    def change(self):
        return self.random.choice(
            [w.knob(self.random.randint(1, 3)), SettingsChange(flags={"v": self.random.choice("12")})]
        )

    def apply(self, target):
        with begin(target) as session:
            session.start("x")
            session.scheduler(self.change(), also_backup_to=w.COPY)

    def revert(self, target):
        with begin(target) as session:
            session.revert_components()

    def restore(self, target):
        theirs = self.marked()
        with suppress(InputError):
            w.restore(target)
        assert self.marked() >= theirs

    def accept(self, target):
        theirs = self.marked()
        w.restore(target, accept=True)
        assert self.marked() >= theirs
        assert status.read(self.target).baseline == []

    def take_a_turn(self):
        if self.random.random() < 0.4:
            self.random.choice([self.edit_config, self.edit_manifest, self.upgrade])()
            return
        calls, fatal = count(), self.random.randrange(100)
        with suppress(w.Killed):
            act = self.random.choice([self.apply, self.apply, self.revert, self.restore, self.accept])
            act(w.failing(self.target, lambda _: next(calls) == fatal, w.Killed))

    def survives_a_reboot(self):
        self.host.runtime.stop("kube-scheduler")
        self.host.reconcile()
        return w.schedules_pods(self.target)


@pytest.mark.parametrize("seed", [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 100))])
def test_no_restore_loses_anothers_edit_and_the_scheduler_always_works(seed):
    history = History(seed)
    for _ in range(16):
        history.take_a_turn()
        assert history.survives_a_reboot()
    history.accept(history.target)
    assert history.survives_a_reboot()
