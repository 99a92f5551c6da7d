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
FEWEST_VIDEOS = 8
POOLED_STEPS = 4  # What happens lasts longer than noise does.
KEPT_SHARE, STANDARD_ERRORS = 0.4, 3.0


@dataclass(frozen=True)
class Signature:
    mean_D: Tensor
    direction_DK: Tensor
    usual_2: Tensor
    """How well a new video of this kind agrees with the mean and with the directions."""
    spread_2: Tensor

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
        agreement_V2 = _agreement(mean_D, direction_DK, means[1::2], changes[1::2])
        return cls(mean_D, direction_DK, agreement_V2.mean(0), agreement_V2.std(0))

    def differs_from(self, corpus: Corpus) -> bool:
        """Whether most of the usual agreement is gone, and by more than the videos' variety explains."""
        means, changes = _sampled(corpus, np.arange(len(corpus.video_index)))
        if not changes:
            return False
        found_2 = _agreement(self.mean_D, self.direction_DK, means, changes).mean(0)
        error_2 = self.spread_2 * (1 / len(changes) + 2 / MOST_VIDEOS) ** 0.5
        is_lost_2 = (found_2 < KEPT_SHARE * self.usual_2) & (found_2 < self.usual_2 - STANDARD_ERRORS * error_2)
        return bool((is_lost_2 & (self.usual_2 > self.spread_2)).any())


def _agreement(mean_D: Tensor, direction_DK: Tensor, mean_VD: Tensor, changes: list[Tensor]) -> Tensor:
    """(V, 2): the correlation of the means, and the share of change along the directions. 0 is chance."""
    chance = direction_DK.shape[1] / len(direction_DK)
    share_V = torch.tensor([(change_TD @ direction_DK).square().sum() for change_TD in changes])
    return torch.stack([mean_VD @ mean_D, (share_V - chance) / max(1 - chance, 1e-6)], dim=1)


def _sampled(corpus: Corpus, video_V: Indices) -> tuple[Tensor, list[Tensor]]:
    """Some videos' means, and their steps less those, each scaled to a norm of 1. A still video is skipped."""
    means, changes = [torch.zeros(0, corpus.videos.width)], []
    for video in video_V[:: -(-len(video_V) // MOST_VIDEOS)]:
        count = min(MOST_STEPS, max(2, int(corpus.videos.lengths[video]) // POOLED_STEPS))
        steps_TD = corpus.uncentred(F.adaptive_avg_pool1d(corpus.videos[video].T, count).T.float(), video)
        change_TD = steps_TD - (mean_1D := steps_TD.mean(0, keepdim=True))
        if change_TD.norm() > 1e-3 * steps_TD.norm():
            means.append(F.normalize(mean_1D - mean_1D.mean()))
            changes.append(change_TD / change_TD.norm())
    return torch.cat(means), changes
