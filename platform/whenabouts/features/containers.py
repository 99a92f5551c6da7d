"""The files that features come in. A container gives each video's array as it was stored, within a size limit."""

import io
import math
import pickle
import zipfile
from pathlib import PurePath
from typing import IO, Any, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from whenabouts.core.errors import InputError, some_of
from whenabouts.io.location import Location

MOST_BYTES = 2**31  # Of one video: 36 hours of 4,096 float32 values a second.
STREAMS = ("_rgb", "_opt", "_flow")
USUAL_KEYS = ("features", "c3d_features")


class Container(Protocol):
    names: list[str]

    def stamp(self, name: str) -> object:
        """A value that changes whenever the video's array does, and costs no reading."""

    def arrays(self, name: str) -> list[NDArray[Any]]:
        """The video's arrays, one for each stream."""


def open_container(location: Location) -> Container:
    if not location.exists():
        raise InputError(f"{location} does not exist. Give a folder of features or an HDF5 file.")
    return Folder(location) if location.is_folder() else HDF5(location)


class Folder:
    """A folder with a feature file for each video.

    `VIDEO.npy`, `.npz` or `.pt`. `VIDEO_rgb` beside `VIDEO_opt` or `VIDEO_flow` are two streams.
    """

    def __init__(self, location: Location) -> None:
        self.location = location
        self._files: dict[str, list[Any]] = {}
        for info in location.files():
            if info.extension.lower() in _LOADERS and not info.base_name.startswith("._"):
                self._files.setdefault(PurePath(info.base_name).stem, []).append(info)
        self._streams = {name: [name] for name in self._files}
        for name in (name.removesuffix(STREAMS[0]) for name in self._files if name.endswith(STREAMS[0])):
            self._streams.setdefault(name, [name + stream for stream in STREAMS if name + stream in self._files])
        self.names = list(self._streams)

    def stamp(self, name: str) -> object:
        return [[info.path, info.size, info.mtime_ns] for stem in self._streams[name] for info in self._files[stem]]

    def arrays(self, name: str) -> list[NDArray[Any]]:
        return [self._load(stem) for stem in self._streams[name]]

    def _load(self, stem: str) -> NDArray[Any]:
        info, *others = self._files[stem]
        if others:
            raise ValueError(f"it has both {info.base_name} and {others[0].base_name}; remove one")
        _within_limit(info.size)
        try:
            return _LOADERS[info.extension.lower()](io.BytesIO((self.location / info.base_name).read_bytes()))
        except (ValueError, EOFError, OSError, RuntimeError, zipfile.BadZipFile) as error:
            raise ValueError(f"{info.base_name} is damaged or is not a plain array: {error!s:.200}") from error


class HDF5:
    """An HDF5 file of features, in which `file[VIDEO]` is the array, or a group that holds it."""

    def __init__(self, location: Location) -> None:
        info = location.info()
        self._stamp = [info.path, info.size, info.mtime_ns]
        try:
            self._file = h5py.File(location.path if location.is_local else location.open(), "r", locking=False)
        except OSError as error:
            raise InputError(f"{location} is neither a folder of features nor a whole HDF5 file: {error}") from error
        self.names = list(self._file)

    def stamp(self, name: str) -> object:
        return [*self._stamp, name]

    def arrays(self, name: str) -> list[NDArray[Any]]:
        try:
            stored = self._file[name]
            if isinstance(stored, h5py.Group):
                stored = stored[_only_key(list(stored))]
            _within_limit(stored.nbytes)
            return [np.asarray(stored[()])]
        except (OSError, KeyError, AttributeError) as error:
            raise ValueError(f"its entry is damaged or is not an array: {error}") from error


def _within_limit(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it claims {size / 2**30:,.1f} GiB, and the limit for one video is {MOST_BYTES >> 30} GiB")


def _only_key(keys: list[str]) -> str:
    if usual := [key for key in keys if key in USUAL_KEYS or len(keys) == 1]:
        return usual[0]
    raise ValueError(f"it holds {some_of(keys) or 'nothing'}; name the array `features`")


def _npy(file: IO[bytes]) -> NDArray[Any]:
    """NumPy sets aside what a header claims before it reads, so the claim is checked first."""
    is_short = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0)(file)
    _within_limit(math.prod(shape) * dtype.itemsize)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _npz(file: IO[bytes]) -> NDArray[Any]:
    with zipfile.ZipFile(file) as archive:
        members = {PurePath(name).stem: name for name in archive.namelist()}
        with archive.open(members[_only_key(list(members))]) as member:
            return _npy(member)


def _pt(file: IO[bytes]) -> NDArray[Any]:
    import torch

    if zipfile.is_zipfile(file):
        _within_limit(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    file.seek(0)
    try:
        tensor = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, LookupError):
        tensor = None
    if not isinstance(tensor, torch.Tensor):
        raise ValueError("only one bare tensor is read from a .pt file, and no pickled object is ever run")
    _within_limit(tensor.numel() * tensor.element_size())
    return tensor.detach().float().numpy()


_LOADERS = {"npy": _npy, "npz": _npz, "pt": _pt}
SUFFIXES = tuple(_LOADERS)
