"""S4TLG's semi-supervised stage for the models that pick one span, whose batches are of rows."""

# N rows, B own rows, G rows of the global batch, T steps, D width, V validation rows, P pulls.
# Spans are shares of the video.

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from whenabouts.core.arrays import Indices
from whenabouts.core.spans import iou
from whenabouts.data.batches import Batch, shuffled_batches
from whenabouts.data.corpus import Split
from whenabouts.data.windows import RowWindows
from whenabouts.methods.base import Task
from whenabouts.methods.s4tlg.contrasts import cosines, negative_pairs, sentence_cosines, weighted_contrast
from whenabouts.methods.s4tlg.evidence import Evidence
from whenabouts.methods.s4tlg.settings import S4TLGSettings
from whenabouts.methods.s4tlg.stage import SemiStage
from whenabouts.methods.windows import label_in_windows
from whenabouts.models import Model
from whenabouts.models.blocks.discriminant import frame_covariance
from whenabouts.models.blocks.layers import masked_mean
from whenabouts.models.evaluation import map_rows, ranked_spans

COMPARED_SPANS = 64  # The likeliest spans among which the best expected IoU is sought.


class OneSpanStage(SemiStage):
    """The teacher gives each unlabelled row one span, which the evidence revises."""

    def __init__(self, settings: S4TLGSettings, task: Task, model: Model[Any]) -> None:
        super().__init__(settings, task, model)
        self.has_evidence = settings.evidence and settings.pseudo_labels and not task.loader.blind
        if self.has_evidence:
            self.covariance_DD = frame_covariance(task.loader.corpus.videos, task.train.video_N)
            self.best_miou = nn.Buffer(torch.tensor(-1.0))

    def held_spans(self) -> Tensor:
        """Returns the spans and pseudo-labels. A row with neither has NaN, and may get any window."""
        return self.label_N3[:, :2]

    def row_batches(self, rng: np.random.Generator) -> Sequence[Indices]:
        """Returns one pass over the unlabelled rows. Labelled rows fill a share ψ of each batch, and at least one."""
        size, steps_N = self.train_settings.batch_size, self.task.loader.steps(self.task.train)
        if size == 1 or not len(self.unlabelled):
            return super().row_batches(rng)
        share = min(max(1, round(size * len(self.labelled) / len(self.rows))), size - 1)
        unlabelled = shuffled_batches(self.unlabelled, steps_N, size - share, rng)
        labelled = np.resize(rng.permutation(self.labelled), share * len(unlabelled))
        labelled = labelled[np.argsort(steps_N[labelled], kind="stable")].reshape(-1, share)
        by_length = np.argsort(np.argsort([steps_N[rows].max() for rows in unlabelled], kind="stable"))
        return [np.concatenate([labelled[place], rows]) for place, rows in zip(by_length, unlabelled, strict=True)]

    def before_epoch(self, epoch: int) -> None:
        """Labels all unlabelled rows at once, since the teacher does not change within an epoch."""
        task = self.task
        if not self.settings.pseudo_labels:
            return
        if not self.has_evidence:
            self.label_N3[self.unlabelled] = self._label(task.train, self.unlabelled)[:, 0]
            return
        evidence, pulls = Evidence.fit(task, self.label_N3[:, :2], self.covariance_DD), self.settings.teacher_pulls
        pull = pulls[0]
        if len(checked := np.flatnonzero(task.val.exact_N)):
            found_VP2 = self._label(task.val, checked, evidence, pulls)[..., :2].cpu()
            miou_P = iou(found_VP2, task.val.span_N2[checked, None]).mean(0)
            if miou_P.max() <= self.best_miou.cpu():  # Labels that are fitted to earlier labels can drift.
                return
            self.best_miou.copy_(miou_P.max())
            pull = pulls[int(miou_P.argmax())]
        self.label_N3[self.unlabelled] = self._label(task.train, self.unlabelled, evidence, [pull])[:, 0]

    def _label(
        self, split: Split, rows: Indices, evidence: Evidence | None = None, pulls: Sequence[float] = (0,)
    ) -> Tensor:
        """Returns (rows, P, 3): the teacher's span for each row, as the evidence revises it under each pull."""
        loader, perturbation = self.task.loader, self.perturbation(len(split))

        def label(batch: Batch) -> Tensor:
            is_clean = self.settings.teacher_view == "clean"
            view = batch.inputs if is_clean else perturbation.view(batch.inputs, batch.row_B)
            guess_B13 = self.teacher.decode(self.teacher(view), view, 1)
            if evidence is None:
                return guess_B13
            cue_BTC = evidence.cues(view)
            revised = [evidence.spans(cue_BTC, view.timeline, guess_B13[:, 0, :2], pull) for pull in pulls]
            return torch.cat([spans.best(1, COMPARED_SPANS) for spans in revised], dim=1)

        windows = self._teacher_windows(split, rows, evidence)
        return label_in_windows(self.teacher, label, loader, split, (len(pulls), 3), rows, windows)

    def _teacher_windows(self, split: Split, rows: Indices, evidence: Evidence | None) -> RowWindows:
        """Places the one window that the teacher reads of a long video, round the evidence's best span or its own."""

        def best_of_evidence(batch: Batch) -> Tensor:
            assert evidence is not None
            spans = evidence.spans(evidence.cues(batch.inputs), batch.inputs.timeline)
            return spans.best(1, COMPARED_SPANS)[:, 0, :2]

        loader = self.task.loader
        span_N2 = torch.full((len(split), 2), torch.nan)  # A validation row's true span must not place its window.
        if self.window_steps and len(long_rows := rows[loader.steps(split)[rows] > self.window_steps]):
            if evidence is None:
                span_N2[long_rows] = ranked_spans(self.teacher, loader, split.take(long_rows), 1)[:, 0, :2].cpu()
            else:
                span_N2[long_rows] = map_rows(self.teacher, best_of_evidence, loader, split, (2,), long_rows).cpu()
        return self.windows(split, span_N2)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the terms of Eq. 21: the model's own losses against spans and pseudo-labels + β (inter + intra)."""
        settings, shard, view = self.settings, batch.inputs.shard, self.view(batch.inputs)
        video_BTD, text_BMD = self.model.encode_video(view), self.model.encode_text(view)
        span_B2, confidence_B = batch.cut_to_crop(self.label_N3[batch.row_B, :2]), self.label_N3[batch.row_B, 2]
        trusted_B = confidence_B >= settings.confidence_threshold  # False where there is no label.
        losses = self.model.losses(self.model.ground(video_BTD, text_BMD, view), span_B2.nan_to_num(0.5), view)
        terms = {name: term_B * trusted_B for name, term_B in losses.items()}

        negative_BG = negative_pairs(batch)
        if "inter" in settings.contrasts:
            sentence_BD = masked_mean(text_BMD, view.word_mask_BM[:, : text_BMD.shape[1]])
            similarity_BG = sentence_cosines(settings, video_BTD, view.mask_BT, sentence_BD, shard)
            terms["inter"] = weighted_contrast(settings, similarity_BG, negative_BG, shard)
        if "intra" in settings.contrasts:
            other_BTD = self.model.encode_video(self.view(batch.inputs))
            similarity_BG = cosines(masked_mean(video_BTD, view.mask_BT), masked_mean(other_BTD, view.mask_BT), shard)
            terms["intra"] = weighted_contrast(settings, similarity_BG, negative_BG, shard)
        return terms
