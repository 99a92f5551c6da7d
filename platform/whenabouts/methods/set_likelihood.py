"""The likelihood of all that a video's labels say about one sentence, under a distribution over sets of spans.

With the labelled spans y, and a share c of the occurrences labelled, it is Π w(y) · Z_others / Z. Z_others sums the
sets that could lie beside the labelled spans, with each weight multiplied by 1 - c. In a complete pair c is 1,
and no set of Z_others has a member in an absent stretch.
"""

# N training rows, B pairs of a crop and a sentence, L labelled spans, D draws of each, T time steps.

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.arrays import Indices
from whenabouts.core.spans import iou
from whenabouts.data.absences import Absences, pair_keys
from whenabouts.data.batches import Batch
from whenabouts.data.corpus import Split
from whenabouts.spans.distribution import IMPOSSIBLE
from whenabouts.spans.sets import SpanSets, without_empty_set

MIN_DRAWS = 16
STRIDES = (
    1,
    7,
    5,
    11,
)  # Four orders of the same even quantiles, so that the two ends and the two errors are unrelated.
PRESENCE_WEIGHT = 0.3  # At 1 the model blurs where a moment lies, to be surer that there is one.


@dataclass(frozen=True)
class SetTargets:
    """What a stage knows of each training row's span."""

    draw_ND2: Tensor
    """Spans that stand for its posterior, or NaN for a row that may be anywhere."""
    self_weight: float = 0.0
    """α: how far the model's own belief reweighs the draws."""
    hears_unlabelled: bool = False
    """Whether a row with no span is taken to say that its sentence happens at least once."""
    likely_N: Tensor | None = None
    """Where a teacher places such a row. In a video that is cut into crops, that crop must have the sentence."""

    @property
    def span_N2(self) -> Tensor:
        return self.draw_ND2.cpu().median(1).values


