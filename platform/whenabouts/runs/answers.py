"""A model's whole answer to each query: its ranked spans, whether the thing happens, and each occurrence."""

# Q queries, K ranked spans, M candidates, C cues. Spans are shares of the video.

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from whenabouts.core.rows import Prediction, Row
from whenabouts.data.batches import Batch, Loader
from whenabouts.data.corpus import Corpus, Split
from whenabouts.data.crops import rows_by_video
from whenabouts.models import Model
from whenabouts.models.inference import RANKED_SPANS, map_outputs, padded_spans
from whenabouts.models.occurrences import candidate_count, candidates
from whenabouts.models.presence import PRESENCE_CUES, SPAN_CUES, Presence
from whenabouts.scoring.validator import in_seconds

DECIMALS = 4


@dataclass(frozen=True)
class Grounded:
    """What the grounding model says."""

    ranked_QK3: Tensor
    candidate_QM4: Tensor

    @classmethod
    def of(
        cls, model: Model[Any], loader: Loader, split: Split, count: int = RANKED_SPANS, *, shared: bool = True
    ) -> "Grounded":
        most = int(candidate_count(model.facts, loader.steps(split)).max(initial=1))

        def read(output: Any, batch: Batch) -> Tensor:
            ranked = [F.pad(padded_spans(model, output, batch.inputs, count), (0, 1))] if count else []
            return torch.cat([*ranked, candidates(model, output, batch.inputs, most)], dim=1)

        found_QK4 = map_outputs(model, read, loader, split, (count + most, 4), shared=shared).cpu()
        return cls(found_QK4[:, :count, :3], found_QK4[:, count:])

    def cues(self, presence: Presence, corpus: Corpus, split: Split) -> tuple[Tensor, Tensor]:
        """(Q, C) for the video, and (Q, M, C) for each candidate."""
        video_QC = torch.zeros(len(split), len(PRESENCE_CUES))
        span_QMC = torch.zeros(*self.candidate_QM4.shape[:2], len(SPAN_CUES))
        for together in rows_by_video(np.arange(len(split)), split.video_N):
            index = presence.index(corpus, split.video_N[together[:1]])
            for rows in index.passes(together):
                sentence_S, candidate_SM4, place_S = (
                    split.sentence_N[rows],
                    self.candidate_QM4[rows],
                    torch.arange(len(rows)),
                )
                score_WS4 = presence.window_scores(index, corpus, sentence_S)
                video_QC[rows] = presence.video_cues(index, score_WS4, corpus.sentence_vectors(sentence_S))[0]
                inside_SM4 = index.windows.inside(score_WS4, 0 * place_S, place_S, candidate_SM4[..., :2])
                span_QMC[rows] = presence.span_cues(inside_SM4, candidate_SM4, video_QC[rows])
        return video_QC, span_QMC

    def predictions(self, presence: Presence | None, corpus: Corpus, rows_asked: list[Row]) -> list[Prediction]:
        spans = [_as_tuples(each) for each in in_seconds(self.ranked_QK3, rows_asked).tolist()]
        if presence is None:
            return [Prediction(row.id, row.video, row.query, own) for row, own in zip(rows_asked, spans, strict=True)]
        video_QC, span_QMC = self.cues(presence, corpus, corpus.split(rows_asked))
        present_Q = presence.in_video(video_QC).sigmoid()
        p_QM = present_Q[:, None] * presence.at_span(span_QMC).sigmoid()
        moment_QM3 = torch.cat([self.candidate_QM4[..., :2], p_QM[..., None]], dim=2)
        moments = [_likelier_than_not(each) for each in in_seconds(moment_QM3, rows_asked).tolist()]
        return [
            Prediction(row.id, row.video, row.query, own, round(present, DECIMALS), likely)
            for row, own, present, likely in zip(rows_asked, spans, present_Q.tolist(), moments, strict=True)
        ]


def _as_tuples(spans: list[list[float]]) -> tuple[tuple[float, float, float], ...]:
    return tuple((start, end, score) for start, end, score in spans if not math.isnan(start))


def _likelier_than_not(spans: list[list[float]]) -> tuple[tuple[float, float, float], ...]:
    rounded = [(start, end, round(p, DECIMALS)) for start, end, p in spans if start < end]
    return tuple(sorted((span for span in rounded if span[2] > 1 / 2), key=lambda span: -span[2]))
