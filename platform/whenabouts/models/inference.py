"""Runs a function over rows without gradients, shared among the workers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from whenabouts.core.arrays import Indices
from whenabouts.core.collectives import Shard
from whenabouts.data.batches import Batch, Loader, sorted_batches
from whenabouts.data.corpus import Split
from whenabouts.models.base import Model

RANKED_SPANS = 5
STEPS_A_BATCH = {"cpu": 4096, "cuda": 65536}


@torch.no_grad()
def map_rows(
    module: nn.Module,
    answer: Callable[[Batch], Tensor],
    loader: Loader,
    split: Split,
    shape: tuple[int, ...],
    rows: Indices | None = None,
    *,
    shared: bool = True,
) -> Tensor:
    """`answer` for `rows` (by default all) with `module` in eval mode, as (len(rows), *shape) on the device."""
    rows = np.arange(len(split)) if rows is None else rows
    batches = sorted_batches(loader.steps(split)[rows], STEPS_A_BATCH[loader.device.type])
    shard = Shard.of(len(batches)) if shared else Shard(len(batches))
    answers = torch.zeros(len(rows), *shape, device=loader.device)
    was_training = module.training
    module.eval()
    for places in batches[shard.own]:
        answers[torch.from_numpy(places)] = answer(loader.batch(split, rows[places])).float()
    module.train(was_training)
    return shard.sum(answers)


def ranked_spans(
    model: Model[Any], loader: Loader, split: Split, count: int = RANKED_SPANS, *, shared: bool = True
) -> Tensor:
    """(N, count, 3) of (start, end, score), in shares of the video. NaN pads a row that has fewer spans."""

    def answer(batch: Batch) -> Tensor:
        ranked_BK3 = model.decode(model(batch.inputs), batch.inputs, count)
        return nn.functional.pad(ranked_BK3, (0, 0, 0, count - ranked_BK3.shape[1]), value=torch.nan)

    return map_rows(model, answer, loader, split, (count, 3), shared=shared)
