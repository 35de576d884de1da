"""Whether two sets of trials differ by more than chance: a permutation test.

If the two configs behave alike, it does not matter which trials are called A's and which B's. So the trials are
relabelled at random many times, and the true labels are judged by how rarely a relabelling parts the sets as far.
Several views of a trial are judged at once, and the relabellings allow for taking the most telling of them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[Any]

LEVEL = 0.01
FEWEST_TRIALS = 6  # with fewer, even the starkest difference comes up by chance about as often as LEVEL
RELABELLINGS = 1999


def closeness(measures: Matrix) -> Matrix:
    """For each pair of trials, from a row of numbers for each. It sets apart two sets whose means differ."""
    centred = (measures - measures[0]).astype(np.float64)  # whole numbers, so that equal sums compare as equal
    products: Matrix = centred @ centred.T
    return products


def agreement(choices: Matrix) -> Matrix:
    """For each pair of trials, how many of their choices are the same."""
    return np.array([np.count_nonzero(choices == row, axis=1) for row in choices], dtype=np.float64)


def p_value(views: Sequence[Matrix]) -> float:
    """Each view is a square matrix over the trials, A's first and then as many of B's."""
    true = np.repeat([1.0, -1.0], len(views[0]) // 2)
    labels = np.vstack([true, np.random.default_rng(0).permuted(np.tile(true, (RELABELLINGS, 1)), axis=1)])
    distances = np.array([((labels @ view) * labels).sum(axis=1) for view in views]).T
    unusual = ((distances - distances.mean(axis=0)) / np.maximum(distances.std(axis=0), 1e-9)).max(axis=1)
    return float(np.mean(unusual >= unusual[0]))
