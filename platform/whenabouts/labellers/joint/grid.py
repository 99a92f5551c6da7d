"""The starts and ends that each click's moment may have, and what the video shows at them."""

# N labelled rows, in the order of their videos and clicks. G places on a side, T steps, W windows, L block lengths.
# Positions are the edges between time steps.

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.data.pack import Pack
from whenabouts.models.blocks.cues import CHANGE_WINDOWS, likeness_across_edges, smoothed
from whenabouts.models.blocks.discriminant import Discriminant
from whenabouts.models.blocks.layers import standardised

PLACES = 40  # On each side of a click. Time and memory grow with its square.
ROWS_A_PASS = 64
RIVALRY = 0.5  # The links already set neighbours against each other, so other sentences count for half.
BLOCK_STEPS = tuple(2**power for power in range(14))


@dataclass(frozen=True)
class EdgeGrid:
    """Places lie a step apart near the click, and further apart away from it."""

    video_N: Tensor
    steps_N: Tensor
    clip_N2: Tensor
    start_NG: Tensor
    end_NG: Tensor
    start_width_NG: Tensor
    end_width_NG: Tensor
    """How many edges each place stands for. It is 0 past the video's end."""

    @classmethod
    def around(cls, clip_N2: Tensor, video_N: Tensor, steps_N: Tensor, reach: float) -> Self:
        offset_G = offsets(reach)
        first_N1 = clip_N2[:, :1].floor().long().minimum(steps_N[:, None] - 1)
        last_N1 = (clip_N2[:, 1:].ceil().long() - 1).clamp(first_N1, steps_N[:, None] - 1)
        start_NG, end_NG = (first_N1 - offset_G).clamp(min=0), (last_N1 + 1 + offset_G).minimum(steps_N[:, None])
        width_G = torch.gradient(offset_G.float())[0]
        widths = (width_G * F.pad(each.diff() != 0, (1, 0), value=True) for each in (start_NG, end_NG))
        return cls(video_N, steps_N, clip_N2, start_NG, end_NG, *widths)

    def __len__(self) -> int:
        return len(self.video_N)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def clicks_passed(self) -> Tensor:
        """Returns (2, N, G): the other rows' clicks between each row's own and each of its starts and ends."""
        origin_N1 = (self.video_N * (self.steps_N.max() + 2)).double()[:, None]
        click_N, place_N1 = origin_N1[:, 0] + self.clip_N2.mean(1), torch.arange(len(self))[:, None]
        before_NG, through_NG = (torch.searchsorted(click_N, origin_N1 + each) for each in (self.start_NG, self.end_NG))
        return torch.stack([place_N1 - before_NG, through_NG - 1 - place_N1]).clamp(min=0)

    def pinned(self, is_exact_N: Tensor, span_N2: Tensor) -> Self:
        """Returns a grid in which the exact spans are the only places of their rows."""
        edge_N2, exact_N1 = span_N2.nan_to_num().round().long(), is_exact_N[:, None]
        starts, ends = edge_N2[:, :1], edge_N2[:, 1:].maximum(edge_N2[:, :1] + 1)
        return replace(self, start_NG=starts.where(exact_N1, self.start_NG), end_NG=ends.where(exact_N1, self.end_NG))


@dataclass(frozen=True)
class FrameEvidence:
    """Standard scores over each video, so that one weight serves any features."""

    sum_2NG: Tensor
    """The running sum of the sentence's frame scores, at each start and each end."""
    change_2NGW: Tensor
    """How much the features change there."""

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.sum_2NG[:, rows], self.change_2NGW[:, rows])


def offsets(reach: float) -> Tensor:
    """Returns whole numbers from 0 to about `reach`, whose gaps start at 1 and grow geometrically."""
    if reach < PLACES:
        return torch.arange(max(4, int(reach) + 1))
    growth_R = torch.logspace(-4, 0, 400, dtype=torch.float64)
    offset_RG = (growth_R[:, None] * torch.arange(PLACES)).expm1() / growth_R[:, None]
    return offset_RG[torch.searchsorted(offset_RG[:, -1].contiguous(), reach)].round().long()


def frame_evidence(
    grid: EdgeGrid, videos: Pack, discriminant: Discriminant, sentence_NW: Tensor, fold_N: Tensor
) -> tuple[FrameEvidence, Tensor]:
    """Reads the frames round each click. Also returns (L,) variances of sums of scores, which are 1 for white noise."""
    edge_2NG = torch.stack([grid.start_NG, grid.end_NG])
    sum_2NG, change_2NGW = torch.zeros(edge_2NG.shape), torch.zeros(*edge_2NG.shape, len(CHANGE_WINDOWS))
    square_L, count_L = np.zeros((2, len(BLOCK_STEPS)))
    for rows in _passes(grid, fold_N):
        first, end, fold_1 = int(grid.start_NG[rows].min()), int(grid.end_NG[rows].max()), fold_N[rows][:1]
        video_1TD = videos[int(grid.video_N[rows][0])][None, first:end].float()
        frame_1TE = discriminant.frames(video_1TD, fold_1)
        score_BT = discriminant.queries(sentence_NW[rows], fold_1) @ frame_1TE[0].T
        score_BT = score_BT - RIVALRY * discriminant.background(smoothed(frame_1TE), fold_1)
        sum_BT = F.pad(standardised(score_BT).cumsum(1), (1, 0))
        change_WT = F.pad(standardised(-torch.cat(likeness_across_edges(video_1TD, CHANGE_WINDOWS))[:, 1:]), (1, 1))
        edge_2BG = edge_2NG[:, rows] - first
        sum_2NG[:, rows], change_2NGW[:, rows] = sum_BT.expand(2, -1, -1).gather(2, edge_2BG), change_WT.T[edge_2BG]
        for place, steps in enumerate(each for each in BLOCK_STEPS if 2 * each <= end - first):
            block_BT = np.diff(sum_BT.numpy()[:, ::steps])
            square_L[place] += np.square(block_BT).sum()
            count_L[place] += block_BT.size * steps
    return FrameEvidence(sum_2NG, change_2NGW), torch.from_numpy(square_L / count_L.clip(min=1)).float()


def _passes(grid: EdgeGrid, fold_N: Tensor) -> Iterator[slice]:
    """Yields neighbouring rows of one video and fold, which share the frames that they read."""
    is_new_N = (grid.video_N.diff() != 0) | (fold_N.diff() != 0)
    for first, end in pairwise([0, *(is_new_N.nonzero()[:, 0] + 1).tolist(), len(grid)]):
        yield from (slice(row, min(row + ROWS_A_PASS, end)) for row in range(first, end, ROWS_A_PASS))
