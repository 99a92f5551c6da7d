"""The layers that the models share. All of them ignore padding."""

# B batch, H heads, T steps, S steps attended to, D width.

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from whenabouts.core.collectives import Shard
from whenabouts.spans.distribution import IMPOSSIBLE

FUSED_FROM_STEPS = 128  # On a CPU, PyTorch's fused attention is the slower one for short sequences.


def masked_mean(x_BTD: Tensor, weight_BT: Tensor) -> Tensor:
    weight_BT = weight_BT.to(x_BTD.dtype)
    return ((weight_BT / weight_BT.sum(1, keepdim=True).clamp(min=1e-6))[:, None] @ x_BTD).squeeze(1)


def masked_log_softmax(logit_BT: Tensor, mask_BT: Tensor) -> Tensor:
    return logit_BT.float().masked_fill(~mask_BT, IMPOSSIBLE).log_softmax(-1)


def standardised(x_D: Tensor) -> Tensor:
    """Scales the last axis to mean 0 and variance 1. It puts all text encoders, or all scores, on one scale."""
    return F.layer_norm(x_D, x_D.shape[-1:])


def calibration_loss(log_p_BT: Tensor, inside_BT: Tensor) -> Tensor:
    """Returns the mean of -log p over the steps inside a span, which is lowest if p is even over them."""
    return -(log_p_BT * inside_BT).sum(1) / inside_BT.sum(1)


class WideLinear(nn.Linear):
    """Runs a linear layer on a CPU as a convolution, through oneDNN, which on AMD CPUs is nearly twice as fast."""

    def forward(self, x_BTD: Tensor) -> Tensor:
        if x_BTD.is_cuda:
            return super().forward(x_BTD)
        return F.conv2d(x_BTD.mT[:, :, None], self.weight[..., None, None], self.bias)[:, :, 0].mT


class ChannelDropout(nn.Module):
    """Drops the same channels at every step of a row. A row's draw does not depend on the number of workers."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x_BTD: Tensor, shard: Shard) -> Tensor:
        if not self.training or self.rate == 0:
            return x_BTD
        keep_B1D = shard.rand(1, x_BTD.shape[-1], device=x_BTD.device) >= self.rate
        return x_BTD * (keep_B1D / (1 - self.rate)).to(x_BTD.dtype)


class BiLSTM(nn.Module):
    """Runs a bidirectional LSTM that outputs `width` channels, half from each direction.

    The backward half reads each row reversed within its own length. That keeps the fused kernels, which
    packed sequences lose on a CPU, and needs no lengths on the host.
    """

    cell: type[nn.LSTM] | type[nn.GRU] = nn.LSTM

    def __init__(self, input_width: int, width: int, *, bias: bool = True) -> None:
        super().__init__()
        self.onward = self.cell(input_width, width // 2, bias=bias, batch_first=True)
        self.backward = self.cell(input_width, width - width // 2, bias=bias, batch_first=True)

    def forward(self, x_BTD: Tensor, mask_BT: Tensor) -> Tensor:
        rows, steps = mask_BT.shape
        index_BT = torch.arange(rows * steps, device=mask_BT.device).view(rows, steps)
        mirror_BT = torch.where(mask_BT, 2 * index_BT[:, :1] + mask_BT.sum(1, keepdim=True) - 1 - index_BT, index_BT)

        def mirrored(y_BTD: Tensor) -> Tensor:
            return y_BTD.flatten(0, 1).index_select(0, mirror_BT.flatten()).view(rows, steps, -1)

        both_BTD = torch.cat([self.onward(x_BTD)[0], mirrored(self.backward(mirrored(x_BTD))[0])], dim=-1)
        return both_BTD * mask_BT[..., None]


class BiGRU(BiLSTM):
    cell = nn.GRU


class StackedBiGRU(nn.Module):
    """Runs several bidirectional GRU layers, with dropout between them."""

    def __init__(self, input_width: int, width: int, depth: int, dropout: float, *, bias: bool = True) -> None:
        super().__init__()
        self.layers = nn.ModuleList(BiGRU(width if level else input_width, width, bias=bias) for level in range(depth))
        self.dropout = ChannelDropout(dropout)

    def forward(self, x_BTD: Tensor, mask_BT: Tensor, shard: Shard) -> Tensor:
        for level, layer in enumerate(self.layers):
            x_BTD = layer(self.dropout(x_BTD, shard) if level else x_BTD, mask_BT)
        return x_BTD


class AdditiveAttention(nn.Module):
    """Gives each target log weights over the real sources: the log softmax of uᵀtanh(U₁t + U₂s + b)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.target, self.source = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, target_BTD: Tensor, source_BSD: Tensor, source_mask_BS: Tensor) -> Tensor:
        hidden_BTSD = (self.target(target_BTD)[:, :, None] + self.source(source_BSD)[:, None]).tanh()
        return masked_log_softmax(self.score(hidden_BTSD)[..., 0], source_mask_BS[:, None])


def attend(query_BHTD: Tensor, key_BHSD: Tensor, value_BHSD: Tensor, allowed_BHTS: Tensor) -> Tensor:
    """Computes scaled dot-product attention over the allowed keys."""
    if query_BHTD.is_cuda or key_BHSD.shape[2] > FUSED_FROM_STEPS:
        return F.scaled_dot_product_attention(query_BHTD, key_BHSD, value_BHSD, allowed_BHTS)
    return attention_weights(query_BHTD, key_BHSD, allowed_BHTS) @ value_BHSD


def attention_weights(query_BHTD: Tensor, key_BHSD: Tensor, allowed_BHTS: Tensor) -> Tensor:
    logit_BHTS = (query_BHTD * query_BHTD.shape[-1] ** -0.5) @ key_BHSD.mT
    return (logit_BHTS + torch.where(allowed_BHTS, 0.0, IMPOSSIBLE)).softmax(-1)


def split_heads(x_BTD: Tensor, heads: int) -> Tensor:
    return x_BTD.unflatten(2, (heads, -1)).transpose(1, 2)


class Attention(nn.Module):
    """Applies multi-head attention from each of T targets to the real ones among S sources."""

    def __init__(self, width: int, heads: int, *, project_output: bool = True) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_and_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width) if project_output else nn.Identity()

    def forward(self, target_BTD: Tensor, source_BSD: Tensor, source_mask_BS: Tensor) -> Tensor:
        return self.merge(attend(*self.project(target_BTD, source_BSD), source_mask_BS[:, None, None]))

    def project(self, target_BTD: Tensor, source_BSD: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        key_BHSD, value_BHSD = split_heads(self.key_and_value(source_BSD), 2 * self.heads).chunk(2, dim=1)
        return split_heads(self.query(target_BTD), self.heads), key_BHSD, value_BHSD

    def merge(self, x_BHTD: Tensor) -> Tensor:
        return self.output(x_BHTD.transpose(1, 2).flatten(2))
