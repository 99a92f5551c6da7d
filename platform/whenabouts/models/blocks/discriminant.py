"""A linear discriminant of frames for any sentence, fitted in closed form.

A sentence q scores the frame x as qᵀ Σ_q⁻¹ (Σ_rows q_r m_rᵀ) Σ_x⁻¹ x, where m_r is the mean frame of row r's moment.
Each fold also gets the discriminant of the other folds, so a training row is scored as a new video would be.
"""

# N rows, B batch, T steps, D feature width, W text width, E whitened sentence width, F folds, P prototypes.

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from whenabouts.core.arrays import Indices
from whenabouts.core.spans import TINY
from whenabouts.data.corpus import FOLDS
from whenabouts.data.pack import Pack
from whenabouts.spans.distribution import IMPOSSIBLE

SENTENCE_RANK, PROTOTYPES = 160, 160  # Enough to keep apart the 157 actions of Charades.
RIDGE = 0.3  # As a share of the mean variance, of frames and of sentences alike.
COVARIANCE_STEPS = 2**15  # Bounds the memory of the estimate.
SHARPNESS = 2.0  # Of the soft maximum, for scores with a variance of 1.


class Discriminant(nn.Module):
    def __init__(self, video_width: int, text_width: int) -> None:
        super().__init__()
        rank = min(SENTENCE_RANK, text_width)
        self.mean_W, self.whitening_WE = nn.Buffer(torch.zeros(text_width)), nn.Buffer(torch.zeros(text_width, rank))
        self.weight_ED = nn.Buffer(torch.zeros(rank + 1, video_width))
        self.covariance_EE = nn.Buffer(torch.zeros(rank + 1, rank + 1))
        self.prototype_PE = nn.Buffer(torch.zeros(PROTOTYPES, rank + 1))
        self.log_share_P = nn.Buffer(torch.zeros(PROTOTYPES))
        # Only training needs these, and a resumed run fits them again.
        self.weight_FED = nn.Buffer(torch.zeros(FOLDS, rank + 1, video_width), persistent=False)
        self.covariance_FEE = nn.Buffer(torch.zeros(FOLDS, rank + 1, rank + 1), persistent=False)
        self.prototype_FPE = nn.Buffer(torch.zeros(FOLDS, PROTOTYPES, rank + 1), persistent=False)

    @torch.no_grad()
    def fit(
        self, sentence_NW: Tensor, moment_ND: Tensor, fold_N: Tensor, covariance_DD: Tensor, ridge: float = RIDGE
    ) -> None:
        """Fits the discriminant of those moments' mean frames, against frames of that covariance."""
        unit_NW = F.normalize(sentence_NW)
        self.mean_W.copy_(unit_NW.mean(0))
        variance_W, axis_WW = torch.linalg.eigh(_covariance(unit_NW - self.mean_W).double())
        whitening_WW = axis_WW / (variance_W.clamp(min=0) + RIDGE * variance_W.mean() + 1e-6).sqrt()
        self.whitening_WE.copy_(whitening_WW[:, -self.whitening_WE.shape[1] :])

        ridge_DD = (ridge * covariance_DD.diagonal().mean() + 1e-6) * torch.eye(len(covariance_DD))
        query_NE = self.whitened(sentence_NW) / len(moment_ND)
        own_FED = torch.stack([query_NE[fold_N == fold].T @ moment_ND[fold_N == fold] for fold in range(FOLDS)])
        own_FED = own_FED @ torch.linalg.inv((covariance_DD + ridge_DD).double()).float()
        self.weight_ED.copy_(own_FED.sum(0))
        self.weight_FED.copy_(self.weight_ED - own_FED)
        self.covariance_EE.copy_(self.weight_ED @ covariance_DD @ self.weight_ED.T)
        self.covariance_FEE.copy_(self.weight_FED @ covariance_DD @ self.weight_FED.mT)

        distinct_SW = sentence_NW.unique(dim=0)
        chosen_PW = distinct_SW[
            torch.linspace(0, len(distinct_SW) - 1, min(PROTOTYPES, len(distinct_SW))).round().long()
        ]
        self.prototype_PE.copy_(F.pad(self.whitened(chosen_PW), (0, 0, 0, PROTOTYPES - len(chosen_PW))))
        self.prototype_FPE.copy_(_scaled(self.prototype_PE, self.covariance_FEE))
        self.log_share_P.copy_(
            torch.where(torch.arange(PROTOTYPES) < len(chosen_PW), -math.log(len(chosen_PW)), IMPOSSIBLE)
        )

    def whitened(self, sentence_BW: Tensor) -> Tensor:
        """Whitens sentence vectors, and appends a 1 that stands for what all moments have in common."""
        return F.pad((F.normalize(sentence_BW) - self.mean_W) @ self.whitening_WE, (0, 1), value=1.0)

    def frames(self, video_VTD: Tensor, fold_V: Tensor | None) -> Tensor:
        """Projects frames into the space of the sentences. Given folds, each video's own labels are left out."""
        return video_VTD @ (self.weight_ED if fold_V is None else self.weight_FED.index_select(0, fold_V)).mT

    def queries(self, sentence_BW: Tensor, fold_B: Tensor | None) -> Tensor:
        """Returns (B, E) sentence vectors, scaled so that their scores have a variance of 1 over all frames."""
        query_BE = self.whitened(sentence_BW)
        if fold_B is None:
            return _scaled(query_BE, self.covariance_EE)
        # Under every fold, which costs less than a copy of its fold's covariance for each row.
        return _scaled(query_BE, self.covariance_FEE).take_along_dim(fold_B[None, :, None], dim=0)[0]

    def directions(self, sentence_BW: Tensor, fold_B: Tensor | None) -> Tensor:
        """Returns (B, D) vectors whose product with a frame is its score. For one sentence, `frames` costs more."""
        if fold_B is None:
            return self.queries(sentence_BW, None) @ self.weight_ED
        query_BE, folds = self.whitened(sentence_BW), fold_B.unique().tolist()
        if len(folds) == 1:
            return _scaled(query_BE, self.covariance_FEE[folds[0]]) @ self.weight_FED[folds[0]]
        direction_BD = sentence_BW.new_zeros(len(fold_B), self.weight_ED.shape[1])
        for fold in folds:
            own_B = fold_B == fold
            direction_BD[own_B] = _scaled(query_BE[own_B], self.covariance_FEE[fold]) @ self.weight_FED[fold]
        return direction_BD

    def background_of_features(self, video_VTD: Tensor, fold_V: Tensor | None) -> Tensor:
        """Returns the `background` of features, with no copy of a fold's weights for each video."""
        if fold_V is None:
            return self.background(self.frames(video_VTD, None), None)
        background_VT = video_VTD.new_zeros(video_VTD.shape[:2])
        for fold_1 in fold_V.unique()[:, None]:
            own_VTD = video_VTD[fold_V == fold_1]
            frame_1TE = self.frames(own_VTD.flatten(0, 1)[None], fold_1)
            background_VT[fold_V == fold_1] = self.background(frame_1TE, fold_1).view(own_VTD.shape[:2])
        return background_VT

    def background(self, frame_VTE: Tensor, fold_V: Tensor | None) -> Tensor:
        """Returns (V, T): a soft maximum of the prototype sentences' scores. It is what a sentence must beat."""
        prototype_VPE = (
            _scaled(self.prototype_PE, self.covariance_EE)
            if fold_V is None
            else self.prototype_FPE.index_select(0, fold_V)
        )
        return (SHARPNESS * (frame_VTE @ prototype_VPE.mT) + self.log_share_P).logsumexp(2) / SHARPNESS


