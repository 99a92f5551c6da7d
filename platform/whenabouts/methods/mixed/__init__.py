"""Any mix of labels by one rule: each label is evidence about a hidden span, and the model trains on the posterior."""

from collections.abc import Iterator

import torch
from torch import Tensor

from whenabouts.core.collectives import Shard
from whenabouts.data.corpus import with_exact_spans
from whenabouts.methods.base import Stage, Task
from whenabouts.methods.mixed.joint.labeller import JointLabeller
from whenabouts.methods.mixed.posterior import PosteriorStage
from whenabouts.methods.mixed.settings import MixedSettings
from whenabouts.methods.mixed.stages import StudentStage, TeacherStage
from whenabouts.methods.supervised import SpanStage
from whenabouts.models.pyramid import Pyramid


class Mixed(MixedSettings):
    def stages(self, task: Task) -> Iterator[Stage]:
        if task.train.exact_N.all():
            yield SpanStage("supervised", task)
            return
        if self.teacher == "posterior":
            posterior = PosteriorStage(self, task)
            yield posterior
            yield StudentStage("full", self, task, *posterior.labels_and_draws())
            return
        label_N3, draw_NK2 = _labels_from_clicks(task, self.draws)
        if not label_N3[:, 0].isnan().any():
            yield StudentStage("full", self, task, label_N3, draw_NK2)
            return
        teacher = TeacherStage(self, task, label_N3, draw_NK2)
        yield teacher
        student = StudentStage("full", self, task, *teacher.labels_and_draws())
        if isinstance(student.model, Pyramid):
            student.start_from(teacher.model)
        yield student


def _labels_from_clicks(task: Task, count: int) -> tuple[Tensor, Tensor]:
    """(N, 3) labels and (N, K, 2) draws. An exact span is its own, and an unlabelled row has NaN."""
    train, shard = task.train, Shard.of(0)
    found_NK3 = torch.zeros(len(train), 1 + count, 3)
    if train.partial_N.any() and shard.rank == 0:  # One worker labels, so that all crop alike whatever their CPUs.
        found_NK3 = JointLabeller(task).labels_and_draws(count)
    found_NK3 = shard.sum(found_NK3.to(task.loader.device)).cpu()
    is_partial_N1 = torch.from_numpy(train.partial_N[:, None])
    label_N3 = with_exact_spans(found_NK3[:, 0].where(is_partial_N1, torch.nan), train)
    return label_N3, found_NK3[:, 1:, :2].where(is_partial_N1[..., None], train.span_N2[:, None])
