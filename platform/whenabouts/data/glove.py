"""Word vectors from a GloVe text file, as both papers use."""

import io
import re
from collections.abc import Iterator

import numpy as np

from whenabouts.data.pack import Vectors, digest
from whenabouts.errors import InputError, some_of
from whenabouts.progress import log
from whenabouts.storage import Location


class GloVe:
    """Each line is a word and its numbers. A sentence's own vector is the mean of its known words'."""

    def __init__(self, path: str) -> None:
        self.file = Location.of(path)
        info = self.file.info()
        self.identity = digest([info.path, info.size, info.mtime_ns])
        self._known: dict[str, Vectors | None] = {}
        self._width = 0

    def encode(self, sentences: list[str]) -> Iterator[Vectors]:
        worded = [re.findall(r"[^\W_]+", sentence.lower()) for sentence in sentences]
        new = {word for words in worded for word in words} - self._known.keys()
        if new or not self._width:
            self._look_up(new)
        for words in worded:
            found = [vector_D for word in words if (vector_D := self._known[word]) is not None]
            words_MD = np.stack(found) if found else np.zeros((1, self._width))
            yield np.vstack([words_MD.mean(0), words_MD])

    def _look_up(self, words: set[str]) -> None:
        """One pass over the file, which parses only the lines that are wanted."""
        found: dict[str, Vectors] = {}
        with io.TextIOWrapper(self.file.open(), "utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, start=1):
                if not line.strip() or (self._width and line.partition(" ")[0] not in words):
                    continue
                word, *numbers = line.split()
                if number == 1 and len(numbers) == 1:  # The counts that word2vec's tools put first.
                    continue
                self._width = self._width or len(numbers)
                if len(numbers) <= self._width:  # A longer line is a phrase that starts with the word.
                    found.setdefault(word, self._vector(numbers, number))
        if not self._width:
            raise InputError(f"{self.file} holds no word vectors.")
        if unknown := sorted(words - found.keys()):
            log.warning("%s lacks %d words, which are left out: %s.", self.file, len(unknown), some_of(unknown))
        self._known |= {word: found.get(word) for word in words}

    def _vector(self, numbers: list[str], line: int) -> Vectors:
        problem = InputError(f"{self.file}, line {line}: a GloVe line is a word and {self._width or 'its'} numbers.")
        try:
            vector_D = np.array(numbers, dtype=np.float32)
        except ValueError:
            raise problem from None
        if not 0 < len(vector_D) == self._width or not np.isfinite(vector_D).all():
            raise problem
        return vector_D
