"""S4TLG's regression model (its Eq. 2 to 7), after ABLR (Yuan et al., 2019): co-attention, then the two ends."""

# B batch, T steps, M words, D width.

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from whenabouts.core.spans import Timeline, iou
from whenabouts.data.batches import Inputs
from whenabouts.models.base import Facts
from whenabouts.models.blocks.layers import AdditiveAttention, calibration, masked_mean
from whenabouts.models.blocks.recurrent import RecurrentModel, RecurrentSettings

HIDDEN = 64
BINS = 32  # The attention is read as this many equal parts of the video, whatever its length.
SHORTEST = 1e-4


class RegressionSettings(RecurrentSettings):
    head: Literal["weights", "features"] = "weights"
    """What the ends are read from: the attention's weights, as ABLR's default, or what it gathers, as in S4TLG."""
    calibration_weight: NonNegativeFloat = 1.0
    """α in Eq. 5. The paper's 0.01 suits its knee."""
    knee: PositiveFloat = 0.02
    """The error, as a share of the video, up to which Eq. 6 is quadratic. At the paper's 1 it always is."""
    overlap_weight: NonNegativeFloat = 0.0
    """Not in the paper: the weight of a loss of one minus IoU. It widens the spans that the model is unsure of."""


@dataclass(frozen=True)
class Output:
    span_B2: Tensor
    log_attention_BT: Tensor


class Regression(RecurrentModel[Output]):
    Settings = RegressionSettings
    train_defaults: ClassVar[dict[str, Any]] = RecurrentModel.train_defaults | {"steps": 2000}

    def __init__(self, settings: RegressionSettings, facts: Facts) -> None:
        super().__init__(settings, facts)
        width = settings.width
        self.over_video, self.over_words = AdditiveAttention(width), AdditiveAttention(width)
        if settings.head == "weights":
            self.head = nn.Sequential(nn.Linear(BINS, HIDDEN), nn.Linear(HIDDEN, 2))
        else:
            self.head = nn.Sequential(
                nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, HIDDEN), nn.Linear(HIDDEN, 2)
            )
        self.lean_2 = nn.Parameter(torch.tensor([-1.0, 1.0]))  # The ends begin apart, and in order.

    def ground(self, video_BTD: Tensor, text_BMD: Tensor, inputs: Inputs) -> Output:
        sentence_B1D = masked_mean(text_BMD, inputs.word_mask_BM)[:, None]
        seen_B1D = self.over_video(sentence_B1D, video_BTD, inputs.mask_BT).exp() @ video_BTD
        query_B1D = self.over_words(seen_B1D, text_BMD, inputs.word_mask_BM).exp() @ text_BMD
        log_attention_BT = self.over_video(query_B1D, video_BTD, inputs.mask_BT)[:, 0]
        if self.settings.head == "weights":
            read_B = _in_bins(log_attention_BT.exp(), inputs.timeline)
        else:
            read_B = torch.cat([masked_mean(video_BTD, log_attention_BT.exp()), query_B1D[:, 0]], dim=1)
        return Output((self.head(read_B).float() + self.lean_2).sigmoid(), log_attention_BT)

    def losses(self, output: Output, span_B2: Tensor, inputs: Inputs) -> dict[str, Tensor]:
        calibration_B = calibration(output.log_attention_BT, inputs.timeline.inside(span_B2))
        return {
            "regression": F.smooth_l1_loss(output.span_B2, span_B2, reduction="none", beta=self.settings.knee).sum(1),
            "calibration": self.settings.calibration_weight * calibration_B,
            "overlap": self.settings.overlap_weight * (1 - iou(output.span_B2, span_B2)),
        }

    def decode(self, output: Output, inputs: Inputs, count: int) -> Tensor:
        """One span, scored by the attention that falls inside it."""
        start_B = output.span_B2.amin(1).clamp(max=1 - SHORTEST)
        span_B2 = torch.stack([start_B, output.span_B2.amax(1).maximum(start_B + SHORTEST)], dim=1)
        score_B1 = (output.log_attention_BT.exp() * inputs.timeline.inside(span_B2)).sum(1, keepdim=True)
        return torch.cat([span_B2, score_B1.clamp(max=1)], dim=1)[:, None]


def _in_bins(attention_BT: Tensor, timeline: Timeline) -> Tensor:
    """The attention's density in each part of the video, less that of an even spread."""
    edge_BE = timeline.to_steps(
        torch.linspace(0, 1, BINS + 1, device=attention_BT.device).expand(len(attention_BT), -1)
    )
    before_BE = ((edge_BE[..., None] - timeline.indices()).clamp(0, 1) * attention_BT[:, None]).sum(2)
    return BINS * before_BE.diff() - 1
