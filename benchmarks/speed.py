"""Measures the speed table of docs/performance.md. Each ratio compares two things that are timed in the same call.

Run it on an idle machine. `rows`, `flops` and `outside` use a GPU where there is one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness import ROOT, SEEDS, table
from steps import flop_rate, outside_share, rows_a_second
from whenabouts import read_rows, train
from whenabouts.cluster.resources import local_device
from whenabouts.core.cpus import local_cpus
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.io.location import Location
from whenabouts.labels.writers import write_rows
from whenabouts.runs.data import prepare
from whenabouts.runs.fit import fit
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import load_settings

JOB, LONG_JOB = (ROOT / "jobs" / "data" / f"{name}.yaml" for name in ("actions", "cooking"))
TRIALS, SEPARATE_RUNS_TIMED = 20, 3
IMPORTS = "import torch, sentence_transformers"
BARE_RUN = """
import sys
from whenabouts.core.garbage import collect_rarely
collect_rarely()
from whenabouts.cluster.resources import local_device
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.io.location import Location
from whenabouts.runs.data import prepare
from whenabouts.runs.fit import fit
from whenabouts.runs.settings import load_settings
settings = load_settings(sys.argv[1])
fit(settings, prepare(settings), LocalCallbacks(Location.of(sys.argv[2])), local_device(settings.cluster))
"""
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
    """Both sides are whole processes. The bare one reads, trains, checkpoints and scores, and no more."""
    prepare(load_settings(JOB))
    bare = seconds(lambda: subprocess.run([sys.executable, "-c", BARE_RUN, JOB, scratch / "bare"], check=True))
    lines = []
    for name, changes in [("Ray and MLflow", []), ("MLflow alone", ["cluster.ray=false"])]:
        whole = command("train", JOB, *changes, "--out", scratch / name)
        lines.append(
            [f"{name}, added to a default run", f"{whole:.0f} s against {bare:.0f} s", f"{whole / bare - 1:.0%}"]
        )
    return lines


def workers(scratch: Path) -> Lines:
    epochs = []
    for count in (1, 2):
        command("train", LONG_JOB, "train.epochs=4", f"cluster.workers={count}", "--out", scratch / f"workers-{count}")
        epochs.append(epoch_seconds(scratch / f"workers-{count}"))
    measured = f"{epochs[1]:.1f} s an epoch against {epochs[0]:.1f} s"
    return [["Two workers against one, `cooking`", measured, f"{epochs[0] / epochs[1]:.2f} times"]]


def clicks(_: Path) -> Lines:
    """Times the way from the label files to a model of one epoch, with the features packed."""
    times, scores = [], []
    for seed in SEEDS:
        began, ends = time.perf_counter(), []
        settings = load_settings(JOB, ["labels.exact=0", "train.epochs=1", f"seed={seed}"])
        callbacks = LocalCallbacks(listener=lambda _, ends=ends: ends.append(time.perf_counter()))
        outcome = fit(settings, prepare(settings), callbacks, local_device(settings.cluster))
        times.append(ends[-1] - began)
        scores.append(outcome.result["test"]["mIoU"])
    measured = f"{np.mean(times):.1f} s, for a test mIoU of {np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"
    return [["From clicks to a model of one epoch", measured, ""]]


def prediction(scratch: Path) -> Lines:
    """Each sentence is new, so the text encoder is loaded."""
    run, queries, settings = scratch / "predictor", scratch / "queries.jsonl", load_settings(JOB)
    train(JOB, {"train.epochs": 1, "labels.videos": 0.05, "data.test": None, "cluster.ray": False}, out=run)
    imports, answers, row = [], [], read_rows(settings.data.test)[0]
    for _ in range(3):
        write_rows([replace(row, query=f"someone waves at {time.time()}")], queries)
        imports.append(seconds(lambda: subprocess.run([sys.executable, "-c", IMPORTS], check=True)))
        answers.append(command("predict", run, "--queries", queries, "--features", settings.data.features))
    measured = f"{min(answers):.1f} s against {min(imports):.1f} s"
    return [["`predict` of one sentence, against its imports", measured, f"{min(answers) / min(imports):.2f} times"]]


def campaign(scratch: Path) -> Lines:
    """A grid, so that ASHA stops nothing and both sides do the same training."""
    rates, changes = (
        np.geomspace(1e-3, 1e-2, TRIALS).round(5).tolist(),
        ["method.name=supervised", "train.epochs=1"],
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


MEASURES: dict[str, Callable[[Path], Lines]] = {
    "rows": lambda _: rows_a_second(JOB) + rows_a_second(LONG_JOB),
    "flops": lambda _: flop_rate([JOB, LONG_JOB]),
    "outside": lambda _: outside_share(JOB),
    **{each.__name__: each for each in (overhead, workers, clicks, prediction, campaign)},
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
