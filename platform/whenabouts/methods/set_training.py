"""Trains the default model on everything that the labels say of each video and sentence."""

# N training rows, B pairs of a crop and a sentence, D draws. Spans are shares of the video.

import numpy as np
import torch
from torch import Tensor

from whenabouts.data.absences import pair_keys
from whenabouts.data.batches import Batch
from whenabouts.data.crops import CropBatch
from whenabouts.data.pairs import MAX_ODDS, PairSampler
from whenabouts.labellers.labelled_share import labelled_share
from whenabouts.methods.base import Task
from whenabouts.methods.set_likelihood import SetLikelihood, SetTargets
from whenabouts.models.semi_markov import SemiMarkov
from whenabouts.spans.sets import SpanSets

PAIRS_A_ROW = 2  # A batch has room for as many absent sentences as `train.batch_size` gives it rows.


class SetTraining:
    """Supplies a stage's batches and its losses."""

    def __init__(self, task: Task, model: SemiMarkov, targets: SetTargets) -> None:
        train, corpus, self.settings = task.train, task.loader.corpus, task.train_settings
        span_N2, pair_N = targets.span_N2, pair_keys(train.video_N, train.sentence_N)
        # A row with no span tells of an occurrence itself, so its video says nothing of those that have no row.
        is_open_N = torch.from_numpy(np.isin(pair_N, pair_N[span_N2[:, 0].isnan()]))
        estimate = labelled_share(corpus, train, span_N2.masked_fill(is_open_N[:, None], torch.nan))
        self.labelled_share = min(task.labelled_share, estimate)
        is_used_N = span_N2[:, 0].isfinite().numpy() | targets.hears_unlabelled
        self.pairs = PairSampler(
            corpus, train, span_N2, is_used_N, model.crop_steps, model.settings.absent_sentences, task.absences
        )
        self.task, self.pair_N, self.jitter = task, pair_N, model.settings.jitter
        self.relabel(targets)

    def relabel(self, targets: SetTargets) -> None:
        self.likelihood = SetLikelihood(self.task.train, targets, self.jitter, self.labelled_share, self.task.absences)

    def batches(self, rng: np.random.Generator) -> list[CropBatch]:
        return self.pairs.batches(PAIRS_A_ROW * self.settings.batch_size, self.settings.batch_steps, rng)

    def losses(self, sets: SpanSets, batch: Batch) -> dict[str, Tensor]:
        weight_B = 1 if batch.weight_B is None else batch.weight_B
        return {name: weight_B * term_B for name, term_B in self.likelihood(sets, batch).items()}

    def row_losses(self, model: SemiMarkov, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Serves a stage whose batches are of rows. Returns the encoded videos, and losses that add up like `losses`.

        Each row takes its part of its own pair's loss, and of the sentences that its video lacks through one of them.
        """
        inputs, train, sentence_S = batch.inputs, self.task.train, self.pairs.sentence_S
        frames, video_VTD = model.read_video(inputs)
        video_B, device = batch.video_B.cpu().numpy(), batch.video_B.device
        drawn_B = sentence_S[(len(sentence_S) * inputs.shard.rand(device=device)).long().cpu().numpy()]
        seen_B = 1 if batch.crop_B2 is None else batch.crop_B2.diff()[:, 0].cpu().numpy()
        of_video_B, own_B, of_drawn_B = (
            seen_B * (mine[:, None] == everyone).sum(1)
            for mine, everyone in [
                (video_B, train.video_N),
                (pair_keys(video_B, batch.sentence_B), self.pair_N),
                (pair_keys(video_B, drawn_B), self.pair_N),
            ]
        )
        absent_B = (of_drawn_B == 0) * np.minimum(len(sentence_S) / of_video_B.clip(min=1), MAX_ODDS)
        terms = dict.fromkeys(("spans", "presence"), torch.zeros((), device=device))
        for asked, weight_B in [(batch, 1 / own_B.clip(min=1)), (self.task.loader.asking(batch, drawn_B), absent_B)]:
            sets = model.sets(frames, video_VTD, model.read_text(asked.inputs), asked.inputs)
            for name, term_B in self.likelihood(sets, asked).items():
                terms[name] = terms[name] + torch.from_numpy(weight_B).to(device) * term_B
        return video_VTD, terms
