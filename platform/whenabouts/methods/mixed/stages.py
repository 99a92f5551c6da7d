"""Models that train on draws from each row's posterior, so that they learn its doubt as well."""

# N rows, B batch, K draws. Spans are shares of the video; a trailing 3 adds a confidence.

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from whenabouts.data.batches import Batch
from whenabouts.labellers.joint.chain import best_span
from whenabouts.methods.base import Task
from whenabouts.methods.set_likelihood import SetTargets
from whenabouts.methods.supervised import SpanStage
from whenabouts.methods.teacher_labels import Labels, count_inferred, guessed, inferred
from whenabouts.models.evaluation import map_crops
from whenabouts.models.pyramid import PyramidSettings
from whenabouts.spans.distribution import SpanDistribution


class StudentStage(SpanStage):
    """Trains the run's model on every row that has draws."""

    label_N3: Tensor

    def __init__(self, name: str, task: Task, labels: Labels, self_weight: float) -> None:
        super().__init__(name, task, labels.label_N3)
        self.self_weight = self_weight
        self.draw_NK2 = nn.Buffer(labels.draw_NK2, persistent=False)  # A resumed run makes them again.

    @property
    def inferred_rows(self) -> int:
        return count_inferred(self.task.train, self.draw_NK2)

    def set_targets(self) -> SetTargets:
        likely_N = self.span_N2.cpu().mean(1)
        return SetTargets(self.draw_NK2.cpu(), self.self_weight, hears_unlabelled=True, likely_N=likely_N)

    def start_from(self, teacher: nn.Module) -> None:
        """Takes the teacher's weights. The discriminant stays, since it has seen the pseudo-labels as well."""
        self.model.load_state_dict(dict(teacher.named_parameters()), strict=False)
        self.may_keep_start = True

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.sets:
            return super().forward(batch)
        draw_BK2, label_B12 = batch.in_crop(self.draw_NK2[batch.row_B]), batch.in_crop(self.span_N2[batch.row_B, None])
        is_seen_BK1 = (draw_BK2[..., :1] < 1) & (draw_BK2[..., 1:] > 0)  # A crop holds the label, but not every draw.
        draw_BK2 = draw_BK2.where(is_seen_BK1, label_B12)
        return self.model.posterior_losses(self.model(batch.inputs), draw_BK2, batch.inputs, self.self_weight)

    def belief(self, output: Any) -> SpanDistribution:
        belief = self.model.distribution(output)
        assert belief is not None, "A model that trains on crops gives every span a probability."
        return belief

    def final_pseudo_labels(self) -> Tensor | None:
        """Chooses the clicks' labels again, from the draws as the trained model weighs them."""
        has_draws_N = self.draw_NK2[:, 0, 0].isfinite().cpu().numpy()
        rows, crop_steps = np.flatnonzero(self.task.train.partial_N & has_draws_N), self.model.crop_steps
        if not (crop_steps and self.self_weight and len(rows)):
            return self.label_N3

        def choose(batch: Batch) -> Tensor:
            draw_BK2, belief = self.draw_NK2[batch.row_B], self.belief(self.model(batch.inputs))
            return best_span(draw_BK2, (self.self_weight * belief.log_p(batch.in_crop(draw_BK2))).softmax(1))

        # A row's draws compete only with each other, so a crop round them is enough.
        batches = self.crop_batches(rows, crop_steps, np.random.default_rng(0))
        label_N3 = self.label_N3.clone()
        label_N3[rows] = map_crops(self.model, choose, self.task.loader, self.task.train, (3,), batches)[rows].cpu()
        return label_N3


class TeacherStage(StudentStage):
    """Learns from the labelled rows, and then labels the others. A model that cannot has `pyramid` stand in."""

    share_of_epochs = 0.5

    def __init__(self, task: Task, labels: Labels, self_weight: float) -> None:
        if task.model_settings.name not in ("semi_markov", "pyramid"):
            task = replace(task, model_settings=PyramidSettings(name="pyramid", blind=task.model_settings.blind))
        super().__init__("teacher", task, labels, self_weight)

    def pseudo_labels(self) -> None:
        """Returns none, since it makes its labels once it has finished."""

    def labels(self) -> Labels:
        """Returns its own labels and draws, with those of the unlabelled rows filled in."""
        known = Labels(self.label_N3, self.draw_NK2.cpu())
        guess = guessed(self.task, self.model, known)
        return inferred(self.task, known, guess).filled(guess.without_draws() if self.sets else guess)
