"""What a server was given, loaded once."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Moment, Prediction, Row, plain_id
from whenabouts.features.extracted import video_files
from whenabouts.features.footage import Footage
from whenabouts.io.location import Location
from whenabouts.labels.readers import read_rows
from whenabouts.labels.store import LabelStore
from whenabouts.serving.review import review_queue
from whenabouts.serving.schemas import Offer, VideoEntry

if TYPE_CHECKING:
    from whenabouts.runs.library import Library


@dataclass(frozen=True)
class Given:
    """The arguments of `serve`, with absolute paths."""

    run: str | None = None
    features: tuple[str, ...] = ()
    videos: str | None = None
    labels: str | None = None
    review: str | None = None
    pseudo_labels: Location | None = None
    durations: tuple[str, ...] = ()
    step_seconds: float | None = None


class Service:
    def __init__(self, given: Given) -> None:
        self.files = video_files(Location.of(given.videos)) if given.videos else {}
        self.store = LabelStore(given.labels) if given.labels else None
        self._asked = read_rows(given.review) if given.review else None
        self._pseudo_labels = read_rows(given.pseudo_labels) if given.pseudo_labels and self.store else []
        self.library = _library(given) if given.features else None
        self._durations = {plain_id(v): s for v, s in self.library.durations.items()} if self.library else {}
        self._has_probabilities = self.library is not None and self.library.gives_probabilities
        self._model = Lock()  # A model switches modes as it answers, and one call already uses every core.
        self._stated_duration = cache(self._read_duration)

    def offer(self) -> Offer:
        durations = self._durations | self._labelled_durations()
        videos = [
            VideoEntry(id=video, duration=durations.get(video), has_file=video in self.files)
            for video in sorted(self.files.keys() | self._durations.keys())
        ]
        labels = self.store and str(self.store.path)
        return Offer(
            search=bool(self.library), scores_are_probabilities=self._has_probabilities, labels=labels, videos=videos
        )

    def knows(self, video: str) -> bool:
        return video in self.files or plain_id(video) in self.files or self.has_features(video)

    def has_features(self, video: str) -> bool:
        return plain_id(video) in self._durations

    def search(self, query: str, top: int) -> list[Moment]:
        assert self.library
        with self._model:
            return self.library.search(query, top)

    def predict(self, video: str, query: str) -> Prediction:
        assert self.library
        with self._model:
            return self.library.predict(video, query)

    def with_duration(self, label: Row) -> Row:
        """So that `train` can read the file beside any features."""
        video = plain_id(label.video)
        known = self._labelled_durations().get(video) or self._stated_duration(video) or self._durations.get(video)
        return replace(label, duration=label.duration or known)

    def review_queue(self) -> list[Row]:
        assert self.store
        return [
            row for row in review_queue(self.store.rows(), self._pseudo_labels, self._asked) if self.knows(row.video)
        ]

    def _labelled_durations(self) -> dict[str, float]:
        return {plain_id(row.video): row.duration for row in (self.store.rows() if self.store else []) if row.duration}

    def _read_duration(self, video: str) -> float | None:
        with suppress(InputError):
            return Footage(self.files[video]).stated_duration() if video in self.files else None
        return None


def _library(given: Given) -> "Library":
    from whenabouts.runs.library import Library  # Labelling alone needs no PyTorch.

    library = Library(given.features, given.run, durations=given.durations, step_seconds=given.step_seconds)
    library.preload()
    return library
