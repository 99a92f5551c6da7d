"""Estimates how far the moments of a video keep out of each other's way."""

# N training rows, R those and the validation rows, M known spans of one video, E their ends.
# Spans are shares of the video.

import numpy as np
import torch
from torch import Tensor

from whenabouts.core.spans import length
from whenabouts.data.absences import pair_keys
from whenabouts.data.corpus import Split
from whenabouts.data.crops import rows_by_video

PRIOR_OVERLAP = 1.0  # In lengths of a moment. Where no two spans share a video, moments are taken to keep apart.


def exclusion(train: Split, val: Split, span_N2: Tensor) -> float:
    """Returns 1 less the overlap between the known spans, as a share of what spans at random places would have."""
    seen, expected, video_R = 0.0, PRIOR_OVERLAP, np.append(train.video_N, val.video_N)
    span_R2 = torch.cat([span_N2, val.span_N2]).double().numpy()
    for rows in rows_by_video(np.flatnonzero(np.isfinite(span_R2[:, 0])), video_R):
        span_M2 = span_R2[rows]
        length_M, edge_E = np.diff(span_M2)[:, 0], span_M2.ravel()
        order_E = np.argsort(edge_E, kind="stable")
        open_E = np.tile([1, -1], len(rows))[order_E].cumsum()[:-1]
        seen += (open_E * (open_E - 1)) @ np.diff(edge_E[order_E]) / length_M.mean()
        expected += (length_M.sum() ** 2 - length_M @ length_M) / length_M.mean()
    return max(0.0, 1 - seen / expected)


def crowding(train: Split, val: Split, span_N2: Tensor) -> float:
    """Returns the mean share of its video that other sentences rule out for a row whose span is NaN."""
    seconds_N, duration_N = (length(span_N2) * train.duration_N).numpy(), train.duration_N.numpy()
    _, pair_N, rows_P = np.unique(pair_keys(train.video_N, train.sentence_N), return_inverse=True, return_counts=True)
    others_N = np.bincount(train.video_N)[train.video_N] - rows_P[pair_N]
    taken_N = (others_N * np.nanmean(seconds_N) / duration_N).clip(max=1)
    return exclusion(train, val, span_N2) * float(taken_N[np.isnan(seconds_N)].mean())
