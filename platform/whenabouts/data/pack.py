"""Many sequences of vectors in one memory-mapped file, which every worker and trial on a node shares."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor

from whenabouts.storage import cache_folder, replacing

Vectors = NDArray[np.floating]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


@dataclass
class Pack:
    """Sequences laid end to end as float16, after one row of zeros that padding points at."""

    key: str
    lengths: NDArray[np.int64]
    width: int
    fingerprint: str

    @classmethod
    def cached(cls, recipe: object, sequences: Callable[[], Iterable[Vectors]]) -> "Pack":
        """The pack that `recipe` describes. `sequences` is called only if the cache lacks it."""
        key = digest(recipe)
        path = _path(key)
        with FileLock(path.with_suffix(".lock")):
            if not (path.exists() and path.with_suffix(".json").exists()):
                _write(path, sequences())
        index = json.loads(path.with_suffix(".json").read_bytes())
        return cls(key, np.array(index["lengths"]), index["width"], index["fingerprint"])

    @classmethod
    def in_memory(cls, sequences: list[Vectors]) -> "Pack":
        width = sequences[0].shape[1]
        pack = cls("", np.array([len(sequence) for sequence in sequences]), width, "")
        pack.values = torch.from_numpy(np.concatenate([np.zeros((1, width)), *sequences], dtype=np.float16))
        return pack

    @property
    def path(self) -> Path:
        return _path(self.key)

    @cached_property
    def values(self) -> Tensor:
        """Read-only, since a writable mapping that is larger than memory would be refused."""
        with warnings.catch_warnings(action="ignore"):  # PyTorch warns that it cannot stop anyone from writing.
            return torch.from_numpy(np.memmap(self.path, dtype=np.float16, mode="r").reshape(-1, self.width))

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return 1 + np.cumsum(self.lengths) - self.lengths

    def __getitem__(self, item: int) -> Tensor:
        return self.values[self.starts[item] : self.starts[item] + self.lengths[item]]

    def positions(self, item_B: NDArray[np.int64], padded_length: int) -> Tensor:
        """Where each item's vectors lie in `values`, padded with position 0."""
        step_T = np.arange(padded_length)
        return torch.from_numpy((self.starts[item_B, None] + step_T) * (step_T < self.lengths[item_B, None]))

    def __getstate__(self) -> dict[str, Any]:
        """A cached pack travels to a worker without its values, and is mapped again there."""
        return {name: value for name, value in vars(self).items() if name != "values" or not self.key}


def _path(key: str) -> Path:
    return cache_folder() / "packs" / f"{key}.f16"


def _write(path: Path, sequences: Iterable[Vectors]) -> None:
    lengths: list[int] = []
    width, content = 0, hashlib.sha256()
    with replacing(path) as draft, draft.open("wb") as file:
        for sequence in sequences:
            if not lengths:
                width = sequence.shape[1]
                file.write(np.zeros(width, np.float16).tobytes())
            block = sequence.astype(np.float16).tobytes()
            file.write(block)
            content.update(block)
            lengths.append(len(sequence))
    with replacing(path.with_suffix(".json")) as draft:
        draft.write_text(json.dumps({"lengths": lengths, "width": width, "fingerprint": content.hexdigest()[:24]}))
