"""A training video on a coarse clock, with all that its rows say before anything is inferred."""

# N training rows, S sentences that the video has rows with no time for, T coarse steps, D feature width.

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.arrays import Indices
from whenabouts.data.absences import Absences
from whenabouts.data.corpus import Corpus, Split
from whenabouts.data.crops import rows_by_video
from whenabouts.models.blocks.evidence import SCENE_RADIUS
from whenabouts.models.blocks.local import Surroundings

STEPS_A_MOMENT = 10  # Finer steps cost more, and place a moment no better.


@dataclass(frozen=True)
class CoarseVideo:
    """One video, in steps that are about a tenth of a usual moment long."""

    video: int
    steps: int
    usual: float
    """The coarse steps of a usual moment."""
    parts: list[tuple[slice, int]]
    """The steps of each of its folds."""
    known: Indices
    """The rows that have a span."""
    edge_K2: Indices
    """Their first coarse step, and the one after their last."""
    rows_S: list[Indices]
    """The rows with no span, by sentence."""
    sentence_S: Indices
    barred_S: list[Indices]
    """The stretches in which those rows cannot lie: the sentence's known spans, and where it is absent."""

    @classmethod
    def of(
        cls, corpus: Corpus, train: Split, rows: Indices, span_N2: Tensor, absences: Absences, usual_steps: float
    ) -> Self:
        video = int(train.video_N[rows[0]])
        fine = int(corpus.videos.lengths[video])
        steps = -(-fine // max(1, round(usual_steps / STEPS_A_MOMENT)))
        parts = [(slice(round(a * steps), round(b * steps)), fold) for a, b, fold in train.fold_parts(rows[0])]
        is_known_R = span_N2[rows, 0].isfinite().numpy()
        known, rows_S = rows[is_known_R], rows_by_video(rows[~is_known_R], train.sentence_N)
        edge_K2 = _edges(span_N2[known].numpy(), steps)
        sentence_S = train.sentence_N[[each[0] for each in rows_S]]
        absent = np.flatnonzero(absences.rows.video_N == video)
        barred_B2 = np.concatenate([edge_K2, _edges(absences.edge_A2[absent] / fine, steps)])
        sentence_B = np.append(train.sentence_N[known], absences.rows.sentence_N[absent])
        barred_S = [barred_B2[sentence_B == sentence] for sentence in sentence_S]
        return cls(video, steps, usual_steps * steps / fine, parts, known, edge_K2, rows_S, sentence_S, barred_S)

    @cached_property
    def count_S(self) -> Tensor:
        """Returns how often each sentence happens, beyond its known spans."""
        return torch.tensor([float(len(rows)) for rows in self.rows_S])

    def changes(self, corpus: Corpus) -> Tensor:
        """Returns (T, D): each step less the mean of its surroundings, which hold the scene and not the action."""
        step_1DT = F.adaptive_avg_pool1d(corpus.videos[self.video].T[None].float(), self.steps)
        scene = Surroundings(torch.ones(1, 1, self.steps), round(SCENE_RADIUS * self.usual))
        return (step_1DT - scene.mean(step_1DT))[0].T

    def known_means(self, frame_TD: Tensor, part: slice) -> Tensor:
        """Returns (known spans, D): each one's mean frame, in which the steps outside that part count as zero."""
        total_TD = F.pad(frame_TD.double().cumsum(0), (0, 0, 1, 0))
        first_K, end_K = self.edge_K2.clip(part.start, part.stop).T
        return ((total_TD[end_K] - total_TD[first_K]) / torch.from_numpy(np.diff(self.edge_K2))).float()

    def edges(self, span_M2: Tensor) -> Indices:
        """Converts shares of the video to each span's first step, and the one after its last. NaN is left out."""
        return _edges(span_M2[span_M2[:, 0].isfinite()].numpy(), self.steps)

    def covered(self, edge_M2: Indices) -> Tensor:
        """Returns (T,): how many of those stretches hold each step."""
        first_E, end_E = (np.bincount(each, minlength=self.steps + 1) for each in edge_M2.T)
        return torch.from_numpy((first_E - end_E).cumsum()[:-1]).float()


def _edges(span_M2: np.ndarray, steps: int) -> Indices:
    first_M = np.round(span_M2[:, 0] * steps).clip(0, steps - 1)
    return np.stack([first_M, np.round(span_M2[:, 1] * steps).clip(first_M + 1, steps)], axis=1).astype(np.int64)
