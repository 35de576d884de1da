"""Chooses the numbers that differ between learners, from the seed of `labctl learn`."""

from collections.abc import Iterable, Set
from random import Random
from typing import Protocol, TypeVar

T = TypeVar("T")


class Vary(Protocol):
    """The type of `lab.vary`, which an exercise's `numbers` function receives."""

    def __call__(self, name: str, usual: T, others: Iterable[T]) -> T: ...


def chosen(exercise_id: str, seed: int, name: str, usual: T, others: Iterable[T]) -> T:
    """Return the one of `others` that this seed picks, or `usual` if there are none."""
    if not (choices := sorted(others, key=repr) if isinstance(others, Set) else [*others]):
        return usual
    # Consecutive seeds index the same shuffled list, so that they get different values.
    pack, turn = divmod(seed, len(choices))
    Random(f"{exercise_id} {name} {pack}").shuffle(choices)
    return choices[turn]
