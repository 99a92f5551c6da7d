"""Rows as columns of numbers, over packed features and sentences."""

# N rows. A trailing 2 is (start, end) as shares of the video, NaN where the row has no such label.

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from whenabouts.data.features import Features
from whenabouts.data.pack import Pack, Vectors
from whenabouts.data.plausibility import differs
from whenabouts.data.preparation import Preparation
from whenabouts.data.rows import Row
from whenabouts.data.text import TextEncoder
from whenabouts.errors import InputError, some_of
from whenabouts.progress import tracked, warn

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Split:
    """All that training knows about a set of rows."""

    video_N: Indices
    sentence_N: Indices
    duration_N: Tensor
    span_N2: Tensor
    clip_N2: Tensor

    def __len__(self) -> int:
        return len(self.video_N)

    @property
    def exact_N(self) -> Flags:
        return self.span_N2[:, 0].isfinite().numpy()

    @property
    def clicked_N(self) -> Flags:
        """Rows that have a click or a clip, whether or not they also have a span."""
        return self.clip_N2[:, 0].isfinite().numpy()

    @property
    def partial_N(self) -> Flags:
        """Rows whose only label is a click or a clip."""
        return self.clicked_N & ~self.exact_N


@dataclass(frozen=True)
class Corpus:
    """Every video and every distinct sentence of a run, each packed once."""

    videos: Pack
    sentences: Pack
    video_index: dict[str, int]
    sentence_index: dict[str, int]
    probes: Pack | None = None
    """Each sentence as a vector in the space of the video's features, where those have one."""
    cluster_vectors: Pack | None = None
    """Each sentence as a vector of another encoder, where the method clusters sentences with one."""

    @classmethod
    def of(
        cls, rows: list[Row], features: Features, text: TextEncoder, probe: TextEncoder | None, preparation: Preparation
    ) -> "Corpus":
        durations = dict(sorted({row.video: row.duration or 0.0 for row in rows}.items()))
        queries = sorted({row.query for row in rows})

        def prepared() -> Iterator[Vectors]:
            for video, features_TD in _of_one_width(features, list(durations)):
                yield preparation.prepared(features_TD, features.timing, durations[video])

        stamps = [[features.stamp(video), duration] for video, duration in durations.items()]
        return cls(
            Pack.cached([stamps, vars(features.timing), preparation.recipe], prepared),
            Pack.cached([text.identity, queries], lambda: text.encode(queries)),
            {video: index for index, video in enumerate(durations)},
            {query: index for index, query in enumerate(queries)},
            Pack.cached([probe.identity, queries], lambda: probe.encode(queries)) if probe else None,
        )

    def with_cluster_vectors(self, encoder: TextEncoder) -> "Corpus":
        queries = list(self.sentence_index)
        pack = Pack.cached([encoder.identity, queries, "sentence"], lambda: (v[:1] for v in encoder.encode(queries)))
        return replace(self, cluster_vectors=pack)

    @property
    def packs(self) -> list[Pack]:
        return [pack for pack in (self.videos, self.sentences, self.probes, self.cluster_vectors) if pack]

    def split(self, rows: list[Row]) -> Split:
        duration_N = np.array([row.duration for row in rows], dtype=float)

        def shares(seconds: list[tuple[float, float] | None]) -> Tensor:
            seconds_N2 = np.array([pair or (np.nan, np.nan) for pair in seconds]).reshape(-1, 2)
            return torch.from_numpy(seconds_N2 / duration_N[:, None]).float()

        return Split(
            np.array([self.video_index[row.video] for row in rows], dtype=np.int64),
            np.array([self.sentence_index[row.query] for row in rows], dtype=np.int64),
            torch.from_numpy(duration_N).float(),
            shares([row.span for row in rows]),
            shares([row.clip for row in rows]),
        )


def with_durations(rows: list[Row], features: Features) -> list[Row]:
    """Fills in each duration that a row lacks, from the video's other rows or else from its features."""
    features.require(dict.fromkeys(row.video for row in rows))
    known = {row.video: row.duration for row in rows if row.duration is not None}
    _check_against_extracted(known, features)
    for row in rows:
        if row.video not in known:
            if (duration := features.duration(row.video)) is None:
                raise InputError(f"Video {row.video} has no duration. Add a duration column, or set data.step_seconds.")
            known[row.video] = duration
    return [replace(row, duration=known[row.video]) if row.duration is None else row for row in rows]


def _check_against_extracted(durations: dict[str, float], features: Features) -> None:
    wrong = [
        f"{video} ({duration:g} s, not {record.duration:g} s)"
        for video, duration in durations.items()
        if (record := features.record(video)) and differs(duration, record.duration)
    ]
    if wrong:
        warn(f"The labels give a duration that the extracted video does not have: {some_of(wrong, 3)}.")


def _of_one_width(features: Features, videos: list[str]) -> Iterator[tuple[str, Vectors]]:
    width = None
    for video in tracked(videos, "Packing features"):
        features_TD = features.read(video)
        width = width or features_TD.shape[1]
        if features_TD.shape[1] != width:
            raise InputError(
                f"{features.name}: video {video} is {features_TD.shape[1]} wide, but {videos[0]} is {width} wide."
            )
        yield video, features_TD
