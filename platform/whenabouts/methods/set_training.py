"""Trains the default model on everything that the labels say of each video and sentence."""

# N training rows, B pairs of a crop and a sentence, D draws. Spans are shares of the video.

import numpy as np
import torch
from torch import Tensor

from whenabouts.data.absences import pair_keys
from whenabouts.data.batches import Batch
from whenabouts.data.crops import CropBatch
from whenabouts.data.pairs import PairSampler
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
        self.likelihood = SetLikelihood(train, targets, model.settings.jitter, self.labelled_share, task.absences)

    def batches(self, rng: np.random.Generator) -> list[CropBatch]:
        return self.pairs.batches(PAIRS_A_ROW * self.settings.batch_size, self.settings.batch_steps, rng)

    def losses(self, sets: SpanSets, batch: Batch) -> dict[str, Tensor]:
        weight_B = 1 if batch.weight_B is None else batch.weight_B
        return {name: weight_B * term_B for name, term_B in self.likelihood(sets, batch).items()}
