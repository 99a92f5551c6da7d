"""Scores ranked spans against the validation or test rows."""

# N rows, Q queries, K ranked spans. Tensors hold shares of the video, and arrays hold seconds.

import numpy as np
from torch import Tensor

from whenabouts.core.rows import Row, by_query
from whenabouts.scoring.metrics import Floats, Scores, click_lift
from whenabouts.scoring.truth import Truth

DECIMALS = 3


def in_seconds(ranked_NK3: Tensor, rows: list[Row]) -> Floats:
    """(start, end, score) exactly as they are written to files, so that scoring a file gives the same metrics."""
    duration_N11 = np.array([row.duration for row in rows], dtype=float).reshape(-1, 1, 1)
    ranked = ranked_NK3.cpu().double().numpy()
    span_NK2 = np.minimum((ranked[..., :2] * duration_N11).round(DECIMALS), duration_N11)
    return np.concatenate([span_NK2, ranked[..., 2:].round(6)], axis=-1)


class Validator:
    """Scores answers to the validation or test rows, one answer for each query."""

    def __init__(self, rows: list[Row]) -> None:
        groups = by_query(rows)
        self.queries = [group[0] for group in groups]
        self.truth = Truth.of(groups) if any(row.span for row in rows) else None

    def scores(self, ranked_QK3: Tensor) -> Scores | None:
        return self.truth.score(in_seconds(ranked_QK3, self.queries)) if self.truth else None

    def gain(self, ranked_QK3: Tensor, other_QK3: Tensor) -> Scores | None:
        if not self.truth:
            return None
        return self.truth.gain(in_seconds(ranked_QK3, self.queries), in_seconds(other_QK3, self.queries))

    def merit(self, ranked_QK3: Tensor) -> float | None:
        """What models are chosen by: mIoU, or else the lift on clicks."""
        return scores["mIoU"] if (scores := self.scores(ranked_QK3)) else self.click_lift(ranked_QK3)

    def click_lift(self, ranked_QK3: Tensor) -> float | None:
        clicks = [(index, sum(row.clip) / 2, row.duration) for index, row in enumerate(self.queries) if row.clip]
        if not clicks:
            return None
        index_Q, click_Q, duration_Q = map(np.array, zip(*clicks, strict=True))
        return click_lift(in_seconds(ranked_QK3, self.queries)[index_Q, 0, :2], click_Q, duration_Q)
