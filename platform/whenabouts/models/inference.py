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
from whenabouts.data.crops import Crop, CropBatch, rows_by_video, whole_video_batches
from whenabouts.models.base import Model

RANKED_SPANS = 5
STEPS_A_BATCH = {"cpu": 4096, "cuda": 65536}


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
    return _collected(module, lambda places: answer(loader.batch(split, rows[places])), batches, loader, shape, shared)


def map_outputs(
    model: Model[Any],
    read: Callable[[Any, Batch], Tensor],
    loader: Loader,
    split: Split,
    shape: tuple[int, ...],
    rows: Indices | None = None,
    *,
    shared: bool = True,
) -> Tensor:
    """`read` of the model's output for each row, on its whole video. A model that can encodes each video once."""
    if model.crop_steps is None:
        return map_rows(model, lambda b: read(model(b.inputs), b), loader, split, shape, rows, shared=shared)
    rows = np.arange(len(split)) if rows is None else rows
    most_steps, video_N, steps_N = STEPS_A_BATCH[loader.device.type], split.video_N[rows], loader.steps(split, rows)

    def of_videos(places: Indices) -> Tensor:
        """Either all the rows fit in one batch, or they are of one video."""
        encoded_VTD, answers = None, []
        for chunk in np.array_split(places, min(len(places), -(-steps_N[places].sum() // most_steps))):
            crops = [Crop(rows[each], 0, steps_N[each[0]]) for each in rows_by_video(chunk, video_N)]
            batch = loader.batch(split, CropBatch.of(crops))
            inputs = batch.inputs
            encoded_VTD = model.encode_video(inputs) if encoded_VTD is None else encoded_VTD
            answers.append(read(model.ground(encoded_VTD, model.encode_text(inputs), inputs), batch))
        return torch.cat(answers)

    return _collected(model, of_videos, whole_video_batches(video_N, steps_N, most_steps), loader, shape, shared)


@torch.no_grad()
def _collected(
    module: nn.Module,
    answer: Callable[[Indices], Tensor],
    batches: list[Indices],
    loader: Loader,
    shape: tuple[int, ...],
    shared: bool,
) -> Tensor:
    shard = Shard.of(len(batches)) if shared else Shard(len(batches))
    answers = torch.zeros(sum(map(len, batches)), *shape, device=loader.device)
    was_training = module.training
    module.eval()
    for places in batches[shard.rank :: shard.workers]:
        answers[torch.from_numpy(places)] = answer(places).float()
    module.train(was_training)
    return shard.sum(answers)


def ranked_spans(
    model: Model[Any], loader: Loader, split: Split, count: int = RANKED_SPANS, *, shared: bool = True
) -> Tensor:
    """(N, count, 3) of (start, end, score), in shares of the video. NaN pads a row that has fewer spans."""

    def answer(output: Any, batch: Batch) -> Tensor:
        ranked_BK3 = model.decode(output, batch.inputs, count)
        return nn.functional.pad(ranked_BK3, (0, 0, 0, count - ranked_BK3.shape[1]), value=torch.nan)

    return map_outputs(model, answer, loader, split, (count, 3), shared=shared)
