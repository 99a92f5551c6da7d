"""Plain training on spans. As a method it is the control that uses exact rows only."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from whenabouts.core.errors import InputError
from whenabouts.data.batches import Batch
from whenabouts.data.corpus import Split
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

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.model.losses(self.model(batch.inputs), self.span_N2[batch.row_B], batch.inputs)

    def pseudo_labels(self) -> Tensor | None:
        return self.label_N3


def require_exact_spans(method: str, train: Split) -> None:
    if not train.exact_N.any():
        raise InputError(
            f"method.name={method} needs rows with an exact span. Raise labels.exact, or learn from clicks."
        )
