"""`Lab`, the object that an exercise's do, observe and teardown steps receive. It is the same on every target.

`labctl verify` imports every exercise, and so this module. To keep that fast, the modules here import the simulator
only inside the functions that use it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from labctl.course.api.ask import Ask, answerable
from labctl.course.api.calls.controlplane import ControlPlaneCalls
from labctl.course.api.calls.evictions import EvictionCalls
from labctl.course.api.calls.nodes import NodeCalls
from labctl.course.api.calls.observing import ObservingCalls
from labctl.course.api.challenge.call import ChallengeCalls
from labctl.course.api.show import Show
from labctl.course.source.reader import Reader
from labctl.course.variation import chosen

T = TypeVar("T")


class Lab(ControlPlaneCalls, NodeCalls, ObservingCalls, EvictionCalls, ChallengeCalls):
    """The calls that an exercise uses to change a cluster, observe it, ask questions and show results."""

    @cached_property
    def ask(self) -> Ask:
        return Ask(lambda question: self._narrator.ask(answerable(question)))

    @cached_property
    def show(self) -> Show:
        return Show(self.record, self._narrator)

    @cached_property
    def read(self) -> Reader:
        return Reader(self.record, self._settings.source, self.release, self._narrator)

    def need_real_scheduler(self) -> None:
        """Skip the exercise if the scheduler is simulated: on sim, in a dry run, or on a simulated copy."""
        self.need(not self._simulated, "a real scheduler, as on local or on a cluster of your own")

    def vary(self, name: str, usual: T, others: Iterable[T]) -> T:
        """Return a value that differs between learners, and keep it in the record's `facts` under `name`.

        `labctl run` gets `usual`. `labctl learn` gets one of `others`, chosen by the seed.
        """
        seed = self._settings.seed
        value = chosen(self.record.exercise, seed, name, usual, others) if self._settings.learning else usual
        self.record.varied |= value != usual
        return self.note(name, value)

    def note(self, name: str, value: T) -> T:
        """Keep a JSON value in the record's `facts`, where `expect` can read it, and return the value."""
        msgspec.json.encode(value)  # If the value cannot be stored, fail now, at the exercise's own line.
        self.record.facts[name] = value
        return value

    @contextmanager
    def against_the_clock(self) -> Iterator[None]:
        """Have labctl do the block's steps itself on a real cluster, where a learner could not do them in time."""
        settings = self._settings
        self._settings = replace(settings, by_hand=settings.by_hand and self._simulated)
        try:
            yield
        finally:
            self._settings = settings

    def pause(self, seconds: float, what: str) -> None:
        """Wait for `seconds`. `what` names the thing awaited, for the progress display."""
        with self._narrator.waiting(what):
            self._target.clock.sleep(seconds)
