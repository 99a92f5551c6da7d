"""Plain training on spans. As a method it is the control that uses exact rows only."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from whenabouts.core.arrays import Indices
from whenabouts.core.errors import InputError
from whenabouts.data.batches import Batch
from whenabouts.data.corpus import Split
from whenabouts.data.crops import CropBatch, random_crops, rows_by_video, training_batches
from whenabouts.methods.base import Method, Stage, Task
from whenabouts.models import Model
from whenabouts.models.blocks.fusion import Fusion


class Supervised(Method):
    def check(self, task: Task) -> None:
        require_exact_spans(self.name, task.train)

    def stages(self, task: Task) -> Iterator[Stage]:
        yield SpanStage("supervised", task)


class SpanStage(Stage):
    """Trains the run's model on pseudo-labels if given, else on the exact spans."""

    model: Model[Any]

    def __init__(self, name: str, task: Task, label_N3: Tensor | None = None, fusion: Fusion | None = None) -> None:
        span_N2 = task.train.span_N2 if label_N3 is None else label_N3[:, :2]
        super().__init__(name, task, np.flatnonzero(span_N2[:, 0].isfinite().cpu()))
        self.label_N3, self.span_N2 = label_N3, nn.Buffer(span_N2.clone())
        self.model = task.new_model(span_N2, fusion)

    def batches(self, rng: np.random.Generator) -> Sequence[Indices | CropBatch]:
        if self.model.crop_steps is None:
            return super().batches(rng)
        settings, steps_N = self.train_settings, self.task.loader.steps(self.task.train)
        position_N2 = self.span_N2.nan_to_num().cpu().numpy() * steps_N[:, None]
        span_N2 = np.stack([np.floor(position_N2[:, 0]), np.ceil(position_N2[:, 1]).clip(max=steps_N)], 1).astype(int)
        crops = [
            crop
            for rows in rows_by_video(self.rows, self.task.train.video_N)
            for crop in random_crops(rows, span_N2, steps_N[rows[0]], self.model.crop_steps, rng)
        ]
        return training_batches(crops, settings.batch_size, settings.batch_steps, rng)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        span_B2 = batch.in_crop(self.span_N2[batch.row_B, None])[:, 0]
        return self.model.losses(self.model(batch.inputs), span_B2, batch.inputs)

    def pseudo_labels(self) -> Tensor | None:
        return self.label_N3


def require_exact_spans(method: str, train: Split) -> None:
    if not train.exact_N.any():
        raise InputError(
            f"method.name={method} needs rows with an exact span. Raise labels.exact, or learn from clicks."
        )
