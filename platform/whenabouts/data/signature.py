"""What a run keeps of its features, to tell them from another kind of the same width.

Features of one kind share a mean, and change over time along the same few directions. Another encoder's do neither.
"""

# V videos, T steps, D width, K directions.

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.arrays import Indices
from whenabouts.data.corpus import Corpus

MOST_VIDEOS, MOST_STEPS, MOST_DIRECTIONS = 64, 64, 32
FEWEST_VIDEOS = 4
LEAST_AGREEMENT = (0.5, 0.08)  # Of the mean and of the directions, among the training videos, to be of any use.
KEPT_SHARE = 0.35


@dataclass(frozen=True)
class Signature:
    mean_D: Tensor
    direction_DK: Tensor
    least_2: Tensor
    """Features that agree less than this, in their mean or in their directions, are of another kind."""

    @classmethod
    def of(cls, corpus: Corpus, video_N: Indices) -> Self | None:
        """Half of the videos give it, and the other half show how well new videos of their kind agree with it."""
        means, changes = _sampled(corpus, np.unique(video_N))
        if len(means) < FEWEST_VIDEOS:
            return None
        change_TD = torch.cat(changes[::2])
        count = max(1, min(MOST_DIRECTIONS, change_TD.shape[1] // 8, len(change_TD)))
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            direction_DK = torch.svd_lowrank(change_TD, count, niter=4)[2].contiguous()
        mean_D = F.normalize(means[::2].mean(0), dim=0)
        agreement_V2 = cls(mean_D, direction_DK, torch.zeros(2))._agreement(means[1::2], changes[1::2])
        least_2 = torch.minimum(KEPT_SHARE * agreement_V2.mean(0), agreement_V2.amin(0))
        return cls(mean_D, direction_DK, least_2.where(agreement_V2.mean(0) > torch.tensor(LEAST_AGREEMENT), -1))

    def differs_from(self, corpus: Corpus) -> bool:
        agreement_V2 = self._agreement(*_sampled(corpus, np.arange(len(corpus.video_index))))
        return len(agreement_V2) > 0 and bool((agreement_V2.mean(0) < self.least_2).any())

    def _agreement(self, mean_VD: Tensor, changes: list[Tensor]) -> Tensor:
        """(V, 2): the correlation of the means, and the share of change along the directions. 0 is chance."""
        chance = self.direction_DK.shape[1] / len(self.direction_DK)
        share_V = torch.tensor([(change_TD @ self.direction_DK).square().sum() for change_TD in changes])
        return torch.stack([mean_VD @ self.mean_D, (share_V - chance) / max(1 - chance, 1e-6)], dim=1)


def _sampled(corpus: Corpus, video_V: Indices) -> tuple[Tensor, list[Tensor]]:
    """Some videos' means, and their steps less those, each scaled to a norm of 1. A still video is skipped."""
    means, changes = [torch.zeros(0, corpus.videos.width)], []
    for video in video_V[:: -(-len(video_V) // MOST_VIDEOS)]:
        steps_TD = corpus.videos[video]
        steps_TD = corpus.uncentred(steps_TD[:: -(-len(steps_TD) // MOST_STEPS)].float(), video)
        change_TD = steps_TD - (mean_1D := steps_TD.mean(0, keepdim=True))
        if change_TD.norm() > 1e-3 * steps_TD.norm():
            means.append(F.normalize(mean_1D - mean_1D.mean()))
            changes.append(change_TD / change_TD.norm())
    return torch.cat(means), changes
