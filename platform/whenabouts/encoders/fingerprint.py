"""Recognises an encoder by the vectors that it gives, wherever its files are and whatever device runs it."""

import numpy as np

from whenabouts.encoders.text import TextEncoder

Fingerprint = dict[str, list[list[float]]]
"""For a few sentences, the first channels of the sentence's vector and of the mean of its words' vectors."""

SENTENCES = ("A person opens the door.", "two dogs run across a field, then one of them jumps", "Ça tourne, 开始 42")
CHANNELS = 24
TOLERANCE = 0.03  # Of a vector's length. Half-precision arithmetic moves it by less.


def fingerprint(encoder: TextEncoder, sentences: tuple[str, ...] = SENTENCES) -> Fingerprint:
    found = {}
    for sentence, vectors in zip(sentences, encoder.encode(list(sentences)), strict=True):
        parts = [part[:, :CHANNELS].astype(float) for part in (vectors[:1], vectors[1:]) if len(part)]
        found[sentence] = [part.mean(0).round(5).tolist() for part in parts]
    return found


def matches(encoder: TextEncoder, recorded: Fingerprint) -> bool:
    now = fingerprint(encoder, tuple(recorded))
    return all(len(now[each]) == len(old) and all(map(_is_close, now[each], old)) for each, old in recorded.items())


def _is_close(new: list[float], old: list[float]) -> bool:
    return len(new) == len(old) and bool(np.linalg.norm(np.subtract(new, old)) <= TOLERANCE * np.linalg.norm(old))
