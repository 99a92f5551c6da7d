"""Rows as columns of numbers, over packed features and sentences."""

# N rows. A trailing 2 is (start, end) as shares of the video, NaN where the row has no such label.

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from whenabouts.core.arrays import Flags, Indices, Vectors
from whenabouts.core.errors import InputError
from whenabouts.core.progress import tracked
from whenabouts.core.rows import Row
from whenabouts.data.pack import Pack
from whenabouts.encoders.text import TextEncoder
from whenabouts.features.layout import advice_on_widths
from whenabouts.features.preparation import Preparation
from whenabouts.features.source import Features

GOLDEN_RATIO = 0.618034  # Its multiples spread evenly over [0, 1).
FOLDS = 12  # A fit that leaves out a twelfth of the labels is nearly the whole fit.
FOLD_SECONDS = 1800  # Parts of a video that are this far apart count as other footage.


@dataclass(frozen=True)
class Split:
    """All that training knows about a set of rows."""

    video_N: Indices
    sentence_N: Indices
    duration_N: Tensor
    span_N2: Tensor
    clip_N2: Tensor

    @classmethod
    def unlabelled(cls, video_N: Indices, sentence_N: Indices) -> "Split":
        """Builds rows that only ask, for a model that does not read durations."""
        unknown_N2 = torch.full((len(video_N), 2), torch.nan)
        return cls(video_N, sentence_N, torch.ones(len(video_N)), unknown_N2, unknown_N2)

    def __len__(self) -> int:
        return len(self.video_N)

    @cached_property
    def fold_N(self) -> Tensor:
        """Assigns folds for cross-fitting. A video's rows share one, unless it is long or the videos are too few."""
        return self.folds_of(self.label_N2)

    def folds_of(self, span_N2: Tensor) -> Tensor:
        """Returns the fold of the part of its video in which each span has its middle."""
        first_N, parts_N = self._fold_layout
        return (first_N + (span_N2.mean(1).nan_to_num().clamp(max=0.999) * parts_N).long()) % FOLDS

    def fold_parts(self, row: int) -> list[tuple[float, float, int]]:
        """Returns the start, the end and the fold of each part of that row's video."""
        first, parts = (each[row].item() for each in self._fold_layout)
        return [(n / parts, min(1.0, (n + 1) / parts), int(first + n) % FOLDS) for n in range(math.ceil(parts))]

    @cached_property
    def _fold_layout(self) -> tuple[Tensor, Tensor]:
        """Returns the first fold of each row's video, and the number of its parts. The last part may be shorter."""
        names, rank_N = np.unique(self.video_N, return_inverse=True)
        parts = max(1, FOLDS // 2 // max(1, len(names)))
        return parts * torch.from_numpy(rank_N), (self.duration_N / FOLD_SECONDS).clamp(min=parts)

    def __add__(self, other: "Split") -> "Split":
        videos, sentences = np.append(self.video_N, other.video_N), np.append(self.sentence_N, other.sentence_N)
        names = ("duration_N", "span_N2", "clip_N2")
        return Split(videos, sentences, *(torch.cat([getattr(self, name), getattr(other, name)]) for name in names))

    def take(self, rows: Indices) -> "Split":
        """Returns those rows as a split of their own."""
        return Split(*(getattr(self, each.name)[rows] for each in fields(self)))

    @property
    def label_N2(self) -> Tensor:
        """Returns each row's exact span, or else its click or clip."""
        return self.span_N2.where(self.span_N2.isfinite(), self.clip_N2)

    def clips_or_stand_ins(self) -> Tensor:
        """Returns the clips. A row with only a span gets a point in it, to check a labeller and never to train."""
        place_N = (0.5 + GOLDEN_RATIO * torch.arange(len(self))) % 1
        point_N1 = self.span_N2[:, 0].lerp(self.span_N2[:, 1], place_N)[:, None]
        return self.clip_N2.where(self.clip_N2.isfinite(), point_N1)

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
    centring: Pack
    """For each video, a vector: the mean that centring took from its steps, then the scale that it divided them by."""
    sentences: Pack
    video_index: dict[str, int]
    sentence_index: dict[str, int]
    joint_sentences: Pack | None = None
    """Each sentence as a vector in the space of the video's features, where those have one."""
    cluster_vectors: Pack | None = None
    """Each sentence as a vector of another encoder, where the method clusters sentences with one."""
    duration_V: Vectors = field(default_factory=lambda: np.empty(0), kw_only=True)
    """Each video's length in seconds."""

    @classmethod
    def of(
        cls,
        rows: list[Row],
        features: Features,
        text: TextEncoder,
        image_text: TextEncoder | None,
        preparation: Preparation,
    ) -> "Corpus":
        durations = dict(sorted({row.video: row.duration or 0.0 for row in rows}.items()))
        queries = sorted({row.query for row in rows})
        videos = packed_videos(durations, features, preparation)
        sentences = Pack.cached([text.identity, queries], lambda: text.encode(queries))
        joint = Pack.cached([image_text.identity, queries], lambda: image_text.encode(queries)) if image_text else None
        return cls.of_packs(videos, durations, queries, sentences, joint)

    @classmethod
    def of_packs(
        cls, videos: tuple[Pack, Pack], durations: dict[str, float], queries: list[str], text: Pack, joint: Pack | None
    ) -> "Corpus":
        """Joins videos and sentences that are already packed, in the order of `durations` and of `queries`."""
        video_index, sentence_index = ({name: n for n, name in enumerate(names)} for names in (durations, queries))
        return cls(*videos, text, video_index, sentence_index, joint, duration_V=np.array(list(durations.values())))

    def with_cluster_vectors(self, encoder: TextEncoder) -> "Corpus":
        queries = list(self.sentence_index)
        pack = Pack.cached([encoder.identity, queries, "sentence"], lambda: (v[:1] for v in encoder.encode(queries)))
        return replace(self, cluster_vectors=pack)

    @property
    def packs(self) -> list[Pack]:
        packs = (self.videos, self.centring, self.sentences, self.joint_sentences, self.cluster_vectors)
        return [pack for pack in packs if pack]

    def sentence_vectors(self, sentence_N: Indices) -> Tensor:
        return self.sentences.values[torch.from_numpy(self.sentences.starts[sentence_N])].float()

    def joint_vectors(self, sentence_N: Indices) -> Tensor | None:
        """Returns the sentences in the space of the video's features, where those have one."""
        joint = self.joint_sentences
        return joint.values[torch.from_numpy(joint.starts[sentence_N])].float() if joint else None

    def uncentred(self, steps_TD: Tensor, video: int) -> Tensor:
        """Steps of that video, or means of them, as its features had them."""
        mean_D, scale_1 = self.centring[video][0].float().split(steps_TD.shape[1])
        return steps_TD * scale_1 + mean_D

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


def packed_videos(durations: dict[str, float], features: Features, preparation: Preparation) -> tuple[Pack, Pack]:
    """Packs the videos' prepared time steps, and what undoes their centring."""
    centrings: list[Vectors] = []

    def steps() -> Iterator[Vectors]:
        for video, features_TD in _of_one_width(features, list(durations)):
            preparation.refuse_if_too_long(video, len(features_TD), features.timing, durations[video])
            steps_TD, centring_1D = preparation.prepared(features_TD, features.timing, durations[video])
            centrings.append(centring_1D)
            yield steps_TD

    stamps = [[features.stamp(video), duration] for video, duration in durations.items()]
    recipe = [stamps, vars(features.timing), preparation.recipe]
    videos = Pack.cached(recipe, steps)
    centring = Pack.cached([*recipe, "centring"], lambda: centrings or (centrings[-1] for _ in steps()))
    if at_limit := [
        name for name, steps in zip(durations, videos.lengths, strict=True) if steps == preparation.max_steps
    ]:
        longest = max(at_limit, key=durations.__getitem__)
        preparation.warn_if_averaged(longest, len(features.read(longest)), features.timing, durations[longest])
    return videos, centring


def _of_one_width(features: Features, videos: list[str]) -> Iterator[tuple[str, Vectors]]:
    first = None
    for video in tracked(videos, "Packing features"):
        features_TD = features.read(video)
        first = first or features_TD.shape
        if features_TD.shape[1] != first[1]:
            raise InputError(
                f"{features.name}: video {video} is {features_TD.shape[1]} wide, but {videos[0]} is {first[1]} wide."
                + advice_on_widths([first, features_TD.shape])
            )
        yield video, features_TD


def with_exact_spans(label_N3: Tensor, train: Split) -> Tensor:
    """Returns pseudo-labels in which every row that has an exact span keeps it, with full confidence."""
    span_N2 = train.span_N2.to(label_N3.device)
    return torch.where(span_N2[:, :1].isfinite(), nn.functional.pad(span_N2, (0, 1), value=1.0), label_N3)