class SetLikelihood:
    """Holds the training labels on the host, by video and sentence."""

    def __init__(
        self, train: Split, targets: SetTargets, jitter: float, labelled_share: float, absences: Absences
    ) -> None:
        self.targets, span_N2, pair_N = targets, targets.span_N2, pair_keys(train.video_N, train.sentence_N)
        is_known_N = span_N2[:, 0].isfinite().numpy()
        pairs, place_N = np.unique(pair_N, return_inverse=True)
        known_P = np.bincount(place_N, is_known_N) / np.bincount(place_N)
        self.labelled_share, self.known_share = labelled_share, dict(zip(pairs.tolist(), known_P.tolist(), strict=True))

        self.complete = {*absences.complete_P.tolist(), *absences.pair_A[absences.is_whole_A].tolist()}
        self.absent = defaultdict[int, list[list[float]]](list)
        share_A2 = absences.edge_A2 / absences.steps_A[:, None]
        for pair, stretch in zip(absences.pair_A.tolist(), share_A2.tolist(), strict=True):
            self.absent[pair].append(stretch)
        # Of a pair with only absent stretches, nothing is known outside them.
        self.open_pairs = self.absent.keys() - self.known_share.keys() - self.complete
        self.known_share |= dict.fromkeys(self.open_pairs, 0.0)

        self.likely = defaultdict[int, list[float]](list)
        if targets.likely_N is not None:
            for row in np.flatnonzero(~is_known_N):
                self.likely[int(pair_N[row])].append(float(targets.likely_N[row]))

        rows = np.flatnonzero(is_known_N)
        rows = rows[np.lexsort((span_N2.mean(1).numpy()[rows], pair_N[rows]))]
        is_repeat_L = (np.diff(pair_N[rows]) == 0) & (iou(span_N2[rows[1:]], span_N2[rows[:-1]]) > 1 / 2).numpy()
        rows = np.delete(rows, 1 + np.flatnonzero(is_repeat_L))
        self.pair_L, self.span_L2 = pair_N[rows], span_N2[rows]

        # Each end of a draw is spread by a Laplace distribution, and over its time step.
        draw_D = torch.arange(max(MIN_DRAWS, targets.draw_ND2.shape[1]))
        quantile_D4 = (draw_D[:, None] * torch.tensor(STRIDES) % MIN_DRAWS + 0.5) / MIN_DRAWS - 0.5
        even_D2, self.dither_D2 = quantile_D4.chunk(2, dim=1)
        draw_LD2 = targets.draw_ND2.cpu()[rows][:, draw_D % targets.draw_ND2.shape[1]]
        self.draw_LD2 = draw_LD2 - jitter * even_D2.sign() * (1 - 2 * even_D2.abs()).log() * draw_LD2.diff()

        # A step that two labels shared would be rewarded twice and can be in one span only, so each has its own room.
        middle_L, has_next_L = self.span_L2.mean(1), torch.from_numpy(np.diff(self.pair_L) == 0)
        border_L = ((self.span_L2[:-1, 1] + self.span_L2[1:, 0]) / 2).clamp(middle_L[:-1], middle_L[1:])
        low_L, high_L = F.pad(border_L * has_next_L, (1, 0)), F.pad(border_L.where(has_next_L, 1), (0, 1), value=1.0)
        self.room_L2 = torch.stack([low_L, high_L], dim=1)

        # A room also ends at the nearest absent stretch on each side of what a person marked.
        marked_L = train.label_N2[rows].mean(1)
        marked_L = marked_L.where(marked_L.isfinite(), middle_L)
        for label in np.flatnonzero(np.isin(self.pair_L, absences.pair_A)):
            for start, end in self.absent[int(self.pair_L[label])]:
                if end <= marked_L[label]:
                    self.room_L2[label, 0].clamp_(min=end)
                elif marked_L[label] <= start:
                    self.room_L2[label, 1].clamp_(max=start)

    def __call__(self, sets: SpanSets, batch: Batch) -> dict[str, Tensor]:
        """Returns each pair's loss in two parts: where the sentence happens given that it does, and whether it does."""
        pair_B, device = pair_keys(batch.video_B.cpu().numpy(), batch.sentence_B), sets.start_BT.device
        crop_B2 = torch.tensor([[0.0, 1.0]] * len(pair_B)) if batch.crop_B2 is None else batch.crop_B2.cpu()
        row_L, draw_LD2 = self._in_crops(pair_B, crop_B2, sets.timeline.steps_B.cpu())
        log_w_LD, alpha = sets.log_weight(row_L.to(device), *draw_LD2.to(device).unbind(2)), self.targets.self_weight
        # log E[w^α] / α, whose gradient weighs each draw by w^α.
        log_w_L = ((alpha * log_w_LD).logsumexp(1) - math.log(log_w_LD.shape[1])) / alpha if alpha else log_w_LD.mean(1)
        log_z_B = sets.log_z()
        log_labels_B = torch.zeros_like(log_z_B).index_add(0, row_L.to(device), log_w_L.double())

        known_B = torch.tensor([self.known_share.get(pair, 1.0) for pair in pair_B.tolist()])
        share_B = torch.tensor([1.0 if pair in self.complete else self.labelled_share for pair in pair_B.tolist()])
        log_other_B = (1 - share_B * known_B).log().clamp(min=IMPOSSIBLE)
        has_span_B = row_L.bincount(minlength=len(pair_B)) > 0
        is_here_B = torch.tensor(
            [
                end - start > 0.999 or any(start <= place < end for place in self.likely.get(pair, ()))
                for pair, (start, end) in zip(pair_B.tolist(), crop_B2.tolist(), strict=True)
            ]
        )
        absent_BT = self._absent_steps(pair_B, crop_B2, sets)
        may_happen_B = torch.tensor([pair not in self.open_pairs for pair in pair_B.tolist()])
        if absent_BT is not None:
            may_happen_B &= absent_BT.sum(1) < sets.timeline.steps_B.cpu()
            inside_BTK = sets.inside_BTK.masked_fill(absent_BT.to(device)[..., None], IMPOSSIBLE)
            sets = replace(sets, inside_BTK=inside_BTK)
        needs_one_B = (known_B == 0) & ~has_span_B & is_here_B & may_happen_B & self.targets.hears_unlabelled
        if len(rows := (has_span_B | (log_other_B > IMPOSSIBLE)).nonzero()[:, 0]):
            hull_L2 = torch.stack([draw_LD2[..., 0].amin(1), draw_LD2[..., 1].amax(1)], dim=1)
            beside = (each.to(device) for each in (torch.searchsorted(rows, row_L), hull_L2, log_other_B[rows]))
            others_R = sets[rows.to(device)].log_z_beside(*beside)
            others_R = without_empty_set(others_R.clamp(min=0)).where(needs_one_B[rows].to(device), others_R)
            log_labels_B = log_labels_B.index_add(0, rows.to(device), others_R)

        log_present_B = without_empty_set(log_z_B).where((needs_one_B | has_span_B).to(device), log_labels_B)
        return {
            "spans": log_present_B - log_labels_B,
            "presence": PRESENCE_WEIGHT * (log_z_B - log_present_B),
        }

    def _absent_steps(self, pair_B: Indices, crop_B2: Tensor, sets: SpanSets) -> Tensor | None:
        """Returns (B, T): the time steps in which each pair is absent, or None if no pair has an absent row."""
        if self.absent.keys().isdisjoint(pair_B.tolist()):
            return None
        absent_BT = torch.zeros(sets.start_BT.shape, dtype=torch.bool)
        crops = zip(absent_BT, pair_B.tolist(), crop_B2.tolist(), sets.timeline.steps_B.tolist(), strict=True)
        for absent_T, pair, (low, high), steps in crops:
            for stretch in self.absent.get(pair, ()):
                first, end = (min(max(round((share - low) / (high - low) * steps), 0), steps) for share in stretch)
                absent_T[first:end] = True
        return absent_BT

    def _in_crops(self, pair_B: Indices, crop_B2: Tensor, steps_B: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the row of each label that a crop shows, and the edges of that label's draws there."""
        first_B, end_B = np.searchsorted(self.pair_L, pair_B), np.searchsorted(self.pair_L, pair_B, "right")
        row_L = torch.from_numpy(np.repeat(np.arange(len(pair_B)), end_B - first_B))
        label_L = torch.from_numpy(np.concatenate([np.arange(*each) for each in zip(first_B, end_B, strict=True)]))
        is_seen_L = (self.span_L2[label_L, 0] < crop_B2[row_L, 1]) & (crop_B2[row_L, 0] < self.span_L2[label_L, 1])
        row_L, label_L = row_L[is_seen_L], label_L[is_seen_L]
        steps_L11, crop_L12 = steps_B[row_L, None, None], crop_B2[row_L, None]

        def positions(share_LD2: Tensor) -> Tensor:
            return (share_LD2 - crop_L12[..., :1]) / crop_L12.diff() * steps_L11

        low_L1, high_L1 = positions(self.room_L2[label_L, None]).round().clamp(min=0).minimum(steps_L11).unbind(2)
        start_LD, end_LD = (positions(self.draw_LD2[label_L]) + self.dither_D2).round().unbind(2)
        start_LD, has_room_L = start_LD.clamp(low_L1, high_L1 - 1), (low_L1 < high_L1)[:, 0]
        return row_L[has_room_L], torch.stack([start_LD, end_LD.clamp(start_LD + 1, high_L1)], dim=2).long()[has_room_L]
