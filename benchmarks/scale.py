"""Measures a default run's time and memory at ten times the rows, sentences or hours, for docs/performance.md.

The videos are generated, with events of 4 s among noise. Of five training rows, one has a span, two have a click and
two have no time, so that every part of the default method runs. Each size is a process of its own.
"""

import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from harness import table
from whenabouts.cluster.resources import local_device
from whenabouts.core.rows import Row
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.labels.writers import write_rows
from whenabouts.runs.data import prepare
from whenabouts.runs.fit import fit
from whenabouts.runs.settings import resolve

WIDTH, SECONDS = 256, 4
VIDEOS = {"train": 8, "val": 1, "test": 1}


@dataclass(frozen=True)
class Size:
    """The size of the training data."""

    rows: int = 160
    sentences: int = 12
    hours: int = 4


def generate(folder: Path, size: Size) -> dict[str, str]:
    rng, steps = np.random.default_rng(0), 3600 * size.hours // VIDEOS["train"]
    look_SD = rng.standard_normal((size.sentences, WIDTH))
    for split, count in VIDEOS.items():
        rows: list[Row] = []
        for video in (f"{split}-{number}" for number in range(count)):
            features_TD = rng.standard_normal((steps, WIDTH), np.float32)
            events = size.rows // count if split == "train" else size.sentences
            for start in (2 * SECONDS * rng.choice(steps // (2 * SECONDS), events, replace=False)).tolist():
                sentence, kind = len(rows) % size.sentences, rng.integers(5) if split == "train" else 0
                features_TD[start : start + SECONDS] += look_SD[sentence] / 2
                span = (start, start + SECONDS) if kind == 0 else (None, None)
                click = start + SECONDS * rng.random() if kind in (1, 2) else None
                rows.append(Row(str(len(rows)), video, f"w{sentence}", steps, *span, click))
            np.save(folder / f"{video}.npy", features_TD.astype(np.float16))
        write_rows(rows, folder / f"{split}.jsonl")
    vectors = rng.standard_normal((size.sentences, 128)).round(3)
    (folder / "words.txt").write_text("".join(f"w{n} {' '.join(map(str, each))}\n" for n, each in enumerate(vectors)))
    files = {split: f"{split}.jsonl" for split in VIDEOS} | {"features": "", "text_encoder": "words.txt"}
    return {f"data.{key}": str(folder / name) for key, name in files.items()}


def measure(data: dict[str, str]) -> tuple[float, float, float]:
    """Returns the run's CPU seconds, its peak GB beyond the imports, and its test mIoU."""
    settings = resolve(data | {"data.step_seconds": 1.0})
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    result = fit(settings, prepare(settings), LocalCallbacks(), local_device(settings.cluster)).result
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6
    return time.process_time() - began, memory, result["test"]["mIoU"]


if __name__ == "__main__":
    base, lines = Size(), []
    for size in [base, *(replace(base, **{name: 10 * value}) for name, value in vars(base).items())]:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["WHENABOUTS_CACHE"] = scratch
            with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
                data = pool.submit(generate, Path(scratch), size).result()
                seconds, memory, miou = pool.submit(measure, data).result()
        lines.append([*vars(size).values(), f"{seconds:.0f}", f"{memory:.2f}", f"{miou:.1f}"])
    print(table([*vars(base), "CPU s", "GB beyond the imports", "test mIoU"], lines))
