"""Layers that ignore padding."""

# B batch, T steps, D width.

import torch
from torch import Tensor, nn

from whenabouts.collectives import Shard

IMPOSSIBLE = -1e9  # A logit for padding. Unlike -inf, it gives no NaN when multiplied by a target of zero.


def masked_mean(x_BTD: Tensor, weight_BT: Tensor) -> Tensor:
    weight_BT = weight_BT.to(x_BTD.dtype)
    return ((weight_BT / weight_BT.sum(1, keepdim=True).clamp(min=1e-6))[:, None] @ x_BTD).squeeze(1)


def masked_log_softmax(logit_BT: Tensor, mask_BT: Tensor) -> Tensor:
    return logit_BT.float().masked_fill(~mask_BT, IMPOSSIBLE).log_softmax(-1)


def centred(x_BTD: Tensor, mask_BT: Tensor) -> Tensor:
    """Each video less its own mean, at unit scale. That removes most of the scene and leaves what changes."""
    mask_BT1, steps_B11 = mask_BT[..., None], mask_BT.sum(1)[:, None, None]
    x_BTD = torch.addcmul(x_BTD, mask_BT1.to(x_BTD.dtype), x_BTD.sum(1, keepdim=True) / steps_B11, value=-1)
    scale_B11 = torch.linalg.vector_norm(x_BTD, dim=(1, 2), keepdim=True) / (steps_B11 * x_BTD.shape[2]).sqrt()
    return x_BTD / (scale_B11 + 1e-5)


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
    """Outputs `width` channels, half from each direction.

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
