"""Videos as the default model's video tower has read them, ready for any sentence."""

# V videos, B rows, T time steps, C scores.

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whenabouts.core.arrays import Indices
from whenabouts.core.collectives import Shard
from whenabouts.core.spans import Timeline
from whenabouts.data.batches import Loader, sorted_batches
from whenabouts.data.corpus import Split
from whenabouts.data.crops import PIECE_STEPS, CropBatch, pieces
from whenabouts.models.blocks.evidence import Frames
from whenabouts.models.semi_markov import EncodedSentences, SemiMarkov
from whenabouts.spans.sets import SpanSets


@dataclass(frozen=True)
class EncodedVideos:
    """Several short videos, or one long one in overlapping pieces. So the tower's memory does not grow with a video."""

    model: SemiMarkov
    video_V: Indices
    timeline: Timeline
    pieces: list[tuple[Frames, Tensor, slice]]
    """What the tower made of each piece, and the steps of it that had their whole context."""

    @classmethod
    @torch.no_grad()
    def of(cls, model: SemiMarkov, loader: Loader, video_V: Indices) -> Self:
        steps_V, place_V, parts = loader.corpus.videos.lengths[video_V], np.arange(len(video_V)), []
        for read, kept in pieces(steps_V.max(), model.context_steps):
            crops = CropBatch(place_V, place_V, 0 * steps_V + read.start, steps_V.clip(max=read.stop) - read.start)
            inputs = loader.batch(Split.unlabelled(video_V, 0 * video_V), replace(crops, sentence_B=0 * video_V)).inputs
            frames, video_VTD = model.read_video(inputs)
            parts.append((replace(frames, video_VTD=frames.video_VTD.half()), video_VTD, kept))  # As they were stored.
        whole_V = torch.from_numpy(steps_V).to(loader.device)
        mask_VT = torch.arange(steps_V.max(), device=loader.device) < whole_V[:, None]
        return cls(model, video_V, Timeline(mask_VT, whole_V, whole_V.float()), parts)

    def in_float32(self) -> Self:
        """Returns a copy that takes more memory, and answers many sentences at once faster."""
        parts = [(replace(frames, video_VTD=frames.video_VTD.float()), x, kept) for frames, x, kept in self.pieces]
        return replace(self, pieces=parts)

    @torch.no_grad()
    def scores(self, text: EncodedSentences, index_B: Tensor | None) -> tuple[Tensor, Tensor]:
        """Asks each sentence of its video in the sorted `index_B`, or without that one sentence of every video."""
        scores = [self.model.step_scores(each, x, text, index_B, Shard(0))[:, kept] for each, x, kept in self.pieces]
        score_BTC = scores[0] if len(scores) == 1 else torch.cat(scores, dim=1)
        return score_BTC, self.model.sentence_scores(text).expand(len(score_BTC), -1)

    def sets(self, text: EncodedSentences, index_B: Tensor | None = None) -> SpanSets:
        timeline = Timeline(
            *(each[slice(None) if index_B is None else index_B] for each in vars(self.timeline).values())
        )
        return SpanSets.of(*self.scores(text, index_B), self.model.lengths, timeline)


def video_groups(loader: Loader, video_V: Indices) -> list[Indices]:
    """Groups videos of like length, so many as are encoded at once."""
    return [video_V[places] for places in sorted_batches(loader.corpus.videos.lengths[video_V], PIECE_STEPS)]


@torch.no_grad()
def encode_sentences(model: SemiMarkov, loader: Loader, sentence_B: Indices) -> EncodedSentences:
    """Runs the text tower, once for each distinct sentence."""
    sentence_S, place_B = np.unique(sentence_B, return_inverse=True)
    row_S, one_V = np.arange(len(sentence_S)), np.ones(1, int)
    crops = CropBatch(row_S, 0 * row_S, 0 * one_V, one_V, sentence_B=sentence_S)
    encoded = model.read_text(loader.batch(Split.unlabelled(0 * row_S, sentence_S), crops).inputs)
    return encoded[torch.from_numpy(place_B).to(loader.device)]
