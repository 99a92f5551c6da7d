"""Sentences to vectors. Each sentence is encoded once, and cached by its content."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from whenabouts.data.glove import GloVe
from whenabouts.data.pack import Vectors, digest
from whenabouts.data.pretrained import pretrained
from whenabouts.errors import InputError, WhenaboutsError
from whenabouts.progress import tracked
from whenabouts.storage import Location, cache_folder

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CHUNK = 512


class TextEncoder(Protocol):
    identity: str
    """Changes whenever the vectors would."""

    def encode(self, sentences: list[str]) -> Iterator[Vectors]:
        """One array for each sentence: its sentence vector, then a vector for each word."""


def text_encoder(name: str) -> TextEncoder:
    return GloVe(name) if name.endswith(".txt") or Path(name).is_file() else SentenceEncoder(name)


class CachedEncoder(ABC):
    """A frozen model, by hub name or folder."""

    def __init__(self, name: str, kind: str = "sentence") -> None:
        self.name = name
        files = Location.of(name).files(recursive=True) if Path(name).is_dir() else []
        self.identity = digest([kind, name, [(info.path, info.size, info.mtime_ns) for info in files]])

    def encode(self, sentences: list[str]) -> Iterator[Vectors]:
        for start in tracked(range(0, len(sentences), CHUNK), f"Encoding sentences, in blocks of {CHUNK}"):
            try:
                yield from self._through_cache(sentences[start : start + CHUNK])
            except sqlite3.Error as error:
                raise WhenaboutsError(f"Cannot use the sentence cache in {cache_folder()}: {error}.") from error

    def _through_cache(self, sentences: list[str]) -> list[Vectors]:
        with closing(sqlite3.connect(cache_folder() / f"sentences-{self.identity}.db", timeout=600)) as cache, cache:
            cache.execute("CREATE TABLE IF NOT EXISTS encoded (sentence TEXT PRIMARY KEY, width INT, vectors BLOB)")

            def stored(sentence: str) -> Any:
                return cache.execute("SELECT width, vectors FROM encoded WHERE sentence = ?", [sentence]).fetchone()

            if new := [sentence for sentence in sentences if stored(sentence) is None]:
                cache.executemany(
                    "INSERT OR IGNORE INTO encoded VALUES (?, ?, ?)",
                    [
                        (sentence, vectors.shape[1], vectors.astype(np.float16).tobytes())
                        for sentence, vectors in zip(new, self._compute(new), strict=True)
                    ],
                )
            return [np.frombuffer(blob, np.float16).reshape(-1, width) for width, blob in map(stored, sentences)]

    @abstractmethod
    def _compute(self, sentences: list[str]) -> Iterable[Vectors]: ...


class SentenceEncoder(CachedEncoder):
    """A sentence-transformers model."""

    def _compute(self, sentences: list[str]) -> list[Vectors]:
        encoded = []
        for output in self._model.encode(sentences, output_value=None, show_progress_bar=False):
            sentence_D = output["sentence_embedding"].float().cpu().numpy()
            words_MD = output["token_embeddings"][output["attention_mask"].bool()].float().cpu().numpy()
            if len(sentence_D) != words_MD.shape[1]:
                raise InputError(f"data.text_encoder: {self.name} gives words and sentences different widths.")
            encoded.append(np.vstack([sentence_D, words_MD]))
        return encoded

    @cached_property
    def _model(self) -> Any:
        def load(local_files_only: bool) -> Any:
            from sentence_transformers import SentenceTransformer

            return SentenceTransformer(self.name, local_files_only=local_files_only)

        return pretrained("text encoder", self.name, load)
