"""A logistic regression on a few cues, which stays near sensible weights where it has few examples."""

# N examples, C cues.

import torch
from torch import Tensor, nn

from whenabouts.core.fitting import minimise

WEIGHT_SPREAD, BIAS_SPREAD = 1.0, 3.0  # Of the Gaussian prior round the usual values.


class Logistic(nn.Module):
    def __init__(self, usual_weights: list[float], usual_bias: float) -> None:
        super().__init__()
        self.weight_C, self.bias = nn.Buffer(torch.tensor(usual_weights)), nn.Buffer(torch.tensor(usual_bias))

    def forward(self, cue_NC: Tensor) -> Tensor:
        """The log odds."""
        return cue_NC @ self.weight_C + self.bias

    def fit(self, cue_NC: Tensor, labelled_N: Tensor, labelled_share: float = 1.0) -> None:
        """`labelled_N` is from 0 to 1. Only `labelled_share` of what is true is taken to be labelled so."""
        if not len(cue_NC):
            return
        mean_C, usual_N = cue_NC.mean(0), self(cue_NC).double()
        centred_NC = (cue_NC - mean_C).double()
        change_C, shift = (torch.zeros(shape, dtype=torch.float64, requires_grad=True) for shape in (len(mean_C), ()))

        def loss() -> Tensor:
            p_N = (labelled_share * (usual_N + centred_NC @ change_C + shift).sigmoid()).clamp(1e-12, 1 - 1e-12)
            surprise = -(labelled_N * p_N.log() + (1 - labelled_N) * (-p_N).log1p()).sum()
            return surprise + (change_C / WEIGHT_SPREAD).square().sum() / 2 + (shift / BIAS_SPREAD).square() / 2

        minimise(loss, [change_C, shift])
        self.weight_C.add_(change_C.detach().float())
        self.bias.add_(shift.item() - mean_C @ change_C.detach().float())
