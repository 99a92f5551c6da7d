"""A probability for each candidate span, and the span that is best in expectation."""

# B batch, C candidates, K ranked spans.

from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor

from whenabouts.core.quantiles import quantile_indices
from whenabouts.core.spans import TINY, Timeline, iou, rank
from whenabouts.models.blocks.layers import IMPOSSIBLE, masked_log_softmax

MOST_COMPARED = 1536


@lru_cache(maxsize=256)
def _grid(steps: int, dense: int, device: torch.device) -> Tensor:
    """(start, end, stride) of every span up to `dense` steps; spans twice as long are placed half as finely."""
    levels, stride, shortest = [], 1, 1
    with torch.inference_mode(False):
        while (shortest - 1) * stride < steps:
            start, size = torch.cartesian_prod(torch.arange(0, steps, stride), torch.arange(shortest, dense + 1)).T
            levels.append(torch.stack([start, start + size * stride, torch.full_like(start, stride)], dim=1))
            stride, shortest = 2 * stride, dense // 2 + 1
        grid_C3 = torch.cat(levels)
        return grid_C3[grid_C3[:, 1] - grid_C3[:, 2] < steps].to(device)


@dataclass(frozen=True)
class Candidates:
    """The spans that a model chooses among. Their number is linear in the steps, and padding adds none."""

    start_C: Tensor
    end_BC: Tensor
    stride_C: Tensor
    valid_BC: Tensor
    span_BC2: Tensor
    timeline: Timeline

    @classmethod
    def of(cls, timeline: Timeline, dense: int) -> "Candidates":
        start_C, end_C, stride_C = _grid(timeline.mask_BT.shape[1], dense, timeline.mask_BT.device).unbind(1)
        steps_B1 = timeline.steps_B[:, None]
        end_BC = end_C.minimum(steps_B1)  # The last span of each stride is cut, so that any span can end the video.
        span_BC2 = timeline.to_shares(torch.stack([start_C.expand_as(end_BC), end_BC], dim=-1))
        return cls(start_C, end_BC, stride_C, end_C - stride_C < steps_B1, span_BC2, timeline)

    @property
    def log_weight_C(self) -> Tensor:
        """Each candidate's log weight: a coarse one stands for stride² fine ones."""
        return 2 * self.stride_C.log()

    def near(self, span_BK2: Tensor, sharpness: float) -> Tensor:
        """A distribution over the candidates that falls off with their IoU with a span, averaged over K spans."""
        start_B1C, end_B1C = (edge_BC.contiguous()[:, None] for edge_BC in self.span_BC2.unbind(-1))
        start_BK1, end_BK1 = span_BK2[..., None].unbind(2)
        shared_BKC = torch.minimum(end_B1C, end_BK1).sub_(torch.maximum(start_B1C, start_BK1))
        hull_BKC = (end_B1C - start_B1C + (end_BK1 - start_BK1 + TINY)).sub_(shared_BKC)
        ruled_out_B1C = torch.where(self.valid_BC, 0.0, IMPOSSIBLE)[:, None]
        return torch.addcdiv(ruled_out_B1C, shared_BKC.relu_(), hull_BKC, value=sharpness).softmax(2).mean(1)


@dataclass(frozen=True)
class SpanDistribution:
    candidates: Candidates
    log_p_BC: Tensor

    def given(self, log_likelihood_BC: Tensor) -> "SpanDistribution":
        """The posterior after some evidence."""
        return replace(self, log_p_BC=masked_log_softmax(self.log_p_BC + log_likelihood_BC, self.candidates.valid_BC))

    def cross_entropy(self, target_BC: Tensor) -> Tensor:
        return -(target_BC * self.log_p_BC).sum(1)

    def draws(self, count: int) -> Tensor:
        """(B, K, 2): spans at evenly spaced quantiles, which stand for the distribution with no random noise."""
        return self.candidates.span_BC2.take_along_dim(quantile_indices(self.log_p_BC.exp(), count)[..., None], dim=1)

    def best(self, count: int) -> Tensor:
        """(B, K, 3): spans ranked and scored by their expected IoU, which beats the most probable span."""
        return rank(self.candidates.span_BC2, self.expected_iou(), count)

    def expected_iou(self) -> Tensor:
        expected_BC = torch.full_like(self.log_p_BC, -torch.inf)
        steps_B = self.candidates.timeline.steps_B
        for steps in steps_B.unique():  # Videos of one length share their candidates, and so one table of overlaps.
            rows = (steps_B == steps).nonzero()
            columns = self.candidates.valid_BC[rows[0, 0]].nonzero()[:, 0]
            if len(columns) <= MOST_COMPARED:
                expected_BC[rows, columns] = self._among(rows, columns)
                continue
            for row in rows:  # A long video compares only its likeliest spans, which keeps the cost linear.
                likeliest = self.log_p_BC[row[0]].topk(MOST_COMPARED // 3).indices
                expected_BC[row[None], likeliest] = self._among(row[None], likeliest)
        return expected_BC

    def _among(self, rows: Tensor, columns: Tensor) -> Tensor:
        span_C2 = self.candidates.span_BC2[rows[0, 0], columns]
        return self.log_p_BC[rows, columns].exp() @ iou(span_C2[:, None], span_C2[None])
