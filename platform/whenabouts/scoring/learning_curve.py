"""Extends a score from the amounts of labels that were tried to others, with an interval.

The score is a + b (n^λ − 1) / λ plus noise, at n labels. λ = 0 is a straight line in log n, and below that the curve
levels off. A few amounts cannot tell λ, so each value counts by how well it fits.
"""

# R runs, L exponents, S draws, A amounts asked for.

import numpy as np

from whenabouts.core.arrays import Vectors

EXPONENTS = np.linspace(-1.0, 0.5, 30)  # They step over 0, where the formula is only a limit.
DRAWS = 20_000
FEWEST_AMOUNTS = 3


def extrapolate(amount_R: Vectors, score_R: Vectors, wanted_A: Vectors, averaged: int) -> Vectors:
    """(A, 3): the median and the 95% interval of the mean score of `averaged` new runs, at each wanted amount."""
    x_LR, x_LA = (_box_cox(each / amount_R.max()) for each in (amount_R, wanted_A))
    x_LR, x_LA = (x - x_LR.mean(1, keepdims=True) for x in (x_LR, x_LA))
    y_R, runs = score_R - score_R.mean(), len(score_R)

    spread_L = np.square(x_LR).sum(1)
    slope_L = x_LR @ y_R / spread_L
    squared_error_L = np.square(y_R - slope_L[:, None] * x_LR).sum(1) + 1e-12
    likelihood_L = (squared_error_L / squared_error_L.min()) ** (-(runs - 2) / 2)

    rng = np.random.default_rng(0)
    exponent_S = rng.choice(len(EXPONENTS), DRAWS, p=likelihood_L / likelihood_L.sum())
    variance_LA = (squared_error_L / (runs - 2))[:, None] * (1 / averaged + 1 / runs + x_LA**2 / spread_L[:, None])
    error_SA = np.sqrt(variance_LA[exponent_S]) * rng.standard_t(runs - 2, (DRAWS, 1))
    score_SA = score_R.mean() + (slope_L[:, None] * x_LA)[exponent_S] + error_SA
    return np.quantile(score_SA, [0.5, 0.025, 0.975], axis=0).T


def _box_cox(amount_R: Vectors) -> Vectors:
    return (amount_R ** EXPONENTS[:, None] - 1) / EXPONENTS[:, None]
