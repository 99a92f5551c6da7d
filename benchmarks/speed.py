"""The speed table of docs/performance.md. Each ratio compares two things that are timed in the same call.

Run it on an idle machine. The first three use a GPU where there is one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import ROOT, table
from steps import flop_rate, outside_share, rows_a_second
from whenabouts import Predictor, extract, train
from whenabouts.cluster.resources import local_device
from whenabouts.core.cpus import local_cpus
from whenabouts.encoders.image_text import DEFAULT_IMAGE_ENCODER, ImageTextEncoder
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.features.footage import Footage
from whenabouts.io.location import Location
from whenabouts.runs.data import prepare
from whenabouts.runs.fit import fit
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import load_settings

JOB = ROOT / "jobs" / "data" / "actions.yaml"
VIDEOS = ROOT.parent / "shared" / "data" / "videos"
TRIALS, SEPARATE_RUNS_TIMED = 20, 3
Lines = list[list[str]]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(*arguments: object) -> float:
    words = [sys.executable, "-m", "whenabouts", *map(str, arguments)]
    return seconds(lambda: subprocess.run(words, check=True, capture_output=True))


def epoch_seconds(folder: Path) -> float:
    """The first epoch warms up."""
    return float(np.median([epoch.metrics["seconds"] for epoch in RunFolder(Location.of(folder)).history()[1:]]))


def overhead(scratch: Path) -> Lines:
    """An epoch is timed from one report to the next, so its checkpoint and its record count."""
    changes = ["method.name=supervised", "model.name=span", "train.epochs=8"]
    settings, reported = load_settings(JOB, changes), []
    prepare(settings)
    callbacks = LocalCallbacks(listener=lambda _: reported.append(time.perf_counter()))
    bare = seconds(lambda: fit(settings, prepare(settings), callbacks, local_device(settings.cluster)))

    words, lines = [sys.executable, "-m", "whenabouts", "train", JOB, *changes, "--out", scratch / "overhead"], []
    began = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        lines = [time.perf_counter() for line in run.stderr or () if line.startswith("supervised ")]
    whole = time.perf_counter() - began
    bare_epoch, epoch = ((times[-1] - times[1]) / (len(times) - 2) for times in (reported, lines))
    return [
        ["Ray and MLflow, a run", f"{whole:.1f} s against {bare:.1f} s", f"{whole - bare:+.0f} s"],
        ["Ray and MLflow, an epoch", f"{epoch:.2f} s against {bare_epoch:.2f} s", f"{epoch / bare_epoch - 1:+.0%}"],
    ]


def workers(scratch: Path) -> Lines:
    lines = []
    for size in (64, 256):
        epochs = []
        for count in (1, 2):
            changes = ["method.name=supervised", "model.name=span", "train.epochs=4", f"train.batch_size={size}"]
            command("train", JOB, *changes, f"cluster.workers={count}", "--out", scratch / f"{size}-{count}")
            epochs.append(epoch_seconds(scratch / f"{size}-{count}"))
        measured = f"{epochs[1]:.2f} s an epoch against {epochs[0]:.2f} s"
        lines.append([f"Two workers against one, batches of {size}", measured, f"{epochs[0] / epochs[1]:.2f} times"])
    return lines


def campaign(scratch: Path) -> Lines:
    """A grid, so that ASHA stops nothing and both sides do the same training."""
    rates, changes = (
        np.geomspace(1e-3, 1e-2, TRIALS).round(5).tolist(),
        ["method.name=supervised", "model.name=span", "train.epochs=1"],
    )
    (scratch / "space.yaml").write_text(f"space: {{train.lr: {{grid: {rates}}}}}")
    together = command("tune", scratch / "space.yaml", JOB, *changes, "--out", scratch / "campaign")
    apart = TRIALS * np.mean(
        [
            command("train", JOB, *changes, f"train.lr={lr}", "--out", scratch / str(lr))
            for lr in rates[:SEPARATE_RUNS_TIMED]
        ]
    )
    runs = [RunFolder(Location.of(folder)) for folder in sorted(scratch.glob("campaign/trials/*/seed-0"))]
    ended = sorted(os.path.getmtime((run.location / "result.json").path) for run in runs)
    slots = local_cpus()
    between = (ended[-1] - ended[slots - 1]) * slots / (TRIALS - slots)
    training = np.median([run.result()["seconds"] for run in runs])
    measured = f"{together:.0f} s against {apart:.0f} s ({SEPARATE_RUNS_TIMED} of the runs timed)"
    return [
        [f"A campaign of {TRIALS} short trials against separate runs", measured, f"{apart / together:.1f} times"],
        ["A trial beyond its training", f"{between:.1f} s against {training:.1f} s", f"{between - training:+.1f} s"],
    ]


def video(scratch: Path) -> Lines:
    """With SigLIP, on the two sample videos."""
    import torch

    torch.set_num_threads(local_cpus())
    short = min(VIDEOS.glob("*.mp4"), key=os.path.getsize)
    encoder, images = ImageTextEncoder(DEFAULT_IMAGE_ENCODER), list(Footage(Location.of(short)).steps(1.0))
    encoder.frames(images[:2])
    bare = len(images) / seconds(lambda: [encoder.frames(images[at : at + 8]) for at in range(0, len(images), 8)])
    whole = seconds(lambda: extract(VIDEOS, scratch / "features", workers=1))
    files = sorted(scratch.glob("features/*.npy"), key=os.path.getmtime)
    frames = [len(np.load(file)) for file in files]
    steady = sum(frames[1:]) / (os.path.getmtime(files[-1]) - os.path.getmtime(files[0]))

    (scratch / "rows.csv").write_text(f"video,query,glance\n{short.stem},a hand takes a bottle,6.5\n")
    given = {"data.train": scratch / "rows.csv", "data.features": scratch / "features", "train.epochs": 1}
    train(None, given | {"cluster.ray": False}, out=scratch / "video")
    torch.set_num_threads(local_cpus())
    predictor, sentences = Predictor(scratch / "video"), [f"{n} hands at {time.time()}" for n in range(23)]
    predictor.find(predictor.from_features(np.load(files[-1]), 40), sentences[-1])  # Loads the encoders.
    once = seconds(lambda: predictor.find(predictor.encode(short), sentences[:20]))
    apart = 10 * seconds(lambda: [predictor.find(predictor.encode(short), each) for each in sentences[20:22]])
    return [
        [
            "20 sentences on one encoded video",
            f"{once:.1f} s against {apart:.0f} s (2 of the calls timed)",
            f"{apart / once:.0f} times",
        ],
        [
            "`extract` against its bare encoder, once started",
            f"{steady:.2f} frames a second against {bare:.2f}",
            f"{steady / bare:.0%}",
        ],
        [
            f"`extract` of {sum(frames)} frames, with its start",
            f"{sum(frames) / whole:.2f} frames a second",
            f"{sum(frames) / whole / bare:.0%}",
        ],
    ]


MEASURES: dict[str, Callable[[Path], Lines]] = {
    "rows": lambda _: rows_a_second(JOB),
    "flops": lambda _: flop_rate(JOB),
    "outside": lambda _: outside_share(JOB),
    **{each.__name__: each for each in (overhead, workers, campaign, video)},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        from whenabouts.tracking.experiment import Experiment
        from whenabouts.tracking.store import Store

        Experiment(Store(), "whenabouts")  # A store is made once, so that is not timed.
        found = [line for name in parser.parse_args().only for line in MEASURES[name](Path(folder))]
    print(table(["Measure", "Timed", "Result"], found))
