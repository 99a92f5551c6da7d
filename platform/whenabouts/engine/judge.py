"""Scores what a stage produces. It holds the hidden spans, so that no method has to."""

# N rows, Q queries, K ranked spans. Tensors hold shares of the video, and arrays hold seconds.

import numpy as np
from torch import Tensor

from whenabouts.data.rows import Row, by_query
from whenabouts.data.truth import Truth
from whenabouts.metrics import Floats, Scores, click_lift

DECIMALS = 3


def in_seconds(ranked_NK3: Tensor, rows: list[Row]) -> Floats:
    """(start, end, score) exactly as they are written to files, so that scoring a file gives the same figures."""
    duration_N11 = np.array([row.duration for row in rows], dtype=float).reshape(-1, 1, 1)
    ranked = ranked_NK3.cpu().double().numpy()
    span_NK2 = np.minimum((ranked[..., :2] * duration_N11).round(DECIMALS), duration_N11)
    return np.concatenate([span_NK2, ranked[..., 2:].round(6)], axis=-1)


class Exam:
    """Validation or test rows, asked once for each query."""

    def __init__(self, rows: list[Row]) -> None:
        groups = by_query(rows)
        self.questions = [group[0] for group in groups]
        self.truth = Truth.of(groups) if any(row.span for row in rows) else None

    def scores(self, ranked_QK3: Tensor) -> Scores | None:
        return self.truth.score(in_seconds(ranked_QK3, self.questions)[..., :2]) if self.truth else None

    def click_lift(self, ranked_QK3: Tensor) -> float | None:
        clicks = [(index, sum(row.clip) / 2, row.duration) for index, row in enumerate(self.questions) if row.clip]
        if not clicks:
            return None
        index_Q, click_Q, duration_Q = map(np.array, zip(*clicks, strict=True))
        return click_lift(in_seconds(ranked_QK3, self.questions)[index_Q, 0, :2], click_Q, duration_Q)


class HiddenSpans:
    """The exact spans that the budget took from the training rows."""

    def __init__(self, visible: list[Row], hidden: list[Row]) -> None:
        self.rows = visible
        self.hidden = hidden
        self.is_hidden_N = np.array([bool(was.span and not now.span) for now, was in zip(visible, hidden, strict=True)])

    def scores(self, label_N3: Tensor) -> Scores | None:
        """Over the hidden rows that have a pseudo-label."""
        chosen, span_Q12 = self._labelled(label_N3)
        return Truth.of([[row] for row in chosen]).score(span_Q12) if chosen else None

    def widths(self, label_N3: Tensor) -> dict[str, float]:
        """Shows widths that collapse, and whether they follow the true widths, as a fixed window's cannot."""
        made_N = np.diff(in_seconds(label_N3[:, None], self.rows)[:, 0, :2])[:, 0]
        made_N = made_N[np.isfinite(made_N) & [row.span is None for row in self.rows]]
        figures = {"width_mean": float(made_N.mean()), "width_std": float(made_N.std())} if len(made_N) else {}
        chosen, span_Q12 = self._labelled(label_N3)
        made_Q, true_Q = np.diff(span_Q12).ravel(), np.diff([row.span or () for row in chosen]).ravel()
        if chosen and made_Q.std() > 0 and true_Q.std() > 0:
            figures["width_correlation"] = float(np.corrcoef(made_Q, true_Q)[0, 1])
        return figures

    def _labelled(self, label_N3: Tensor) -> tuple[list[Row], Floats]:
        span_N12 = in_seconds(label_N3[:, None], self.rows)[..., :2]
        chosen = np.flatnonzero(self.is_hidden_N & np.isfinite(span_N12[:, 0, 0]))
        return [self.hidden[index] for index in chosen], span_N12[chosen]
