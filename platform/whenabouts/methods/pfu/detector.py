"""Two event detectors for Eq. 1. Each gives a span round the click, and starts out as the fixed window."""

# B batch, T steps, P segments, D width, C channels. Times are shares of the video.

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from whenabouts.core.spans import TINY, Timeline, around
from whenabouts.methods.pfu.settings import PFUSettings
from whenabouts.methods.pfu.views import SEGMENTS
from whenabouts.models.blocks.layers import standardised

LIKENESS_SEGMENTS = 8
FEATURE_CHANNELS, CHANNELS, CUES = 8, 16, 5
# The detector would sooner learn each training row by heart from its features than learn a rule from the likenesses.
FEATURE_GAIN, LIKENESS_GAIN = 0.1, 3.0


class FeatureDetector(nn.Module):
    """Φ(V): convolutions over the fused segments round the click say, for each side, how far the event goes on."""

    def __init__(self, settings: PFUSettings) -> None:
        super().__init__()
        self.settings, self.features = settings, nn.Linear(settings.width, FEATURE_CHANNELS)
        last = nn.Conv1d(CHANNELS, 1, 1)
        nn.init.normal_(last.weight, std=1e-3)
        nn.init.zeros_(last.get_parameter("bias"))
        self.layers = nn.Sequential(
            nn.Conv1d(FEATURE_CHANNELS + CUES, CHANNELS, 3, padding=1),
            nn.GELU(),
            nn.Conv1d(CHANNELS, CHANNELS, 3, padding=1),
            nn.GELU(),
            last,
        )

    def forward(self, fused_BPD: Tensor, likeness_BP3: Tensor, within_BP: Tensor) -> Tensor:
        """(B, 2): the start and the end, in windows from the click."""
        settings = self.settings
        place_P = settings.reach * ((torch.arange(SEGMENTS, device=within_BP.device) + 0.5) / SEGMENTS * 2 - 1)
        content_BPC = torch.cat(
            [FEATURE_GAIN * self.features(standardised(fused_BPD)), LIKENESS_GAIN * likeness_BP3], 2
        )
        where_BP2 = torch.stack([within_BP, place_P.abs().expand_as(within_BP)], dim=2)
        seen_BPC = torch.cat([content_BPC * within_BP[..., None], where_BP2], dim=2)
        # Both sides are read outwards from the click, by the same layers.
        onward_2BP = self.layers(torch.cat([seen_BPC.flip(1), seen_BPC]).mT).float().view(2, -1, SEGMENTS)
        nearness_P = torch.exp(-0.5 * place_P.square()) * (place_P > 0)
        before_B, after_B = onward_2BP @ (nearness_P / nearness_P.sum())
        width_B = settings.width_range ** ((before_B + after_B) / 2).tanh()
        return around(settings.max_offset * width_B * (after_B - before_B).tanh(), width_B)


class LikenessDetector(nn.Module):
    """An MLP on eight segments: how much each resembles the click and the query, and lies inside the video."""

    def __init__(self, settings: PFUSettings, window_seconds: float) -> None:
        super().__init__()
        self.settings, self.window_seconds = settings, window_seconds
        last = nn.Linear(settings.width, 2)
        nn.init.normal_(last.weight, std=1e-3)
        nn.init.zeros_(last.bias)
        self.head = nn.Sequential(nn.Linear(3 * LIKENESS_SEGMENTS, settings.width), nn.GELU(), last)

    def forward(self, video_BTD: Tensor, query_BD: Tensor, clip_B2: Tensor, timeline: Timeline) -> Tensor:
        click_B, window_B = clip_B2.mean(1), self.window_seconds / timeline.duration_B
        place_P = (torch.arange(LIKENESS_SEGMENTS, device=click_B.device) + 0.5) / LIKENESS_SEGMENTS - 0.5
        reach_B1 = self.settings.width_range * window_B[:, None]
        centre_BP = click_B[:, None] + reach_B1 * place_P
        spread_B11 = (reach_B1 / LIKENESS_SEGMENTS).maximum(1 / timeline.steps_B[:, None])[..., None] / 2
        weight_BPT = torch.exp(-0.5 * ((timeline.centres()[:, None] - centre_BP[..., None]) / spread_B11).square())
        weight_BPT = weight_BPT * timeline.mask_BT[:, None]
        within_BP = weight_BPT.sum(2) / (math.sqrt(2 * math.pi) * timeline.to_steps(spread_B11)[..., 0])
        segment_BPD = F.normalize((weight_BPT @ video_BTD).float(), dim=2, eps=1e-3)
        at_click_B1D = F.normalize(_at_click(segment_BPD), dim=2)
        like_click_BP = (segment_BPD * at_click_B1D).sum(2)
        like_query_BP = (segment_BPD * F.normalize(query_BD.float())[:, None]).sum(2)
        seen_B = torch.cat([within_BP, like_click_BP * within_BP, like_query_BP * within_BP], dim=1)
        offset_B, growth_B = self.head(seen_B).float().tanh().unbind(1)
        return around(
            click_B + self.settings.max_offset * window_B * offset_B, window_B * self.settings.width_range**growth_B
        )


@torch.no_grad()
def likenesses(raw_BPD: Tensor, projected_BPD: Tensor, query_BD: Tensor) -> Tensor:
    """(B, P, 3): of each segment to the click, before and after the projection, and to the query."""
    pairs = [
        (raw_BPD, _at_click(raw_BPD)),
        (projected_BPD, _at_click(projected_BPD)),
        (projected_BPD, query_BD[:, None]),
    ]
    return torch.cat([(x @ F.normalize(y, dim=2).mT) / (x.norm(dim=2, keepdim=True) + TINY) for x, y in pairs], dim=2)


def _at_click(segment_BPD: Tensor) -> Tensor:
    middle = segment_BPD.shape[1] // 2
    return segment_BPD[:, middle - 1 : middle + 1].sum(1, keepdim=True)
