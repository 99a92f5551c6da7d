"""Scores pseudo-labels against the exact spans that the budget hides."""

# N rows, Q those with a hidden span and a pseudo-label. Tensors hold shares of the video, and arrays hold seconds.

from collections import defaultdict

import numpy as np
from torch import Tensor

from whenabouts.core.arrays import Indices
from whenabouts.core.rows import Row
from whenabouts.scoring.metrics import Floats, Scores, overlap
from whenabouts.scoring.truth import Truth
from whenabouts.scoring.validator import in_seconds


class HiddenSpans:
    """The exact spans that the budget took from the training rows."""

    def __init__(self, visible: list[Row], hidden: list[Row]) -> None:
        self.rows = visible
        self._hidden = hidden
        self.is_hidden_N = np.array([bool(was.span and not now.span) for now, was in zip(visible, hidden, strict=True)])

    def __len__(self) -> int:
        return int(self.is_hidden_N.sum())

    def scores(self, label_N3: Tensor) -> Scores | None:
        """Returns the scores of the pseudo-labels, over the hidden rows that have one."""
        chosen, span_Q12 = self._labelled(label_N3)
        return Truth.of([[row] for row in chosen]).score(span_Q12) if chosen else None

    def gain(self, label_N3: Tensor, other_N3: Tensor) -> Scores | None:
        """Returns the gain in mIoU over other pseudo-labels, on the hidden rows that both have."""
        is_shared_N1 = (label_N3[:, :1].cpu() + other_N3[:, :1]).isfinite()
        (chosen, ours_Q12), (_, theirs_Q12) = (
            self._labelled(each.cpu().where(is_shared_N1, np.nan)) for each in (label_N3, other_N3)
        )
        return Truth.of([[row] for row in chosen]).gain(ours_Q12, theirs_Q12) if chosen else None

    def widths(self, label_N3: Tensor) -> dict[str, float]:
        """Returns the mean and spread of the pseudo-labels' widths, and their correlation with the true ones.

        A spread near 0 shows that the widths have collapsed. A fixed window has no correlation.
        """
        made_N = np.diff(in_seconds(label_N3[:, None], self.rows)[:, 0, :2])[:, 0]
        made_N = made_N[np.isfinite(made_N) & [row.span is None for row in self.rows]]
        metrics = {"width_mean": float(made_N.mean()), "width_std": float(made_N.std())} if len(made_N) else {}
        chosen, span_Q12 = self._labelled(label_N3)
        made_Q, true_Q = np.diff(span_Q12).ravel(), np.diff([row.span or () for row in chosen]).ravel()
        if chosen and made_Q.std() > 0 and true_Q.std() > 0:
            metrics["width_correlation"] = float(np.corrcoef(made_Q, true_Q)[0, 1])
        return metrics

    def _labelled(self, label_N3: Tensor) -> tuple[list[Row], Floats]:
        span_N12 = in_seconds(label_N3[:, None], self.rows)[..., :2]
        chosen = np.flatnonzero(self.is_hidden_N & np.isfinite(span_N12[:, 0, 0]))
        return [self._hidden[index] for index in chosen], self._matched(span_N12, chosen)[chosen]

    def _matched(self, span_N12: Floats, chosen: Indices) -> Floats:
        """Orders the pseudo-labels of rows that nothing tells apart, for the most overlap with the hidden spans."""
        alike = defaultdict[tuple[str, str], list[int]](list)
        for index in chosen.tolist():
            if not (row := self.rows[index]).clip:
                alike[row.video, row.query].append(index)
        matched_N12 = span_N12.copy()
        for rows in (each for each in alike.values() if len(each) > 1):
            from scipy.optimize import linear_sum_assignment  # Few runs need it, and it is slow to import.

            true_R12 = np.array([[self._hidden[index].span] for index in rows])
            _, order_R = linear_sum_assignment(overlap(true_R12, span_N12[rows, 0]), maximize=True)
            matched_N12[rows] = span_N12[rows][order_R]
        return matched_N12
