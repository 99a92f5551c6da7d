"""S4TLG's semi-supervised stage for the default model, whose batches ask each crop about several sentences."""

# N rows, B own pairs of a crop and a sentence, G pairs of the global batch, V crops, T steps, D width, K draws.

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from whenabouts.data.absences import pair_keys
from whenabouts.data.batches import Batch, Inputs
from whenabouts.data.corpus import Split
from whenabouts.data.crops import CropBatch
from whenabouts.methods.base import Task
from whenabouts.methods.s4tlg.contrasts import cosines, negative_pairs, sentence_cosines, weighted_contrast
from whenabouts.methods.s4tlg.settings import S4TLGSettings
from whenabouts.methods.s4tlg.stage import SemiStage
from whenabouts.methods.set_likelihood import SetTargets
from whenabouts.methods.set_training import SetTraining
from whenabouts.methods.teacher_labels import DRAWS, SELF_WEIGHT, Labels, count_inferred, guessed, inferred
from whenabouts.models.semi_markov import SemiMarkov

WINDOWS = 4  # Of a crop, for Eq. 19. A batch often has one crop, which would have no negative.


class SetStage(SemiStage):
    """Every row says that its sentence happens in its video, and a pseudo-label says where."""

    model: SemiMarkov
    teacher: SemiMarkov

    def __init__(self, settings: S4TLGSettings, task: Task, model: SemiMarkov) -> None:
        super().__init__(settings, task, model)
        self.exact = Labels.exact(task.train, DRAWS)
        self.draw_NK2 = nn.Buffer(self.exact.draw_NK2.clone())
        self.trained_draws = nn.Buffer(torch.tensor(0))  # It stays 0 in a start that is kept.
        self.pair_P = np.unique(pair_keys(task.train.video_N, task.train.sentence_N))
        self.sets, self.fitted_N3 = self._set_training(), self.exact.label_N3
        self.has_teacher = settings.pseudo_labels and len(self.unlabelled) > 0
        self.lacks_labels = self.has_teacher

    @property
    def hears_absent(self) -> bool:
        return len(self.task.absences.rows) > 0

    @property
    def inferred_rows(self) -> int:
        return int(self.trained_draws)

    @property
    def batched_rows(self) -> Split:
        return self.sets.pairs.rows

    def batches(self, rng: np.random.Generator) -> list[CropBatch]:
        """Needs the pseudo-labels, since a row is asked only of the crops that its span reaches into."""
        if self.lacks_labels:
            self._relabel(0)
            self.sets = self._set_training()
        return self.sets.batches(rng)

    def before_epoch(self, epoch: int) -> None:
        """Labels anew before epochs 2, 4, 8 and so on, since that takes as long as an epoch."""
        if not (epoch and self.has_teacher):
            return
        if self.lacks_labels or (epoch > 1 and epoch.bit_count() == 1):
            self._relabel(epoch)
        label_N3 = self.label_N3.cpu().clone()
        if torch.allclose(label_N3, self.fitted_N3, 0, 0, equal_nan=True):  # Not after a restart, which loses the fit.
            return
        self.sets, self.fitted_N3 = self._set_training(), label_N3
        span_N2, loader = label_N3[:, :2].where(self._is_trusted_N1(), torch.nan), self.task.loader
        self.model.evidence.cpu().fit(loader.corpus, self.task.train, span_N2, blind=loader.blind)
        self.model.evidence.to(loader.device)
        self.trained_draws.fill_(count_inferred(self.task.train, self.draw_NK2))

    def _teacher_view(self, epoch: int) -> Callable[[Batch], Inputs] | None:
        if self.settings.teacher_view == "clean":
            return None
        if not epoch:  # The first labels are made before any epoch is seeded.
            torch.manual_seed(self.task.seed)
        perturbation = self.perturbation(len(self.task.train))  # For all rows, so that the workers draw alike.
        return lambda batch: perturbation.view(batch.inputs, batch.row_B)

    def _relabel(self, epoch: int) -> None:
        self.lacks_labels, view = False, self._teacher_view(epoch)
        guess = guessed(self.task, self.teacher, self.exact, view)
        if self.settings.evidence:
            labels = inferred(self.task, self.exact, guess).filled(guess.without_draws())
        else:
            labels = self.exact.filled(Labels(guess.label_N3, guess.label_N3[:, None, :2]))
        self.label_N3.copy_(labels.label_N3)
        self.draw_NK2.copy_(labels.draw_NK2)

    def _is_trusted_N1(self) -> Tensor:
        return self.label_N3[:, 2:].cpu() >= self.settings.confidence_threshold

    def _set_training(self) -> SetTraining:
        draw_NK2 = self.draw_NK2.cpu().where(self._is_trusted_N1()[..., None], torch.nan)
        targets = SetTargets(draw_NK2, SELF_WEIGHT, hears_unlabelled=True, likely_N=self.label_N3[:, :2].cpu().mean(1))
        return SetTraining(self.task, self.model, targets)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the terms of Eq. 21: the likelihood of all labels and pseudo-labels + β (inter + intra)."""
        settings, shard, videos, view = self.settings, batch.inputs.shard, batch.inputs.videos, self.view(batch.inputs)
        (frames, video_VTD), text = self.model.read_video(view), self.model.read_text(view)
        terms = self.sets.losses(self.model.sets(frames, video_VTD, text, view), batch)
        if "inter" in settings.contrasts:
            similarity_VG = sentence_cosines(settings, video_VTD, videos.mask_VT, text.learned_B1D[:, 0], shard)
            is_named_BG = self._is_named(batch)
            inter_B = weighted_contrast(settings, similarity_VG[videos.index_B], ~is_named_BG, shard)
            terms["inter"] = inter_B * is_named_BG[shard.diagonal(inter_B.device)]
        if "intra" in settings.contrasts:
            terms["intra"] = self._intra(batch, video_VTD, self.model.encode_video(self.view(batch.inputs)))
        return terms

    def _is_named(self, batch: Batch) -> Tensor:
        """Returns (B, G): whether a training row names that sentence in that video."""
        sentence_G = batch.inputs.shard.gather(torch.from_numpy(batch.sentence_B).to(batch.video_B.device))
        pair_BG = pair_keys(batch.video_B.cpu().numpy()[:, None], sentence_G.cpu().numpy())
        place_BG = np.searchsorted(self.pair_P, pair_BG).clip(max=len(self.pair_P) - 1)
        return torch.from_numpy(self.pair_P[place_BG] == pair_BG).to(batch.video_B.device)

    def _intra(self, batch: Batch, first_VTD: Tensor, second_VTD: Tensor) -> Tensor:
        """Gives each pair one window of its crop, whose two views must be more alike than other windows."""
        assert batch.crop_B2 is not None
        shard, mask_VT, index_B = batch.inputs.shard, batch.inputs.videos.mask_VT, batch.inputs.videos.index_B
        window_B = torch.arange(shard.total, device=index_B.device)[shard.own] % WINDOWS
        window_VT = WINDOWS * batch.inputs.timeline.indices() // mask_VT.sum(1, keepdim=True)
        member_VWT = window_VT[:, None] == torch.arange(WINDOWS, device=index_B.device)[:, None]
        first_BD, second_BD = ((member_VWT.to(x_VTD) @ x_VTD)[index_B, window_B] for x_VTD in (first_VTD, second_VTD))
        share_B2 = torch.stack([window_B, window_B + 1], dim=1) / WINDOWS
        negative_BG = negative_pairs(replace(batch, crop_B2=batch.in_video(share_B2)))
        return weighted_contrast(self.settings, cosines(first_BD, second_BD, shard), negative_BG, shard)

    def after_epoch(self) -> dict[str, float]:
        metrics = super().after_epoch()
        self.teacher.evidence.load_state_dict(self.model.evidence.state_dict())  # Two fits cannot be averaged.
        return metrics
