"""Any mix of labels by one rule: each label is evidence about a hidden span, and the model trains on the posterior."""

from collections.abc import Iterator

import torch
from pydantic import PositiveInt

from whenabouts.core.strict_settings import Share
from whenabouts.labellers.from_clicks import labels_and_draws
from whenabouts.methods.base import Method, Stage, Task
from whenabouts.methods.mixed.stages import StudentStage, TeacherStage
from whenabouts.methods.supervised import SpanStage
from whenabouts.methods.teacher_labels import DRAWS, SELF_WEIGHT, Labels


class Mixed(Method):
    """The default method. The symbols are those of docs/mixed.md."""

    self_weight: Share = SELF_WEIGHT
    """α: how far the default model's own belief reweighs a row's draws. At 0 they count alike."""
    draws: PositiveInt = DRAWS
    """The spans that stand for a row's posterior in training. With 1, it is the pseudo-label alone."""

    def stages(self, task: Task) -> Iterator[Stage]:
        if task.train.exact_N.all():
            yield SpanStage("supervised", task)
            return
        labels = _labels_from_clicks(task, self.draws)
        if not labels.label_N3[:, 0].isnan().any():
            yield StudentStage("full", task, labels, self.self_weight)
            return
        teacher = TeacherStage(task, labels, self.self_weight)
        yield teacher
        student = StudentStage("full", task, teacher.labels(), self.self_weight)
        if student.model.settings == teacher.model.settings:
            student.start_from(teacher.model)
        yield student


def _labels_from_clicks(task: Task, count: int) -> Labels:
    """Returns the exact spans, with labels for the rows that have a click or a clip."""
    train = task.train
    exact = Labels.exact(train, count)
    if not train.partial_N.any():
        return exact
    found = Labels.of_first_worker(task, count, lambda: labels_and_draws(task.loader, train, task.val, count))
    is_partial_N1 = torch.from_numpy(train.partial_N[:, None])
    return Labels(
        found.label_N3.where(is_partial_N1, exact.label_N3),
        found.draw_NK2.where(is_partial_N1[..., None], exact.draw_NK2),
    )
