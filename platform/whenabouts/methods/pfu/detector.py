"""The event detector of Eq. 1."""

# B batch, T steps, P segments, D width. Times are shares of the video.

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from whenabouts.core.spans import Timeline, around
from whenabouts.methods.pfu.settings import PFUSettings

SEGMENTS = 8  # Stretches of video round the click that the detector compares.


class Detector(nn.Module):
    """Φ: the event's offset δ from the click and its width ℓ, both bounded.

    It reads a row of segments on either side of the click: how much each resembles the click and the query, and how
    much of it lies inside the video. It starts out as the fixed window.
    """

    def __init__(self, settings: PFUSettings, window_seconds: float) -> None:
        super().__init__()
        self.settings, self.window_seconds = settings, window_seconds
        last = nn.Linear(settings.width, 2)
        nn.init.normal_(last.weight, std=1e-3)
        nn.init.zeros_(last.bias)
        self.head = nn.Sequential(nn.Linear(3 * SEGMENTS, settings.width), nn.GELU(), last)

    def forward(self, video_BTD: Tensor, query_BD: Tensor, clip_B2: Tensor, timeline: Timeline) -> Tensor:
        click_B, window_B = clip_B2.mean(1), self.window_seconds / timeline.duration_B
        place_P = (torch.arange(SEGMENTS, device=click_B.device) + 0.5) / SEGMENTS - 0.5
        reach_B1 = self.settings.width_range * window_B[:, None]
        centre_BP = click_B[:, None] + reach_B1 * place_P
        spread_B11 = (reach_B1 / SEGMENTS).maximum(1 / timeline.steps_B[:, None])[..., None] / 2
        weight_BPT = torch.exp(-0.5 * ((timeline.centres()[:, None] - centre_BP[..., None]) / spread_B11).square())
        weight_BPT = weight_BPT * timeline.mask_BT[:, None]
        within_BP = weight_BPT.sum(2) / (math.sqrt(2 * math.pi) * timeline.to_steps(spread_B11)[..., 0])
        segment_BPD = F.normalize((weight_BPT @ video_BTD).float(), dim=2, eps=1e-3)
        at_click_B1D = F.normalize(segment_BPD[:, SEGMENTS // 2 - 1 : SEGMENTS // 2 + 1].sum(1, keepdim=True), dim=2)
        like_click_BP = (segment_BPD * at_click_B1D).sum(2)
        like_query_BP = (segment_BPD * F.normalize(query_BD.float())[:, None]).sum(2)
        seen_B = torch.cat([within_BP, like_click_BP * within_BP, like_query_BP * within_BP], dim=1)
        offset_B, growth_B = self.head(seen_B).float().tanh().unbind(1)
        return around(
            click_B + self.settings.max_offset * window_B * offset_B, window_B * self.settings.width_range**growth_B
        )
