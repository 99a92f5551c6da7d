"""Labels the rows that have no time, from a trained teacher and from how a video's sentences crowd each other."""

# N training rows, P pairs of a video and a sentence, K draws. Spans are shares of the video; a trailing 3 adds a score.

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.arrays import Indices
from whenabouts.core.collectives import Shard
from whenabouts.data.absences import pair_keys
from whenabouts.data.batches import Batch, Inputs
from whenabouts.data.corpus import Split, with_exact_spans
from whenabouts.data.crops import rows_by_video
from whenabouts.labellers.untimed.exclusion import crowding
from whenabouts.labellers.untimed.labeller import UntimedLabeller
from whenabouts.methods.base import Task
from whenabouts.models import Model
from whenabouts.models.evaluation import map_distributions, map_rows

DRAWS, SELF_WEIGHT = 32, 0.5  # K and α of docs/mixed.md.
MIN_CROWDING = 0.2  # Below it the untimed labeller knows no more than the teacher, which reads single moments better.
MAX_TAKEN = 0.1  # The share of a guess that may lie on a known span or an absent stretch, since ends are rounded.
MOST_RANKS = 32  # Of the teacher's spans for one sentence in one video. Further rows repeat them.


@dataclass(frozen=True)
class Labels:
    """What is known of each training row's span, with NaN for nothing."""

    label_N3: Tensor
    draw_NK2: Tensor

    @classmethod
    def exact(cls, train: Split, count: int) -> "Labels":
        """Takes each exact span as its own label and as all its draws."""
        label_N3 = with_exact_spans(torch.full((len(train), 3), torch.nan), train)
        return cls(label_N3, train.span_N2[:, None].repeat(1, count, 1))

    @classmethod
    def of_first_worker(cls, task: Task, count: int, label: Callable[[], Tensor]) -> "Labels":
        """Has one worker make the (N, 1 + count, 3) labels and draws, so that all crop alike whatever their CPUs."""
        shard = Shard.of(0)
        found_NK3 = label() if shard.rank == 0 else torch.zeros(len(task.train), 1 + count, 3)
        found_NK3 = shard.sum(found_NK3.to(task.loader.device)).cpu()
        return cls(found_NK3[:, 0], found_NK3[:, 1:, :2])

    def filled(self, other: "Labels") -> "Labels":
        """Returns these labels, with the other's in the rows that have none."""
        is_open_N1 = self.label_N3[:, :1].isnan()
        return Labels(
            other.label_N3.where(is_open_N1, self.label_N3), other.draw_NK2.where(is_open_N1[..., None], self.draw_NK2)
        )

    def without_draws(self) -> "Labels":
        """Returns labels that the default model takes only as a hint, since its own guesses teach it nothing."""
        return Labels(self.label_N3, torch.full_like(self.draw_NK2, torch.nan))


def guessed(task: Task, teacher: Model[Any], known: Labels, view: Callable[[Batch], Inputs] | None = None) -> Labels:
    """Returns the teacher's answers for the rows with no label.

    The n-th row of a pair gets the n-th best span that is still free, and NaN if none is.
    """
    train, count = task.train, known.draw_NK2.shape[1]
    label_N3, draw_NK2 = torch.full((len(train), 3), torch.nan), torch.full((len(train), count, 2), torch.nan)
    pair_N = pair_keys(train.video_N, train.sentence_N)
    pairs, taken = rows_by_video(np.flatnonzero(known.label_N3[:, 0].isnan()), pair_N), _taken(task, known, pair_N)
    first_P = np.array([rows[0] for rows in pairs])
    ranks = MOST_RANKS if taken.keys() & set(pair_N[first_P]) else min(max(map(len, pairs)), MOST_RANKS)

    def read(belief: Any, _rows: Tensor) -> Tensor:
        best_BR3 = belief.best(ranks)
        draw_BK3 = best_BR3[:, :1] if count == 1 else F.pad(belief.draws(count), (0, 1))
        return torch.cat([F.pad(best_BR3, (0, 0, 0, ranks - best_BR3.shape[1]), value=torch.nan), draw_BK3], dim=1)

    where = task.loader, train, (ranks + count, 3), first_P
    if view is None:
        found_PK3 = map_distributions(teacher, read, *where)
    else:
        found_PK3 = map_rows(teacher, lambda b: read(teacher.distribution(teacher(view(b))), b.row_B), *where)
    for rows, found_K3 in zip(pairs, found_PK3.cpu(), strict=True):
        best_R3, taken_M2 = found_K3[:ranks], taken.get(pair_N[rows[0]], torch.zeros(0, 2))
        start_R1, end_R1 = best_R3[:, :1], best_R3[:, 1:2]
        shared_RM = (end_R1.minimum(taken_M2[:, 1]) - start_R1.maximum(taken_M2[:, 0])).clamp(min=0)
        if len(free_R3 := best_R3[shared_RM.sum(1) <= MAX_TAKEN * (end_R1 - start_R1)[:, 0]]):
            label_N3[rows], draw_NK2[rows] = free_R3[np.arange(len(rows)) % len(free_R3)], found_K3[ranks:, :2]
    return Labels(label_N3, draw_NK2)


def _taken(task: Task, known: Labels, pair_N: Indices) -> dict[int, Tensor]:
    """Returns the stretches of each pair that hold a known span, or in which its sentence is absent."""
    absences = task.absences
    absent_A2 = torch.from_numpy(absences.edge_A2 / absences.steps_A[:, None]).float()
    span_M2, pair_M = torch.cat([known.label_N3[:, :2], absent_A2]), np.append(pair_N, absences.pair_A)
    return {pair_M[rows[0]]: span_M2[rows] for rows in rows_by_video(np.flatnonzero(span_M2[:, 0].isfinite()), pair_M)}


def inferred(task: Task, known: Labels, guess: Labels) -> Labels:
    """Adds the untimed labeller's spans to the known ones, if the videos are crowded enough for it."""
    span_N2, count = known.label_N3[:, :2].where(known.draw_NK2[:, 0].isfinite(), torch.nan), known.draw_NK2.shape[1]
    if task.loader.blind or crowding(task.train, task.val, span_N2) < MIN_CROWDING:
        return known

    def label() -> Tensor:
        labeller = UntimedLabeller(task.loader, task.train, task.val, span_N2, task.absences, guess.draw_NK2)
        return labeller.labels_and_draws(count)

    return known.filled(Labels.of_first_worker(task, count, label))


def count_inferred(train: Split, draw_NK2: Tensor) -> int:
    """Returns how many of the rows with no label have draws."""
    return int(draw_NK2[train.label_N2[:, 0].isnan(), 0, 0].isfinite().sum())
