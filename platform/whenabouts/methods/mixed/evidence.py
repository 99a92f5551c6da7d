"""What a click says about a span, and what the known spans say about its length."""

# N rows, B batch, C candidates, L length bins. Spans are shares of the video.

import torch
from torch import Tensor, nn

from whenabouts.data.corpus import Split
from whenabouts.methods.priors import UNINFORMED_SHARE, known_spans
from whenabouts.models.candidates import Candidates, SpanDistribution
from whenabouts.spans import TINY, length

BINS, BINS_AN_OCTAVE = 33, 2
GUESS_WEIGHT, GUESS_OCTAVES = 4.0, 1.25  # The guess counts as this many spans, with this standard deviation.
ROUNDING = 1e-6


def holds(candidates: Candidates, clip_B2: Tensor) -> Tensor:
    start_BC, end_BC = candidates.span_BC2.unbind(-1)
    return (start_BC <= clip_B2[:, :1] + ROUNDING) & (clip_B2[:, 1:] - ROUNDING <= end_BC)


def click_log_likelihood(candidates: Candidates, clip_B2: Tensor, miss_rate: float) -> Tensor:
    """A click or clip falls evenly where it fits inside the span, or else, rarely, anywhere. No label says nothing."""
    one_step_B1 = 1 / candidates.timeline.steps_B[:, None]
    room_BC = (length(candidates.span_BC2) - length(clip_B2)[:, None]).maximum(one_step_B1)
    density_BC = (1 - miss_rate) * holds(candidates, clip_B2) / room_BC + miss_rate
    return density_BC.log().nan_to_num(0.0)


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


def _bins(octaves: Tensor) -> Tensor:
    return (BINS_AN_OCTAVE * octaves + BINS // 2).round().clamp(0, BINS - 1).long()


def _guessed_share(train: Split) -> Tensor:
    """With no span to go by, moments are shorter where a video has more of them."""
    rows_a_video = torch.tensor(len(train) / len(set(train.video_N.tolist())))
    return (UNINFORMED_SHARE / rows_a_video).sqrt().clamp(max=UNINFORMED_SHARE)
