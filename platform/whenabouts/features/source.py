"""Per-video feature arrays, checked, of one shape, and found under any usual spelling of a video's id."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whenabouts.core.arrays import Vectors
from whenabouts.core.errors import InputError, some_of
from whenabouts.core.rows import plain_id
from whenabouts.features.containers import SUFFIXES, open_container
from whenabouts.features.origin import MANIFEST, RECORDS, Extracted, Origin
from whenabouts.features.timing import Timing
from whenabouts.io.location import Location, PathLike, listed

MOST_STREAM_GAP = 0.05  # Two streams may differ by this share of their steps, or by two steps.

FeaturePaths = PathLike | Sequence[PathLike]


class Features:
    """One or more containers, whose arrays are joined side by side."""

    def __init__(self, paths: FeaturePaths, timing: Timing) -> None:
        locations = [Location.of(path) for path in listed(paths)]
        self.name = " and ".join(map(str, locations))
        self._containers, self._first = [open_container(location) for location in locations], locations[0]
        self._extracted_as = Origin.read(self._first)
        self.origin = self._extracted_as if len(locations) == 1 else None
        """Set where `extract` made all of each vector, which then shares its space with sentences."""
        self.timing = Timing(self._extracted_as.step_seconds) if self._extracted_as else timing
        self._names = [_by_spelling(container.names) for container in self._containers]

    def videos(self) -> list[str]:
        """Those that every container has."""
        return sorted(filter(self.has, self._containers[0].names))

    def has(self, video: str) -> bool:
        return all(video in names or plain_id(video) in names for names in self._names)

    def require(self, videos: Iterable[str]) -> None:
        if missing := [video for video in videos if not self.has(video)]:
            raise InputError(f"{self.name} has no features for video {some_of(missing)}.")

    def stored_name(self, video: str) -> str:
        """The name that a video's features are stored under, which is the same for every spelling of its id."""
        return self._entries(video)[0][1]

    def stamp(self, video: str) -> object:
        """A value that changes whenever the video's features do, and costs no reading."""
        return [container.stamp(name) for container, name in self._entries(video)]

    def duration(self, video: str, steps: int | None = None) -> float | None:
        record = self.record(video)
        if record or not self.timing.step_seconds:
            return record.duration if record else None
        return self.timing.duration(steps or len(self.read(video)))

    def record(self, video: str) -> Extracted | None:
        return Extracted.read(self._first, self.stored_name(video)) if self._extracted_as else None

    def read(self, video: str) -> Vectors:
        try:
            return _joined(
                [checked_array(each) for source, name in self._entries(video) for each in source.arrays(name)]
            )
        except ValueError as error:
            raise InputError(f"{self.name}, video {video}: {error}.") from error

    def _entries(self, video: str) -> list[tuple[Any, str]]:
        pairs = zip(self._containers, self._names, strict=True)
        return [(container, names.get(video) or names[plain_id(video)]) for container, names in pairs]


def feature_files(paths: FeaturePaths) -> Iterator[Location]:
    """Every file that those features are read from."""
    for location in map(Location.of, listed(paths)):
        yield location
        if location.is_folder():
            yield location / MANIFEST
            yield from (location / info.base_name for info in location.files() if info.extension.lower() in SUFFIXES)
            yield from (location / RECORDS / info.base_name for info in (location / RECORDS).files())


def _by_spelling(names: list[str]) -> dict[str, str]:
    return {plain_id(name): name for name in names} | {name: name for name in names}


def checked_array(array: NDArray[Any]) -> Vectors:
    if array.dtype.kind not in "fiub":
        raise ValueError(f"its features are of type {array.dtype}, not numbers")
    if array.size == 0:
        raise ValueError(f"its features are empty, of shape {array.shape}")
    sizes = [size for size in array.shape if size > 1]
    if array.ndim < 2 or len(sizes) > 2:
        raise ValueError(f"its features have the shape {array.shape}, not (steps, width)")
    if not (np.abs(array) <= np.finfo(np.float16).max).all():
        raise ValueError("its features hold NaN, or a value too large for float16")
    return array.reshape(sizes if len(sizes) == 2 else (len(array), -1))  # A video of one step keeps its time axis.


def _joined(streams: list[Vectors]) -> Vectors:
    """Cut to the shortest, since extractors round a video's end differently."""
    steps = [len(stream) for stream in streams]
    if max(steps) - min(steps) > max(2, MOST_STREAM_GAP * max(steps)):
        raise ValueError(f"its streams have {' and '.join(map(str, steps))} steps, so they cannot be side by side")
    return streams[0] if len(streams) == 1 else np.hstack([stream[: min(steps)] for stream in streams])
