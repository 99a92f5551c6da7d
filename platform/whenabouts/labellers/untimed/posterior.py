"""The posterior of where a video's named sentences happen, by mean-field updates between their sets of spans."""

# S sentences, B some of them, T coarse steps, K length scales, M moments, D draws.

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.spans import Timeline, iou
from whenabouts.labellers.untimed.videos import CoarseVideo
from whenabouts.spans.distribution import IMPOSSIBLE
from whenabouts.spans.lengths import LengthScales
from whenabouts.spans.sets import MAX_SCORE, SpanSets

# These were chosen on validation rows.
THRESHOLD = 0.5  # The standard score above which a step counts for its sentence.
SUM_GAIN, MEAN_GAIN, EDGE_GAIN = 3.5, 0.5, 0.3
DAMPING = 0.6  # The share of an update that is taken. Sentences that moved at once would swap places for ever.
UPDATES, TILTS = 5, 3
STEPS_A_SCAN = 2**18  # Of all the sentences that are scanned at once. It bounds the memory.


@dataclass
class Posterior:
    """Each sentence has a distribution over sets of spans, which feels the others only through their occupancy."""

    video: CoarseVideo
    lengths: LengthScales
    score_ST: Tensor
    """How well each step fits each sentence, as a standard score."""
    change_T: Tensor
    """How much the features change before each step, as a standard score."""
    scale_SK: Tensor
    """The log prior of each length scale."""
    overlap_cost: float
    """κ: the log odds that a span loses by sharing a usual moment's steps with another sentence."""
    occupancy_ST: Tensor = field(init=False)
    """The probability that the sentence happens at each step."""
    tilt_S: Tensor = field(init=False)
    """λ: the log factor on each span, which makes the expected count that of the sentence's rows."""

    def __post_init__(self) -> None:
        count_S = self.video.count_S
        self.occupancy_ST = (count_S[:, None] * self.video.usual / self.video.steps).clamp(max=1) + 0 * self.score_ST
        self.tilt_S = (count_S / self.video.steps).log() - SUM_GAIN * (self.score_ST.amax(1) - THRESHOLD) / 2
        for update in range(UPDATES if self.overlap_cost else 1):
            self._update(DAMPING if update else 1.0, 1 if update else TILTS)

    def _update(self, share: float, tilts: int) -> None:
        for some, crowd_T in self._groups():
            for _ in range(tilts):
                occupancy_BT, expected_B = self._sets(some, crowd_T).marginals()
                lack_B = self.video.count_S[some] / expected_B.clamp(min=1e-9)
                self.tilt_S[some] += lack_B.log()
            self.occupancy_ST[some] = self.occupancy_ST[some].lerp((occupancy_BT * lack_B[:, None]).clamp(0, 1), share)

    def _groups(self) -> Iterator[tuple[slice, Tensor]]:
        """Yields some of the sentences at a time, with how many moments of any sentence each step is expected in."""
        crowd_T = self.occupancy_ST.sum(0) + self.video.covered(self.video.edge_K2)
        size = max(1, STEPS_A_SCAN // self.video.steps)
        yield from ((slice(first, first + size), crowd_T) for first in range(0, len(self.score_ST), size))

    def _sets(self, some: slice, crowd_T: Tensor) -> SpanSets:
        video, rise_BT1 = self.video, self.score_ST[some, :, None] - THRESHOLD
        others_BT1 = (crowd_T - self.occupancy_ST[some])[..., None]
        inside_BTK = rise_BT1 * (SUM_GAIN / video.usual + MEAN_GAIN / self.lengths.mean_K)
        inside_BTK = (inside_BTK - self.overlap_cost / video.usual * others_BT1).clamp(-MAX_SCORE, MAX_SCORE)
        is_barred_BT = torch.stack([video.covered(each) > 0 for each in video.barred_S[some]])
        is_barred_BT &= ~is_barred_BT.all(1, keepdim=True)  # Its rows say that it happens all the same.
        start_BT = (EDGE_GAIN * self.change_T).expand_as(is_barred_BT)
        steps_B = torch.full((len(start_BT),), video.steps)
        return SpanSets(
            start_BT,
            F.pad(start_BT[:, 1:], (0, 1)),
            inside_BTK.masked_fill(is_barred_BT[..., None], IMPOSSIBLE),
            self.scale_SK[some] + self.tilt_S[some, None].clamp(-3 * MAX_SCORE, 3 * MAX_SCORE),
            torch.zeros(len(start_BT)),
            self.lengths,
            Timeline(torch.ones_like(is_barred_BT), steps_B, steps_B.float()),
        )

    def labels_and_draws(self, count: int) -> Iterator[Tensor]:
        """Yields (rows, 1 + D, 3) for each sentence: the pseudo-label of each of its rows, and draws round it."""
        for some, crowd_T in self._groups():
            yield from occurrences_and_draws(self._sets(some, crowd_T), self.video.count_S[some].int().tolist(), count)


def occurrences_and_draws(sets: SpanSets, rows_B: list[int], count: int) -> Iterator[Tensor]:
    """Gives each of a sentence's rows one of its likeliest moments, and the draws that lie nearest to that.

    A row gets NaN if the sentence has fewer moments than rows.
    """
    draw_BD2 = sets.draws(2 * count * max(rows_B))
    for rows, answer, draw_D2 in zip(rows_B, sets.answers(0, 0.0)[1], draw_BD2, strict=True):
        label_M3 = torch.from_numpy(answer.moment_M3[:rows]).float()
        found_RD3 = torch.full((rows, 1 + count, 3), torch.nan)
        nearest_D, overlap_D = _nearest(label_M3[:, :2], draw_D2)
        for place, label_3 in enumerate(label_M3):
            is_own_D = (nearest_D == place) & (overlap_D > 0) | (rows == 1)
            own_D2 = draw_D2[is_own_D] if count > 1 and is_own_D.any() else label_3[None, :2]
            chosen_D = ((np.arange(count) + 0.5) * len(own_D2) / count).astype(int)
            found_RD3[place] = torch.cat([label_3[None], F.pad(own_D2[chosen_D], (0, 1))])
        yield found_RD3


def _nearest(moment_M2: Tensor, draw_D2: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the moment that each draw overlaps most, and that IoU."""
    if not len(moment_M2):
        return torch.zeros(len(draw_D2)), torch.zeros(len(draw_D2))
    start_M, order_M = moment_M2[:, 0].sort()
    before_D1 = torch.searchsorted(start_M, draw_D2.mean(1))[:, None]  # Moments lie apart, so only these can be it.
    near_DM = order_M[(before_D1 + torch.arange(-2, 2)).clamp(0, len(order_M) - 1)]
    overlap_D, place_D = iou(moment_M2[near_DM], draw_D2[:, None]).max(1)
    return near_DM[torch.arange(len(draw_D2)), place_D], overlap_D
