"""The default model: it encodes a video once, and gives every set of its spans a probability for each sentence."""

# B rows, V videos or crops, T steps, D width, N context width, C cues or scores, K length scales, J directions.

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from whenabouts.core.collectives import Shard
from whenabouts.core.strict_settings import Rate
from whenabouts.data.batches import Inputs
from whenabouts.data.corpus import Corpus, Split
from whenabouts.data.pairs import MAX_ODDS
from whenabouts.models.base import Facts, Model, ModelSettings
from whenabouts.models.blocks.cues import CHANGE_CUES, CHANGE_WINDOWS, change_cues
from whenabouts.models.blocks.evidence import EDGE_CUES, PRIOR_CUES, STEP_CUES, Evidence, Frames
from whenabouts.models.blocks.layers import ChannelDropout, standardised
from whenabouts.spans.lengths import SCALES, LengthScales
from whenabouts.spans.sets import MAX_SCORE, SpanSets

NAME = "semi_markov"
# The constants were chosen on validation rows. A gain lets a score move that many times faster under Adam.
RECENT_LENGTHS = 12  # For how many usual moments a span stays recent.
SUM_GAIN, PRIOR_GAIN, REPEAT_GAIN = 5.0, 3.0, 5.0
NOVELTY_PENALTY = 140.0  # Times the cube of the novelty: 1 for a paraphrase, and 30 for an unrelated sentence.


class SemiMarkovSettings(ModelSettings):
    min_steps: PositiveInt = 16
    width: int = Field(64, ge=2)
    """The channels in which a time step is matched with the sentence."""
    context_width: int = Field(32, ge=2)
    """The channels in which the matches are followed through time."""
    dilations: list[PositiveInt] = Field([1, 3, 9])
    """One residual convolution over time for each. The later ones stretch where moments last over 8 steps."""
    dropout: Rate = 0.3
    """Dropout on the sentence's channels."""
    input_dropout: Rate = 0.3
    """Dropout on the video's features."""
    match_dropout: Rate = 0.3
    """The share of training rows that must do without the learned match, and go by the linear discriminants."""
    jitter: NonNegativeFloat = 0.08
    """The mean error that training allows each end of a span, as a share of its length."""
    crop_steps: int = Field(2048, ge=16)
    """A longer video is trained on in crops of about this many time steps, or of 16 usual moments if that is more."""
    absent_sentences: PositiveInt = 5
    """How many sentences that a training video lacks are asked of it in each epoch."""


@dataclass(frozen=True)
class EncodedSentences:
    learned_B1D: Tensor
    direction_BJD: Tensor
    novelty_B: Tensor

    def __getitem__(self, rows: Tensor) -> "EncodedSentences":
        return EncodedSentences(*(each[rows] for each in vars(self).values()))


