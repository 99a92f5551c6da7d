"""Rounds of fitting a discriminant to where each sentence is believed to be, and inferring that again."""

# N training rows, S sentences of one video, T coarse steps, D feature width, K draws or length scales, M moments.
# Spans are shares of the video; a trailing 3 adds a confidence.

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.spans import TINY, length
from whenabouts.data.absences import Absences
from whenabouts.data.batches import Loader
from whenabouts.data.corpus import Split
from whenabouts.data.crops import rows_by_video
from whenabouts.labellers.untimed.exclusion import exclusion
from whenabouts.labellers.untimed.posterior import Posterior
from whenabouts.labellers.untimed.videos import CoarseVideo
from whenabouts.models.blocks.cues import likeness_across_edges
from whenabouts.models.blocks.discriminant import COVARIANCE_STEPS, Discriminant
from whenabouts.models.blocks.layers import standardised
from whenabouts.spans.lengths import LengthScales

# These were chosen on validation rows.
ROUNDS = 4
RIDGE = 1.0  # As a share of the mean variance.
OVERLAP_COST = 12.0  # κ, where moments never overlap.
LENGTH_SPREAD = 0.6  # Of the logarithm.
CHANGE_WINDOWS = (1, 2, 4)
TEACHER_WEIGHT = 0.5  # Against the discriminant's 1.


class UntimedLabeller:
    """Labels the rows that have no span, from the known spans and from which sentences each video has."""

    def __init__(
        self, loader: Loader, train: Split, val: Split, span_N2: Tensor, absences: Absences, guess_NK2: Tensor
    ) -> None:
        """`span_N2` has the known spans, and NaN for the rows to label. `guess_NK2` has a teacher's draws for those."""
        self.corpus, self.train, self.guess_NK2 = loader.corpus, train, guess_NK2
        self.overlap_cost = OVERLAP_COST * exclusion(train, val, span_N2)
        steps_N = length(span_N2).numpy() * loader.steps(train)
        usual = max(1.0, float(np.nanmedian(steps_N)))
        self.videos = [
            CoarseVideo.of(self.corpus, train, rows, span_N2, absences, usual)
            for rows in rows_by_video(np.arange(len(train)), train.video_N)
        ]
        coarse = float(np.median([video.usual for video in self.videos]))
        self.lengths = LengthScales(coarse / 4, coarse * 6, coarse)

        # A sentence's usual length is the mean of its known ones and of one of any sentence.
        known, size = np.isfinite(steps_N), len(self.corpus.sentence_index)
        total_S = np.bincount(train.sentence_N[known], np.log(steps_N[known].clip(min=1) / usual), size)
        rise_S = total_S / (1 + np.bincount(train.sentence_N[known], minlength=size))
        self.log_length_S = torch.from_numpy(np.log(coarse) + rise_S).float()

        self.whitening_DD = self._whitening()
        self.discriminant = Discriminant(self.corpus.videos.width, self.corpus.sentences.width)

    def labels_and_draws(self, count: int) -> Tensor:
        """Returns (N, 1 + count, 3): a row's pseudo-label and draws, or NaN if it has a span or finds no room."""
        for number in range(ROUNDS):
            self._fit(with_posteriors=number > 0)
        found_NK3 = torch.full((len(self.train), 1 + count, 3), torch.nan)
        for video in (each for each in self.videos if each.rows_S):
            posterior = self._posterior(video, self._frames(video))
            for rows, found_RK3 in zip(video.rows_S, posterior.labels_and_draws(count), strict=True):
                found_NK3[rows] = found_RK3
        return found_NK3

    def _whitening(self) -> Tensor:
        """Whitens by the changes that last a few steps, since those are what one moment can be mistaken for."""
        stride = sum(video.steps for video in self.videos) // COVARIANCE_STEPS + 1
        smooth = (F.avg_pool1d(video.changes(self.corpus).T, 3, 1, 1).T[::stride].clone() for video in self.videos)
        step_TD = torch.cat(list(smooth))
        variance_D, axis_DD = torch.linalg.eigh(step_TD.T @ step_TD / len(step_TD))
        return axis_DD / (variance_D.clamp(min=0) + RIDGE * variance_D.mean() + TINY).sqrt()

    def _frames(self, video: CoarseVideo) -> Tensor:
        return F.normalize(video.changes(self.corpus) @ self.whitening_DD)

    def _fit(self, *, with_posteriors: bool) -> None:
        """Fits the discriminant to the known spans, and if asked to the posteriors under the last fit too."""
        moments, sentences, folds = [], [], []
        for video in self.videos:
            frame_TD, sentence_M = self._frames(video), self.train.sentence_N[video.known]
            share_ST = torch.zeros(0, video.steps)
            if with_posteriors and video.rows_S:
                occupancy_ST = self._posterior(video, frame_TD).occupancy_ST
                share_ST = F.normalize(occupancy_ST, p=1)
                sureness_S1 = (share_ST * occupancy_ST).sum(1, keepdim=True)
                share_ST = share_ST * video.count_S[:, None] * sureness_S1
                sentence_M = np.append(sentence_M, video.sentence_S)
            for part, fold in video.parts if len(sentence_M) else []:
                moments += [video.known_means(frame_TD, part), share_ST[:, part] @ frame_TD[part]]
                sentences.append(sentence_M)
                folds.append(torch.full((len(sentence_M),), fold))
        sentence_MW = self.corpus.sentence_vectors(np.concatenate(sentences))
        self.discriminant.fit(sentence_MW, torch.cat(moments), torch.cat(folds), torch.eye(len(self.whitening_DD)))

    def _posterior(self, video: CoarseVideo, frame_TD: Tensor) -> Posterior:
        """Scores each part of the video with the discriminant of the other folds, so no guess confirms itself."""
        sentence_SW = self.corpus.sentence_vectors(video.sentence_S)
        by_part = [
            self.discriminant.directions(sentence_SW, torch.full((len(sentence_SW),), fold)) @ frame_TD[part].T
            for part, fold in video.parts
        ]
        guessed_ST = torch.stack([video.covered(video.edges(self.guess_NK2[rows[0]])) for rows in video.rows_S]).sqrt()
        score_ST = standardised(torch.cat(by_part, dim=1)) + TEACHER_WEIGHT * standardised(guessed_ST)
        change_T = -torch.cat(likeness_across_edges(frame_TD[None], CHANGE_WINDOWS)).mean(0)
        change_T = F.pad(standardised(change_T[None])[0, 1:], (1, 0))
        distance_SK = (self.lengths.mean_K.log() - self.log_length_S[video.sentence_S, None]) / LENGTH_SPREAD
        scale_SK = (-distance_SK.square() / 2).log_softmax(1)
        return Posterior(video, self.lengths, standardised(score_ST), change_T, scale_SK, self.overlap_cost)
