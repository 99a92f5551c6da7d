"""Trains cells over seeds, one process a core, and prints their scores as a Markdown table.

Finished runs are kept under `runs/benchmarks`, so benchmarks share them and can be resumed. Delete that folder after
a change to the code. They use the same loop as `whenabouts train`, without Ray or MLflow.
"""

import argparse
import hashlib
import shutil
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from charades import prepare_charades
from whenabouts.cluster.resources import local_device
from whenabouts.core.cpus import local_cpus
from whenabouts.core.flat import flatten
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.io.location import Location
from whenabouts.io.lock import locked
from whenabouts.runs.data import prepare
from whenabouts.runs.fit import fit
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import Settings, load_settings
from whenabouts.storage.run_folder import Result

ROOT = Path(__file__).resolve().parents[1]
RUNS = ROOT / "runs" / "benchmarks"
SEEDS = (0, 1, 2)
LAST_STAGES = shutil.ignore_patterns("full.*", "semi.*")


@dataclass(frozen=True)
class Cell:
    """A job in `jobs/data` and `key=value` changes to it."""

    data: str
    changes: str
    continues: "Cell | None" = None
    """A cell with the same first stage. That checkpoint is taken over, which gives the same result sooner."""

    def settings(self, seed: int) -> Settings:
        return load_settings(ROOT / "jobs" / "data" / f"{self.data}.yaml", [*self.changes.split(), f"seed={seed}"])

    @cached_property
    def key(self) -> str:
        """The same for cells that come to the same settings, however those were written."""
        return f"{type(self).__name__}-{hashlib.sha256(repr(Cell.settings(self, 0)).encode()).hexdigest()[:12]}"

    def folder(self, seed: int) -> RunFolder:
        return RunFolder(Location.of(RUNS / self.data / self.key / f"seed={seed}"))

    def metrics(self, name: str) -> list[float]:
        """That figure of `result.json`, for each seed that has finished and has it."""
        results = [flatten(folder.result()) for folder in map(self.folder, SEEDS) if folder.is_finished]
        return [result[name] for result in results if name in result]

    def curves(self, stage: str, name: str) -> list[list[float]]:
        """That metric in each epoch of a stage, for each seed that has finished."""
        histories = [folder.history() for folder in map(self.folder, SEEDS) if folder.is_finished]
        return [[epoch.metrics[name] for epoch in history if epoch.stage == stage] for history in histories]

    def spread(self, name: str, decimals: int = 1) -> str:
        values = self.metrics(name)
        if len(values) < len(SEEDS):
            return "–"
        return f"{statistics.mean(values):.{decimals}f} ± {statistics.stdev(values):.{decimals}f}"


def train(cell: Cell, seed: int) -> Result:
    if (folder := cell.folder(seed)).is_finished:
        return folder.result()
    settings = cell.settings(seed)
    dataset = prepare(settings)
    with locked(folder.location):
        folder.begin(settings, dataset.fingerprints, mlflow_run_id="")
        if cell.continues and (earlier := cell.continues.folder(seed).location / "stages").exists():
            shutil.copytree(earlier.path, folder.checkpoints.path, dirs_exist_ok=True, ignore=LAST_STAGES)
        began = time.process_time()
        outcome = fit(settings, dataset, LocalCallbacks(folder.checkpoints), local_device(settings.cluster))
        shutil.copytree(folder.checkpoints.path, (folder.location / "stages").path, dirs_exist_ok=True)
        return folder.finish(outcome, time.process_time() - began)


def train_all(cells: Iterable[Cell], processes: int) -> None:
    distinct = {cell.key: cell for cell in cells}
    work = [(cell, seed) for cell in distinct.values() for seed in SEEDS if not cell.folder(seed).is_finished]
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        for done in [pool.submit(train, cell, seed) for cell, seed in work]:
            done.result()


def table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


@dataclass(frozen=True)
class Benchmark:
    cells: list[Cell]
    show: Callable[[], str]


def main(benchmarks: Mapping[str, Callable[[], Benchmark]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=list(benchmarks), default=list(benchmarks))
    parser.add_argument("--processes", type=int, default=local_cpus(), help="0 shows the runs that have finished")
    arguments = parser.parse_args()
    for name in arguments.only:
        benchmark = benchmarks[name]()
        if any(cell.data.endswith("simulated") for cell in benchmark.cells):
            prepare_charades()
        if arguments.processes:
            train_all(benchmark.cells, arguments.processes)
        print(f"## {name}\n\n{benchmark.show()}\n", flush=True)
