"""Videos cut into short, overlapping windows, which are laid end to end."""

# W windows, V videos, S sentences, Q queries, M spans, C scores. Spans are shares of the video.

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F


def pooled(steps_TD: Tensor, window_steps: int) -> Tensor:
    """(W, D): the mean of each window."""
    size = min(window_steps, len(steps_TD))
    return F.avg_pool1d(steps_TD.T.float(), size, min(size, max(2, size // 2)), ceil_mode=True).T


@dataclass(frozen=True)
class Windows:
    count_V: Tensor
    first_V: Tensor

    @classmethod
    def of(cls, counts: list[int]) -> Self:
        count_V = torch.tensor(counts)
        return cls(count_V, count_V.cumsum(0) - count_V)

    def best(self, score_WSC: Tensor) -> Tensor:
        """(V, S, C): the highest in each video."""
        return torch.segment_reduce(score_WSC, "max", lengths=self.count_V)

    def inside(self, score_WSC: Tensor, video_Q: Tensor, sentence_Q: Tensor, span_QM2: Tensor) -> Tensor:
        """(Q, M, C): the mean over each span's windows. Videos and sentences are given by their places here."""
        count_Q1, first_Q1 = self.count_V[video_Q, None], self.first_V[video_Q, None]
        start_QM, end_QM = (span_QM2.nan_to_num() * count_Q1[..., None]).round().long().unbind(2)
        start_QM = first_Q1 + start_QM.minimum(count_Q1 - 1)
        end_QM = (first_Q1 + end_QM).maximum(start_QM + 1)
        sum_WSC = F.pad(score_WSC.cumsum(0, dtype=torch.float64), (0, 0, 0, 0, 1, 0))
        inside_QMC = sum_WSC[end_QM, sentence_Q[:, None]] - sum_WSC[start_QM, sentence_Q[:, None]]
        return (inside_QMC / (end_QM - start_QM)[..., None]).float()
