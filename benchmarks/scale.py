"""Time and memory of every method at ActivityNet's size and at ten times that, on generated data.

Each run is a process of its own, with one epoch a stage. Features are narrow and videos short, so that what grows with
the rows is not hidden behind the model's own cost. Every sentence is different, which is the hard case for clustering.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np

from harness import table
from whenabouts.cluster.resources import local_device
from whenabouts.core.rows import Row
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.labels.writers import write_rows
from whenabouts.methods import METHODS
from whenabouts.runs.data import prepare
from whenabouts.runs.fit import fit
from whenabouts.runs.settings import resolve

ROWS, VIDEOS, STEPS, WIDTH, WORDS = 37_421, 10_009, 8, 32, 2000
SMALL = {"train.epochs": 1, "train.batch_size": 256, "labels.exact": 0.1, "model.min_steps": STEPS, "model.width": 16}
OWN = {"mixed": {"method.teacher": "posterior"}, "pfu": {"method.clusters_per_batch": 64, "method.width": 16}}


def generate(folder: Path, factor: int) -> dict[str, str]:
    rng, rows = np.random.default_rng(0), []
    folder.mkdir()
    with h5py.File(folder / "features.h5", "w") as file:
        for video in range(factor * VIDEOS):
            file[str(video)] = rng.standard_normal((STEPS, WIDTH)).astype(np.float16)
    for number in range(factor * ROWS):
        query, start = " ".join(f"w{word}" for word in rng.integers(WORDS, size=3)), rng.uniform(0, 80)
        rows.append(Row(str(number), str(number % (factor * VIDEOS)), query, 120.0, start, start + rng.uniform(10, 40)))
    write_rows(rows, folder / "rows.parquet")
    vectors = rng.standard_normal((WORDS, WIDTH)).round(3)
    (folder / "words.txt").write_text("".join(f"w{n} {' '.join(map(str, each))}\n" for n, each in enumerate(vectors)))
    names = {"train": "rows.parquet", "features": "features.h5", "text_encoder": "words.txt"}
    return {f"data.{key}": str(folder / name) for key, name in names.items()}


def measure(data: dict[str, str], method: str | None) -> tuple[float, float]:
    """CPU seconds, and the peak memory in GB beyond that of the imports. With no method, it only reads and packs."""
    narrow = {} if method == "viga" else {"model.name": "span", "model.context_width": 16}
    settings = resolve(data | SMALL | narrow | OWN.get(method or "", {}) | {"method.name": method or "mixed"})
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    dataset = prepare(settings)
    if method:
        began = time.process_time()
        fit(settings, dataset, LocalCallbacks(), local_device(settings.cluster))
    return time.process_time() - began, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(METHODS), default=list(METHODS))
    lines = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        os.environ["WHENABOUTS_CACHE"] = scratch
        sets = [pool.submit(generate, Path(scratch, str(factor)), factor).result() for factor in (1, 10)]
        for method in [None, *parser.parse_args().only]:
            (time_1, memory_1), (time_10, memory_10) = (pool.submit(measure, data, method).result() for data in sets)
            times = [f"{time_1:.1f}", f"{time_10:.0f}", f"{time_10 / time_1:.1f}"]
            lines.append(
                [f"`{method}`" if method else "reading and packing", *times, f"{memory_1:.2f}", f"{memory_10:.2f}"]
            )
    print(table(["", "CPU s, 1×", "CPU s, 10×", "ratio", "GB, 1×", "GB, 10×"], lines))
