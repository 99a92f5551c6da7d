"""What S4TLG's semi-supervised stage has with any model: a teacher, its pseudo-labels and the perturbed views."""

# N rows, U those with no exact span.

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from whenabouts.data.batches import Inputs
from whenabouts.data.corpus import with_exact_spans
from whenabouts.methods.base import Stage, Task
from whenabouts.methods.s4tlg.perturb import Perturbation
from whenabouts.methods.s4tlg.settings import S4TLGSettings
from whenabouts.models import Model


class SemiStage(Stage):
    """Trains on all rows, with the teacher's spans and the contrastive losses (section 3.5, Eq. 21)."""

    model: Model[Any]

    def __init__(self, settings: S4TLGSettings, task: Task, model: Model[Any]) -> None:
        super().__init__("semi", task, np.arange(len(task.train)))
        self.settings, self.model, self.teacher = settings, model, deepcopy(model).requires_grad_(False)
        self.may_keep_start = settings.keep_start
        self.labelled, self.unlabelled = np.flatnonzero(task.train.exact_N), np.flatnonzero(~task.train.exact_N)
        self.label_N3 = nn.Buffer(with_exact_spans(torch.full((len(task.train), 3), torch.nan), task.train))

    def epochs(self, steps_an_epoch: int) -> int:
        return self.settings.epochs or super().epochs(steps_an_epoch)

    def after_epoch(self) -> dict[str, float]:
        for kept, new in zip(self.teacher.state_dict().values(), self.model.state_dict().values(), strict=True):
            kept.copy_(new.lerp(kept, self.settings.teacher_momentum) if new.is_floating_point() else new)
        trusted_U = self.label_N3[self.unlabelled, 2] >= self.settings.confidence_threshold
        return {"trusted_share": float(trusted_U.float().mean())} if len(trusted_U) else {}

    def pseudo_labels(self) -> Tensor | None:
        return self.label_N3 if self.settings.pseudo_labels else None

    def perturbation(self, rows: int) -> Perturbation:
        return Perturbation.draw(self.settings, rows, self.task.loader.corpus.videos.width, self.label_N3.device)

    def view(self, inputs: Inputs) -> Inputs:
        """Returns the inputs with each video or crop perturbed at random."""
        shard = inputs.videos.shard
        return self.perturbation(shard.total).view(inputs, shard.own)
