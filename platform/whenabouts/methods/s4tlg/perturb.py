"""Perturbs videos by time lagging and compression (section 3.3). Both keep the length, so spans stay valid."""

# B batch, T steps, L lagged steps, D width, R compression rates.

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.data.batches import Inputs
from whenabouts.methods.s4tlg.settings import S4TLGSettings

SHUFFLES = 16  # The permutations of the channels that the rows of one draw choose among.


@dataclass(frozen=True)
class Perturbation:
    """Holds the random numbers that perturb some rows. They are drawn ahead, so any worker perturbs a row alike."""

    settings: S4TLGSettings
    uniform_N4: Tensor
    shuffle_SD: Tensor

    @classmethod
    def draw(cls, settings: S4TLGSettings, rows: int, width: int, device: torch.device) -> "Perturbation":
        return cls(settings, torch.rand(rows, 4, device=device), torch.rand(SHUFFLES, width, device=device).argsort(1))

    def view(self, inputs: Inputs, rows: Tensor | slice) -> Inputs:
        """Returns the inputs with each video lagged, compressed or unchanged, by the numbers of those rows."""
        kinds, video_BTD, mask_BT = self.settings.perturbations, inputs.video_BTD, inputs.videos.mask_VT
        steps_B = mask_BT.sum(1)
        kind_B, variant_B, size_B, place_B = self.uniform_N4[rows].unbind(1)
        kind_B = (kind_B * (len(kinds) + 1)).long()  # The last kind leaves the video as it is.
        if "compression" in kinds:
            rates = (*self.settings.compression_rates, 1.0)
            rate_B = (variant_B * (len(rates) - 1)).long().where(kind_B == kinds.index("compression"), len(rates) - 1)
            video_BTD = compressed(video_BTD, steps_B, rates, rate_B, p_steps=self.settings.p_steps)
            video_BTD = video_BTD * mask_BT[..., None]
        if "lagging" in kinds:
            length_B = 1 + (size_B * (self.settings.lag_share * steps_B).floor()).long()
            first_B = (place_B * (steps_B - length_B + 1)).long()
            unmoved_D = torch.arange(video_BTD.shape[2], device=video_BTD.device)
            shuffle_BD = self.shuffle_SD[(variant_B * SHUFFLES).long()]
            shuffle_BD = shuffle_BD.where(kind_B[:, None] == kinds.index("lagging"), unmoved_D)
            longest = 1 + int(self.settings.lag_share * video_BTD.shape[1])
            video_BTD = lagged(video_BTD, first_B, length_B, shuffle_BD, longest)
        return replace(inputs, video_BTD=video_BTD)


def lagged(video_BTD: Tensor, first_B: Tensor, length_B: Tensor, shuffle_BD: Tensor, longest: int) -> Tensor:
    """Applies one permutation of the channels to every time step of a short segment of each video."""
    row_B1 = torch.arange(len(video_BTD), device=video_BTD.device)[:, None]
    step_BL = first_B[:, None] + torch.arange(longest, device=video_BTD.device).minimum(length_B[:, None] - 1)
    segment_BLD = video_BTD[row_B1, step_BL].gather(2, shuffle_BD[:, None].expand(-1, longest, -1))
    return video_BTD.index_put((row_B1, step_BL), segment_BLD)


def compressed(
    video_BTD: Tensor, steps_B: Tensor, rates: tuple[float, ...], rate_B: Tensor, *, p_steps: bool
) -> Tensor:
    """Simulates video compression, which keeps the I-steps and interpolates the steps between them.

    Every step becomes the mean of four I-steps, with repeats. A step with no reference to its right uses its left one.
    """
    rows, steps, width = video_BTD.shape
    layout_RT5 = _layouts(steps, rates, video_BTD.device, p_steps=p_steps)
    left_BT2, right_BT2, right_at_BT1 = layout_RT5[rate_B].split(2, dim=2)
    source_BT4 = torch.cat([left_BT2, right_BT2.where(right_at_BT1 < steps_B[:, None, None], left_BT2)], dim=2)
    source_BT4 = source_BT4 + steps * torch.arange(rows, device=video_BTD.device)[:, None, None]
    return F.embedding_bag(source_BT4.view(-1, 4), video_BTD.reshape(-1, width), mode="mean").view_as(video_BTD)


@lru_cache(maxsize=1024)
def _layouts(steps: int, rates: tuple[float, ...], device: torch.device, *, p_steps: bool) -> Tensor:
    return torch.from_numpy(np.stack([_layout(steps, rate, p_steps=p_steps) for rate in rates])).to(device)


def _layout(steps: int, rate: float, *, p_steps: bool) -> np.ndarray:
    """Returns (T, 5): the two I-steps of the reference on a step's left, those on its right, and the right's place."""
    i_steps = [round(k / rate) for k in range(int(steps * rate) + 2)]
    references = {step: (step, step) for step in i_steps}
    for earlier, last, following in zip(i_steps, i_steps[1:], i_steps[2:], strict=False):
        if p_steps and following - last > 1:
            references[(last + following) // 2] = (earlier, last)  # A P-step.
    place_R = np.array(sorted(references))
    source_R2 = np.array([references[place] for place in place_R])
    step_T = np.arange(steps)
    left_T, right_T = np.searchsorted(place_R, step_T, side="right") - 1, np.searchsorted(place_R, step_T)
    return np.column_stack([source_R2[left_T], source_R2[right_T], place_R[right_T]])
