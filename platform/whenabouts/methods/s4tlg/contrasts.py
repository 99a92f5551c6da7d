"""S4TLG's contrastive losses (Eq. 17 to 19)."""

# B own rows, G rows of the global batch, T steps, D width.

import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.collectives import Shard
from whenabouts.core.spans import iou
from whenabouts.data.batches import Batch
from whenabouts.methods.s4tlg.settings import S4TLGSettings
from whenabouts.models.blocks.layers import masked_mean
from whenabouts.spans.distribution import IMPOSSIBLE

BEST_STEPS_TEMPERATURE = 0.1  # Of the soft maximum over cosines, for `pooling=best_steps`.


def weighted_contrast(settings: S4TLGSettings, similarity_BG: Tensor, negative_BG: Tensor, shard: Shard) -> Tensor:
    """Returns each row's part of a contrastive term of Eq. 21."""
    scale_B = 1 / negative_BG.sum(1).clamp(min=1) if settings.reduction == "mean" else shard.total
    return settings.contrast_weight * scale_B * contrast(similarity_BG, negative_BG, settings.margin, shard)


def negative_pairs(batch: Batch) -> Tensor:
    """Returns (B, G): whether two rows read different videos, or windows of one video that do not overlap."""
    shard = batch.inputs.shard
    is_other_BG = batch.video_B[:, None] != shard.gather(batch.video_B)
    if batch.crop_B2 is None:
        return is_other_BG
    return is_other_BG | (iou(batch.crop_B2[:, None], shard.gather(batch.crop_B2)) == 0)


def contrast(similarity_BG: Tensor, negative_BG: Tensor, margin: float, shard: Shard) -> Tensor:
    """Eq. 17 requires a row's own pair to be more similar, by the margin, than each negative pair in both orders."""
    similarity_GG, negative_GG = shard.gather(similarity_BG), shard.gather(negative_BG.float())
    slack_B1 = margin - similarity_GG.diagonal()[shard.own, None]
    hinge_BG = F.relu(slack_B1 + similarity_BG) * negative_BG
    return (hinge_BG + F.relu(slack_B1 + similarity_GG.T[shard.own]) * negative_GG.T[shard.own]).sum(1)


def cosines(x_BD: Tensor, y_BD: Tensor, shard: Shard) -> Tensor:
    return (F.normalize(x_BD.float()) @ shard.gather(F.normalize(y_BD.float())).T).float()


def sentence_cosines(
    settings: S4TLGSettings, video_BTD: Tensor, mask_BT: Tensor, sentence_BD: Tensor, shard: Shard
) -> Tensor:
    """Returns (B, G): the similarity of each video and each sentence in Eq. 18."""
    if settings.pooling == "mean":
        return cosines(masked_mean(video_BTD, mask_BT), sentence_BD, shard)
    return best_step_cosines(video_BTD, mask_BT, sentence_BD, shard)


def best_step_cosines(video_BTD: Tensor, mask_BT: Tensor, sentence_BD: Tensor, shard: Shard) -> Tensor:
    """Returns (B, G): a soft maximum, over each video's time steps, of their cosine with each sentence."""
    cosine_BTG = (F.normalize(video_BTD.float(), dim=2) @ shard.gather(F.normalize(sentence_BD.float())).T).float()
    weight_BTG = torch.softmax((cosine_BTG / BEST_STEPS_TEMPERATURE).masked_fill(~mask_BT[..., None], IMPOSSIBLE), 1)
    return (weight_BTG * cosine_BTG).sum(1)
