"""95% intervals of a mean over queries. Videos are resampled, since a video's queries succeed or fail together."""

# Q queries, V videos, R resamples.

import numpy as np

from whenabouts.core.arrays import Indices
from whenabouts.scoring.metrics import Floats, Scores

RESAMPLES, FEWEST_VIDEOS = 1000, 10


def with_interval(name: str, value_Q: Floats, video_Q: Indices) -> Scores:
    """The mean and its interval, in percent. The same rows always give the same interval."""
    group_Q = video_Q if video_Q.any() else np.arange(len(video_Q))  # Of one video, only the queries can be resampled.
    sum_V, count_V = np.bincount(group_Q, value_Q), np.bincount(group_Q)
    drawn_RV = np.random.default_rng(0).integers(len(sum_V), size=(RESAMPLES, len(sum_V)))
    low, high = np.percentile(sum_V[drawn_RV].sum(1) / count_V[drawn_RV].sum(1), [2.5, 97.5])
    return {name: 100 * float(value_Q.mean()), f"{name}_low": 100 * float(low), f"{name}_high": 100 * float(high)}
