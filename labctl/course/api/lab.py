"""What an exercise's do, observe and teardown steps get. It is the same on every target.

Every exercise imports this, and `labctl verify` imports every exercise. So the model is imported where it is used.
"""

from collections.abc import Iterable, Set
from functools import cached_property
from random import Random
from typing import TypeVar

import msgspec

from labctl.course.api.ask import Ask
from labctl.course.api.calls.controlplane import ControlPlaneCalls
from labctl.course.api.calls.evictions import DisruptingCalls
from labctl.course.api.calls.nodes import NodeCalls
from labctl.course.api.calls.observing import ObservingCalls
from labctl.course.api.calls.second_scheduler import SecondSchedulerCalls
from labctl.course.api.show import Show
from labctl.course.source.reader import Reader

T = TypeVar("T")


class Lab(ControlPlaneCalls, NodeCalls, ObservingCalls, DisruptingCalls, SecondSchedulerCalls):
    @cached_property
    def ask(self) -> Ask:
        return Ask(self._narrator)

    @cached_property
    def show(self) -> Show:
        return Show(self.record, self._narrator)

    @cached_property
    def read(self) -> Reader:
        return Reader(self.record, self._settings.source, self.release, self._narrator)

    def need_real_scheduler(self) -> None:
        """Skip where the scheduler is the model: on sim, in a dry run, and on a simulated copy."""
        self.need(not self._simulated, "a real scheduler, as on local or on a cluster of your own")

    def vary(self, name: str, usual: T, others: Iterable[T]) -> T:
        """`usual` under `run`, and under `learn` one of `others`, by the seed. It is kept in the record's `facts`."""
        value = usual
        if self._settings.learning and (choices := sorted(others, key=repr) if isinstance(others, Set) else [*others]):
            # Neighbouring seeds are dealt from one shuffled pack, so that they differ.
            pack, turn = divmod(self._settings.seed, len(choices))
            Random(f"{self.record.exercise} {name} {pack}").shuffle(choices)
            value = choices[turn]
        self.record.varied |= value != usual
        return self.note(name, value)

    def note(self, name: str, value: T) -> T:
        """Keep a JSON value for `expect`, in the record's `facts`."""
        msgspec.json.encode(value)  # so that one which cannot be stored is refused at its own line
        self.record.facts[name] = value
        return value

    def pause(self, seconds: float, what: str) -> None:
        with self._narrator.waiting(what):
            self._target.clock.sleep(seconds)
