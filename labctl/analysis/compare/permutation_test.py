"""A permutation test of whether two configs' trials differ by more than chance.

If configs A and B behave the same, it does not matter which trials are labelled A and which B. So the labels are
shuffled many times, and the p-value is the share of shuffles that separate the two groups at least as far as the true
labels do. Several measures are tested at once. Each shuffle takes its most extreme measure, which corrects for multiple
comparisons.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[Any]

LEVEL = 0.01
FEWEST_TRIALS = 6  # with fewer trials, even the largest possible difference has a p-value of about LEVEL or more
RELABELLINGS = 1999


def closeness(measures: Matrix) -> Matrix:
    """Return the similarity of each pair of trials, given a row of numbers for each.

    It detects a difference in means.
    """
    # Subtract a row and not the mean, so that the arithmetic stays exact.
    centred = (measures - measures[0]).astype(np.float64)
    products: Matrix = centred @ centred.T
    return products


def agreement(choices: Matrix) -> Matrix:
    """Return, for each pair of trials, how many pods they put on the same node."""
    return np.array([np.count_nonzero(choices == row, axis=1) for row in choices], dtype=np.float64)


def p_value(views: Sequence[Matrix]) -> float:
    """Return the p-value for the hypothesis that A and B behave the same.

    Each view is a square similarity matrix over all trials: first A's, then equally many of B's.
    """
    true = np.repeat([1.0, -1.0], len(views[0]) // 2)
    labels = np.vstack([true, np.random.default_rng(0).permuted(np.tile(true, (RELABELLINGS, 1)), axis=1)])
    distances = np.array([((labels @ view) * labels).sum(axis=1) for view in views]).T
    unusual = ((distances - distances.mean(axis=0)) / np.maximum(distances.std(axis=0), 1e-9)).max(axis=1)
    return float(np.mean(unusual >= unusual[0]))