class SemiMarkov(Model[SpanSets]):
    """Two towers, whose products a small head turns into the scores of a `SpanSets`."""

    Settings = SemiMarkovSettings
    train_defaults: ClassVar[dict[str, Any]] = Model.train_defaults | {"steps": 700, "lr": 5e-3}
    settings: SemiMarkovSettings
    window_steps = None
    crop_steps: int

    def __init__(self, settings: SemiMarkovSettings, facts: Facts) -> None:
        super().__init__(settings, facts)
        self.evidence = Evidence(facts)
        width, narrow, usual = settings.width, settings.context_width, self.evidence.usual
        self.crop_steps = max(settings.crop_steps, round(16 * usual))
        self.lengths = LengthScales(facts.span_steps[1], facts.span_steps[-1], RECENT_LENGTHS * usual)
        self.dropout, self.input_dropout = ChannelDropout(settings.dropout), ChannelDropout(settings.input_dropout)
        self.video, self.text = nn.Linear(facts.video_width, width), nn.Linear(facts.text_width, width)
        self.video_cues = nn.Linear(width + CHANGE_CUES + EDGE_CUES, narrow)
        self.meaning = nn.Linear(width, width + narrow)
        self.match = nn.Linear(width, narrow, bias=False)
        self.head = Head(settings, usual, self.lengths.mean_K, facts.similarity)
        self.row_scores, self.repeat = nn.Linear(width, 1 + SCALES), nn.Parameter(torch.zeros(()))
        self.log_rate = nn.Buffer(torch.zeros(()))

    @property
    def context_steps(self) -> int:
        """Returns how far away a time step can be and still change another's scores."""
        return 3 * self.evidence.far + 8 * self.evidence.near + sum(self.head.dilations) + max(CHANGE_WINDOWS) + 2

    def initialise(self, corpus: Corpus, train: Split, span_N2: Tensor) -> None:
        self.evidence.fit(corpus, train, span_N2.cpu(), blind=self.settings.blind)
        steps_V = corpus.videos.lengths[np.unique(train.video_N)]
        sentences = min(len(np.unique(train.sentence_N)), MAX_ODDS * len(train) / len(steps_V))
        self.log_rate.fill_(math.log(len(train) / sentences / steps_V.sum()))

    def forward(self, inputs: Inputs) -> SpanSets:
        frames, video_VTD = self.read_video(inputs)
        return self.sets(frames, video_VTD, self.read_text(inputs), inputs)

    def read_video(self, inputs: Inputs) -> tuple[Frames, Tensor]:
        """Runs the video tower. Returns the frames, and (V, T, D) channels to match followed by cues of its own."""
        with torch.autocast(inputs.mask_BT.device.type, enabled=False):  # Running sums need float32.
            frames, change_VTD, edge_VTC = self.evidence.read_video(inputs)
        hidden_VTD = self.video(self.input_dropout(change_VTD, inputs.videos.shard))
        cue_VTN = self.video_cues(torch.cat([F.gelu(hidden_VTD), change_cues(change_VTD), 2 * edge_VTC], dim=2))
        return frames, torch.cat([hidden_VTD, cue_VTN], dim=2)

    def read_text(self, inputs: Inputs) -> EncodedSentences:
        """Runs the text tower."""
        with torch.autocast(inputs.mask_BT.device.type, enabled=False):
            fitted = self.evidence.read_text(inputs)
        return EncodedSentences(self.encode_text(inputs), *fitted)

    def encode_video(self, inputs: Inputs) -> Tensor:
        return self.read_video(inputs)[1]

    def encode_text(self, inputs: Inputs) -> Tensor:
        return self.meaning(F.gelu(self.text(standardised(inputs.sentence_BD))))[:, None]

    def ground(self, video_BTD: Tensor, text_BMD: Tensor, inputs: Inputs) -> SpanSets:
        with torch.autocast(inputs.mask_BT.device.type, enabled=False):
            frames, fitted = self.evidence.read_video(inputs)[0], self.evidence.read_text(inputs)
        return self.sets(frames, video_BTD, EncodedSentences(text_BMD, *fitted), inputs)

    def step_scores(
        self, frames: Frames, video_VTD: Tensor, text: EncodedSentences, index_B: Tensor | None, shard: Shard
    ) -> Tensor:
        """Returns (B, T, 2 + K): each step's score as a start, as an end, and inside a span of each scale.

        `index_B` gives each sentence's video, in order. Without it, one sentence is asked of every video.
        """
        with torch.autocast(video_VTD.device.type, enabled=False):
            step_BCT, prior_BCT = self.evidence(frames, text.direction_BJD, index_B)
        gate_B1D, expectation_B1N = text.learned_B1D.split([self.settings.width, self.settings.context_width], dim=2)
        filter_BND = self.dropout(gate_B1D, shard) * self.match.weight
        if self.training:
            filter_BND = filter_BND * (shard.rand(1, 1, device=gate_B1D.device) >= self.settings.match_dropout)
        hidden_BTD, cue_BTN = (
            each if index_B is None else each.index_select(0, index_B)
            for each in video_VTD.split([self.settings.width, self.settings.context_width], dim=2)
        )
        x_BTN = torch.baddbmm(cue_BTN + expectation_B1N, hidden_BTD, filter_BND.mT.expand(len(cue_BTN), -1, -1))
        mask_B1T = frames.mask_V1T if index_B is None else frames.mask_V1T[index_B]
        return self.head(x_BTN, step_BCT, prior_BCT, mask_B1T.mT)

    def sentence_scores(self, text: EncodedSentences) -> Tensor:
        """Returns (B, 1 + K): each sentence's score for a repeat, and for a span of each scale."""
        usual_K = (-0.5 * (self.lengths.mean_K / self.evidence.usual).log().square()).log_softmax(0) + self.log_rate
        learned_BC = self.row_scores(text.learned_B1D[:, 0, : self.settings.width]).float()
        penalty_B = (NOVELTY_PENALTY * text.novelty_B**3).clamp(max=0 if self.training else MAX_SCORE)
        novelty_BC = F.pad(penalty_B[:, None].expand(-1, SCALES), (1, 0))
        return learned_BC + torch.cat([REPEAT_GAIN * self.repeat[None], usual_K]) - novelty_BC

    def losses(self, output: SpanSets, span_B2: Tensor, inputs: Inputs) -> dict[str, Tensor]:
        """Returns the loss of a span as the only occurrence. The methods use all of a video's labels instead."""
        return {"span": -output.log_p(span_B2[:, None])[:, 0]}

    def distribution(self, output: SpanSets) -> SpanSets:
        return output

    def decode(self, output: SpanSets, inputs: Inputs, count: int) -> Tensor:
        return output.best(count)

    def sets(self, frames: Frames, video_VTD: Tensor, text: EncodedSentences, inputs: Inputs) -> SpanSets:
        """Joins the two towers."""
        score_BTC = self.step_scores(frames, video_VTD, text, inputs.videos.index_B, inputs.shard)
        return SpanSets.of(score_BTC, self.sentence_scores(text), self.lengths, inputs.timeline)


