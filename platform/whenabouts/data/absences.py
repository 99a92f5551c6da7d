"""Holds what the training labels say of where their sentences do not happen, as columns of numbers."""

# A absent rows, P pairs of a video and a sentence.

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from whenabouts.core.arrays import Flags, Indices
from whenabouts.core.rows import Pair, Row
from whenabouts.data.corpus import Corpus, Split


@dataclass(frozen=True)
class Absences:
    """The absent rows, and the pairs in which nothing happens beside the labelled occurrences."""

    rows: Split
    """The video and sentence of each absent row. It holds no times, so that none can be taken for a moment's."""
    edge_A2: Indices
    """The first time step of each row's stretch, and the one after its last."""
    steps_A: Indices
    """The time steps of each row's video."""
    complete_P: Indices
    """The `pair_keys` of the pairs whose every occurrence has a row."""

    @classmethod
    def of(cls, corpus: Corpus, absent: list[Row], complete: Collection[Pair]) -> Self:
        """A stretch takes the time steps whose middles it holds, or else the step of its own middle."""
        rows = corpus.split(absent)
        steps_A = corpus.videos.lengths[rows.video_N]
        share_A2 = np.array([row.absent_stretch for row in absent]).reshape(-1, 2) / rows.duration_N.numpy()[:, None]
        position_A2 = share_A2.clip(0, 1) * steps_A[:, None]
        middle_A1 = np.minimum(np.floor(position_A2.mean(1)), steps_A - 1)[:, None]
        edge_A2 = np.where(np.diff(position_A2.round()) > 0, position_A2.round(), np.c_[middle_A1, middle_A1 + 1])
        places = [(corpus.video_index[video], corpus.sentence_index[query]) for video, query in sorted(complete)]
        complete_P = pair_keys(*np.array(places, dtype=np.int64).reshape(-1, 2).T)
        return cls(rows, edge_A2.astype(np.int64), steps_A, complete_P)

    @classmethod
    def none(cls) -> Self:
        """Builds one with no absent row."""
        empty_A = np.zeros(0, dtype=np.int64)
        rows = Split.unlabelled(empty_A, empty_A)
        return cls(rows, empty_A.reshape(0, 2), empty_A, empty_A)

    @property
    def pair_A(self) -> Indices:
        return pair_keys(self.rows.video_N, self.rows.sentence_N)

    @property
    def is_whole_A(self) -> Flags:
        return np.asarray(np.diff(self.edge_A2)[:, 0] == self.steps_A)


def pair_keys(video_N: Indices, sentence_N: Indices) -> Indices:
    """Numbers each pair of a video and a sentence."""
    return video_N << 32 | sentence_N
