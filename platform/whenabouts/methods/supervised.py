"""Plain training on spans. As a method it is the control that uses exact rows only."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from whenabouts.data.batches import Batch, shuffled_batches
from whenabouts.data.corpus import Indices, Split
from whenabouts.errors import InputError
from whenabouts.methods.base import Method, Stage, Task
from whenabouts.models import Model
from whenabouts.models.fusion import Fusion


class Supervised(Method):
    def check(self, train: Split) -> None:
        require_exact_spans(self.name, train)

    def stages(self, task: Task) -> Iterator[Stage]:
        yield SpanStage("supervised", task)


class SpanStage(Stage):
    """Trains the run's model on pseudo-labels if given, else on the exact spans."""

    model: Model[Any]

    def __init__(self, name: str, task: Task, label_N3: Tensor | None = None, fusion: Fusion | None = None) -> None:
        super().__init__(name, task)
        self.label_N3 = label_N3
        self.span_N2 = nn.Buffer((task.train.span_N2 if label_N3 is None else label_N3[:, :2]).clone())
        self.rows = np.flatnonzero(self.span_N2[:, 0].isfinite().cpu())
        self.model = task.new_model(self.span_N2, fusion)

    def batches(self, rng: np.random.Generator) -> list[Indices]:
        return shuffled_batches(self.rows, self.task.loader.steps(self.task.train), self.train_settings.batch_size, rng)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.model.losses(self.model(batch.inputs), self.span_N2[batch.row_B], batch.inputs)

    def pseudo_labels(self) -> Tensor | None:
        return self.label_N3


def require_exact_spans(method: str, train: Split) -> None:
    if not train.exact_N.any():
        raise InputError(
            f"method.name={method} needs rows with an exact span. Raise labels.exact, or learn from clicks."
        )
