"""Per-video feature arrays, as users keep them."""

import io
from collections.abc import Iterable

import numpy as np

from whenabouts.data.pack import Vectors
from whenabouts.data.timing import Timing
from whenabouts.errors import InputError, some_of
from whenabouts.storage import Location, PathLike


class Features:
    """A folder that holds `VIDEO.npy`, of shape (steps, width), for each video."""

    def __init__(self, path: PathLike, timing: Timing) -> None:
        self.location = Location.of(path)
        self.timing = timing
        if not self.location.is_folder():
            raise InputError(f"{self.location} is not a folder of features. Check the path.")
        self._files = {info.base_name[:-4]: info for info in self.location.files() if info.extension == "npy"}

    def require(self, videos: Iterable[str]) -> None:
        if missing := [video for video in videos if video not in self._files]:
            raise InputError(f"{self.location} has no features for video {some_of(missing)}.")

    def stamp(self, video: str) -> object:
        """Changes whenever the video's features do, and costs no reading."""
        info = self._files[video]
        return [info.path, info.size, info.mtime_ns]

    def duration(self, video: str) -> float | None:
        return self.timing.duration(len(self.read(video)))

    def read(self, video: str) -> Vectors:
        file = self.location / f"{video}.npy"
        try:
            features_TD = np.load(io.BytesIO(file.read_bytes()), allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(f"{file} is damaged or is not a plain array: {error}") from error
        if features_TD.ndim != 2 or features_TD.size == 0 or features_TD.dtype.kind not in "fiub":
            raise InputError(f"{file} must hold numbers of shape (steps, width), not {features_TD.shape}.")
        if not (np.abs(features_TD) <= np.finfo(np.float16).max).all():
            raise InputError(f"The features of video {video} in {file} hold NaN, or a value too large for float16.")
        return features_TD
