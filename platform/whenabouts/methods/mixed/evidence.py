"""What a click says about a span, and what the known spans say about its length."""

# N rows, B batch, C candidates, L length bins, P places in a span. Spans are shares of the video.

import torch
from torch import Tensor, nn

from whenabouts.core.spans import TINY, length
from whenabouts.data.corpus import Split
from whenabouts.models.blocks.candidates import Candidates, SpanDistribution
from whenabouts.scoring.controls import UNINFORMED_SHARE, known_spans

BINS, BINS_AN_OCTAVE = 33, 2
GUESS_WEIGHT, GUESS_OCTAVES = 4.0, 1.25  # The guess counts as this many spans, with this standard deviation.
PLACES, EVEN_CLICKS = 6, 60  # Clicks are taken to be even until about that many say otherwise.
ROUNDING = 1e-6


def holds(span_2: Tensor, clip_2: Tensor) -> Tensor:
    return (span_2[..., 0] <= clip_2[..., 0] + ROUNDING) & (clip_2[..., 1] - ROUNDING <= span_2[..., 1])


class ClickModel(nn.Module):
    """Where in a moment people click, and how often they miss it, going by the rows that have both kinds of label."""

    def __init__(self, train: Split, val: Split, least_miss_rate: float) -> None:
        super().__init__()
        span_N2, clip_N2 = torch.cat([train.span_N2, val.span_N2]), torch.cat([train.clip_N2, val.clip_N2])
        both_N = (length(span_N2) > 0) & clip_N2[:, 0].isfinite()
        span_N2, clip_N2 = span_N2[both_N], clip_N2[both_N]
        hit_N, room_N = holds(span_N2, clip_N2), length(span_N2) - length(clip_N2)
        place_N = ((clip_N2[:, 0] - span_N2[:, 0]) / room_N)[hit_N & (room_N > ROUNDING)]
        count_P = place_bins(place_N).bincount(minlength=PLACES) + EVEN_CLICKS / PLACES
        self.density_P = nn.Buffer(PLACES * count_P / count_P.sum())
        self.miss_rate = max(least_miss_rate, float((~hit_N).sum() / (len(hit_N) + EVEN_CLICKS)))

    def log_likelihood(self, candidates: Candidates, clip_B2: Tensor) -> Tensor:
        """A click or clip falls where it fits inside the span, or else, rarely, anywhere. No label says nothing."""
        span_BC2, clip_B12 = candidates.span_BC2, clip_B2[:, None].nan_to_num()
        room_BC = (length(span_BC2) - length(clip_B12)).maximum(1 / candidates.timeline.steps_B[:, None])
        inside_BC = self.density_P[place_bins((clip_B12[..., 0] - span_BC2[..., 0]) / room_BC)] / room_BC
        density_BC = (1 - self.miss_rate) * holds(span_BC2, clip_B12) * inside_BC + self.miss_rate
        return density_BC.log() * clip_B2[:, :1].isfinite()


class LengthPrior(nn.Module):
    """A histogram of a span's length against the usual length for a video of its duration.

    log₂ of the usual share is `level` + `slope` · log₂ duration. At a slope of -1 lengths are seconds, at 0 shares.
    """

    def __init__(self, train: Split, val: Split) -> None:
        super().__init__()
        span_N2, duration_N = known_spans(train, val)
        x_N, y_N = duration_N.log2(), length(span_N2).log2()
        slope, level = 0.0, _guessed_share(train).log2()
        if len(span_N2):  # Least squares, which few spans or equal durations leave halfway between the two.
            spread_N = x_N - x_N.mean()
            slope = float(((spread_N @ y_N - 0.5) / (spread_N @ spread_N + 1)).clamp(-1, 0))
            level = (y_N - slope * x_N).median()
        octaves_L = (torch.arange(BINS) - BINS // 2) / BINS_AN_OCTAVE
        count_L = GUESS_WEIGHT * (-0.5 * (octaves_L / GUESS_OCTAVES).square()).softmax(0)
        count_L += _bins(y_N - slope * x_N - level).bincount(minlength=BINS)
        self.level, self.slope, self.log_p_L = float(level), slope, nn.Buffer((count_L / count_L.sum()).log())

    def log_correction(self, belief: SpanDistribution) -> Tensor:
        """log π(ℓ) − log p(ℓ) for each candidate: it gives the belief the prior's lengths, in the same places."""
        candidates = belief.candidates
        usual_B1 = self.level + self.slope * candidates.timeline.duration_B[:, None].log2()
        bin_BC = _bins(length(candidates.span_BC2).clamp(min=TINY).log2() - usual_B1)
        believed_BL = belief.log_p_BC.new_zeros(len(bin_BC), BINS).scatter_add_(1, bin_BC, belief.log_p_BC.exp())
        return (self.log_p_L - (believed_BL + 1e-12).log()).gather(1, bin_BC)


def place_bins(place: Tensor) -> Tensor:
    return (PLACES * place).clamp(0, PLACES - 1).long()


def _bins(octaves: Tensor) -> Tensor:
    return (BINS_AN_OCTAVE * octaves + BINS // 2).round().clamp(0, BINS - 1).long()


def _guessed_share(train: Split) -> Tensor:
    """With no span to go by, moments are shorter where a video has more of them."""
    rows_a_video = torch.tensor(len(train) / len(set(train.video_N.tolist())))
    return (UNINFORMED_SHARE / rows_a_video).sqrt().clamp(max=UNINFORMED_SHARE)
