"""Generated videos in which moments follow each other closely, as the steps of a task do."""

import numpy as np

from helpers import word_vectors
from whenabouts import Row
from whenabouts.labels.writers import write_rows

SENTENCES, WIDTH = [f"step{number}" for number in range(8)], 12


def crowded_rows(folder, videos=20, moments=6, overlapping=False, seed=1):
    """Writes the features, and returns the rows. Moments last about 10 s, and a sentence may recur in a video."""
    rng, rows = np.random.default_rng(seed), []
    looks = np.random.default_rng(0).standard_normal((len(SENTENCES), WIDTH))
    for video in (f"{seed}-{number}" for number in range(videos)):
        lengths = rng.integers(7, 14, moments)
        ends = np.cumsum(lengths + rng.integers(1, 4, moments))
        features = 1.5 * rng.standard_normal((ends[-1] + 2, WIDTH))
        ends = rng.integers(lengths, ends[-1]) if overlapping else ends
        kinds = np.cumsum(rng.integers(1, len(SENTENCES), moments)) % len(SENTENCES)
        for start, end, kind in zip((ends - lengths).tolist(), ends.tolist(), kinds, strict=True):
            features[start:end] += looks[kind]
            rows.append(Row(f"{seed}-{len(rows)}", video, SENTENCES[kind], len(features), start, end))
        np.save(folder / f"{video}.npy", features)
    return rows


def crowded_job(folder, rows, exact=0.3):
    """Returns the settings of a run on those rows, in which all but a share have no time."""
    write_rows(rows, folder / "train.jsonl")
    write_rows(crowded_rows(folder, 6, 1, seed=2), folder / "val.jsonl")
    files = {f"data.{split}": str(folder / f"{split}.jsonl") for split in ("train", "val")}
    files |= {"data.features": str(folder), "data.step_seconds": 1.0}
    return files | word_vectors(folder / "words.txt", SENTENCES) | {"labels.exact": exact, "labels.rest": "none"}