class Head(nn.Module):
    """Follows one sentence's cues through time, and scores each step."""

    def __init__(self, settings: SemiMarkovSettings, usual: float, mean_K: Tensor, similarity: bool) -> None:
        super().__init__()
        narrow, stretch = settings.context_width, max(1.0, usual / 8) ** 0.5
        self.dilations = [round(each * stretch**place) for place, each in enumerate(settings.dilations)]
        self.cues = nn.Linear(STEP_CUES + 2 * similarity, narrow, bias=False)
        self.context = nn.ModuleList(nn.Conv1d(narrow, narrow, 3, padding=d, dilation=d) for d in self.dilations)
        self.scores = nn.Conv1d(narrow, 4, 3, padding=1)
        # These count from the first optimiser step, so that few labels need not discover them.
        self.direct_2 = nn.Parameter(torch.tensor([0.3, 0.5 * similarity]))
        self.prior_C = nn.Parameter(F.pad(torch.tensor([0.5]), (0, PRIOR_CUES - 1 + similarity)))
        self.gain_2K = nn.Parameter(torch.ones(2 * SCALES))
        unit_2K = torch.stack([torch.full_like(mean_K, SUM_GAIN / usual), 1 / mean_K])
        self.unit_2K = nn.Buffer(unit_2K, persistent=False)

    def forward(self, x_BTN: Tensor, step_BCT: Tensor, prior_BCT: Tensor, mask_BT1: Tensor) -> Tensor:
        """A span scores its start, its end, and the sum and about the mean of what lies inside."""
        x_BTN = torch.baddbmm(x_BTN, step_BCT.mT, self.cues.weight.T.expand(len(x_BTN), -1, -1)) * mask_BT1
        for layer in self.context:
            x_BTN = torch.addcmul(x_BTN, _over_time(layer, F.relu(x_BTN)), mask_BT1)
        start_BT, end_BT, summed_BT, averaged_BT = _over_time(self.scores, x_BTN).float().unbind(2)
        with torch.autocast(x_BTN.device.type, enabled=False):
            # What says whether the sentence is here at all only scores starts, so it cannot bend a span's ends.
            start_BT = start_BT + PRIOR_GAIN * (self.prior_C[:, None] * prior_BCT).sum(1)
            summed_BT = summed_BT + self.direct_2[0] * (step_BCT[:, 0] - 0.5) + self.direct_2[1] * step_BCT[:, -1]
            spread_4C = torch.block_diag(torch.eye(2, device=x_BTN.device), self.gain_2K.view(2, -1) * self.unit_2K)
            return torch.stack([start_BT, end_BT, summed_BT, averaged_BT], dim=2) @ spread_4C


def _over_time(layer: nn.Module, x_BTN: Tensor) -> Tensor:
    """Applies a convolution with the channels last in memory. That is faster, and only `conv2d` keeps it so."""
    assert isinstance(layer, nn.Conv1d)
    gap = layer.dilation[0]
    y_BN1T = F.conv2d(
        x_BTN[:, None].permute(0, 3, 1, 2), layer.weight[:, :, None], layer.bias, padding=(0, gap), dilation=(1, gap)
    )
    return y_BN1T.permute(0, 2, 3, 1).squeeze(1)
