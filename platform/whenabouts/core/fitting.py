"""Fits a few weights to a smooth loss."""

from collections.abc import Callable

import torch
from torch import Tensor

ITERATIONS = 25


def minimise(loss: Callable[[], Tensor], weights: list[Tensor]) -> None:
    optimiser = torch.optim.LBFGS(weights, max_iter=ITERATIONS, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value.detach()

    optimiser.step(closure)