def _scaled(query_BE: Tensor, covariance_EE: Tensor) -> Tensor:
    """Scales queries so that their scores have a variance of 1. With a covariance a fold, folds come first."""
    with torch.autocast("cuda" if query_BE.is_cuda else "cpu", enabled=False):
        query_BE = query_BE.float()
        variance_B1 = ((query_BE @ covariance_EE) * query_BE).sum(-1, keepdim=True)
    return query_BE * variance_B1.clamp(min=TINY).rsqrt() * (variance_B1 > TINY)


def frame_covariance(videos: Pack, video_N: Indices, mean_VD: Tensor | None = None) -> Tensor:
    """Estimates the covariance of evenly spaced steps: round each video's mean if given, and else round zero."""
    chosen = np.unique(video_N)
    stride = videos.lengths[chosen].sum() // COVARIANCE_STEPS + 1
    means = [0] * len(chosen) if mean_VD is None else mean_VD
    return _covariance(
        torch.cat([videos[video][::stride].float() - mean for video, mean in zip(chosen, means, strict=True)])
    )


def _covariance(value_ND: Tensor) -> Tensor:
    return value_ND.T @ value_ND / len(value_ND)


def mean_frames(videos: Pack, video_N: Indices, span_N2: Tensor) -> Tensor:
    """Returns (N, D): the mean of the steps that each span touches, or zero if it lies outside the video."""
    steps_N1 = videos.lengths[video_N, None]
    position_N2 = (span_N2.cpu().numpy() * steps_N1).clip(0, steps_N1)
    first_N, end_N = np.floor(position_N2[:, 0] + 0.25), np.ceil(position_N2[:, 1] - 0.25)
    first_N, end_N = ((each + videos.starts[video_N]).astype(int).tolist() for each in (first_N, end_N))
    steps = (videos.values[first:end] for first, end in zip(first_N, end_N, strict=True))
    return torch.stack([step_TD.sum(0, dtype=torch.float32) / max(1, len(step_TD)) for step_TD in steps])
