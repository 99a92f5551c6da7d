"""Scores every occurrence, the counts and the probabilities of the default model, for docs/results.md."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from budgets import Rewritten, Verbs
from harness import SEEDS, Benchmark, Cell, main, table
from whenabouts import Library, Moment, Occurrences, Row, read_rows
from whenabouts.scoring.detection import detection_scores
from whenabouts.scoring.metrics import overlap

CELLS = {
    "`kitchen`, spans": Cell("kitchen", ""),
    "`kitchen`, clicks": Cell("kitchen_clicks", ""),
    "`cooking`, spans": Cell("cooking", ""),
    "`cooking`, clicks": Cell("cooking", "labels.exact=0"),
    "`cooking` verbs, spans": Verbs("cooking", ""),
    "`actions`, spans": Cell("actions", ""),
    "`actions`, clicks": Cell("actions", "labels.exact=0"),
}
SCORES = ("test.F1_iou0.5", "test.count_error", "test.detection_mAP", "test.mIoU", "presence.AUROC")
KITCHEN_STEP_SECONDS, TIMES = 1 / 3, 50


def spread(figures: Callable[[int], list[float]]) -> list[str]:
    return [f"{np.mean(each):.1f} ± {np.std(each, ddof=1):.1f}" for each in zip(*map(figures, SEEDS), strict=True)]


def timeline(cell: Cell, seed: int, rows: list[Row], features: str, **options: float) -> list[Occurrences]:
    library = Library(features, cell.folder(seed).location.path, videos={row.video for row in rows}, **options)
    return list(library.timeline(sorted({row.query for row in rows})))


def probabilities(cell: Cell, seed: int) -> list[float]:
    """Returns the moments' mean probability, the share that is right, interval coverage, and recall of repeats."""
    data, truths = cell.settings(seed).data, defaultdict(list)
    for row in (rows := read_rows(data.test)):
        truths[row.video, row.query].append(row.span)
    durations, given, right, covered, repeats = {row.video: row.duration for row in rows}, [], [], [], []
    for each in timeline(cell, seed, rows, data.features):
        true_A2 = np.array(truths[each.video, each.query]).reshape(-1, 2).clip(0, durations[each.video])
        found_F3 = np.array(each.moments).reshape(-1, 3)
        hit_FA = overlap(found_F3[:, None, :2] * durations[each.video] / each.duration, true_A2) >= 1 / 2
        given, right = [*given, *found_F3[:, 2]], [*right, *hit_FA.any(1)]
        covered += [each.count_low <= len(true_A2) <= each.count_high] * (len(true_A2) > 0)
        repeats += hit_FA.any(0).tolist() * (len(true_A2) > 1)
    return [100 * np.mean(each) if each else np.nan for each in (given, right, covered, repeats)]


def scores() -> Benchmark:
    def show() -> str:
        rows = [
            [label, *map(cell.spread, SCORES), *spread(lambda seed, cell=cell: probabilities(cell, seed))]
            for label, cell in CELLS.items()
        ]
        return table(["", *SCORES, "given", "right", "interval holds", "recall of repeats"], rows)

    return Benchmark(list(CELLS.values()), show)


def joined() -> Benchmark:
    cells = {label: cell for label, cell in CELLS.items() if "kitchen" in label}

    def figures(cell: Cell, seed: int) -> list[float]:
        data = cell.settings(seed).data
        rows, parts, moved, steps = read_rows(data.test), [], [], 0
        for video in sorted({row.video for row in rows}) * TIMES:
            parts.append(np.load(Path(data.features, f"{video}.npy")))
            began, steps = steps * KITCHEN_STEP_SECONDS, steps + len(parts[-1])
            own = (row for row in rows if row.video == video)
            moved += [Row("", "joined", row.query, None, row.start + began, row.end + began) for row in own]
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "joined.npy"), np.concatenate(parts))
            found = timeline(cell, seed, moved, folder, step_seconds=KITCHEN_STEP_SECONDS)
        result = detection_scores(moved, (Moment(e.query, e.video, *moment) for e in found for moment in e.moments))
        return [result["F1_iou0.5"], result["count_error"]]

    def show() -> str:
        rows = [[label, *spread(lambda seed, cell=cell: figures(cell, seed))] for label, cell in cells.items()]
        return table([f"joined {TIMES} times over", "F1_iou0.5", "count_error"], rows)

    return Benchmark(list(cells.values()), show)


@dataclass(frozen=True)
class Careless(Rewritten):
    """The training clicks have one kind of error, and only the columns that a user would write."""

    error: str = ""

    @cached_property
    def key(self) -> str:
        return f"{super().key}-{self.error}"

    def rewritten(self, rows: list[Row], split: str) -> list[Row]:
        if split != "train":
            return rows
        rng, clicks = np.random.default_rng(0), []
        for row in rows:
            times = {
                "none": [row.glance],
                "late": [row.glance + 0.7],
                "missed": [rng.uniform(0, row.duration) if rng.random() < 0.15 else row.glance],
                "twice": [row.glance] + [row.glance + rng.uniform(0.3, 1.2)] * (rng.random() < 0.3),
            }
            clicks += [replace(row, glance=min(time, row.duration)) for time in times[self.error]]
        return [replace(row, id=str(number)) for number, row in enumerate(clicks)]


def careless() -> Benchmark:
    cells = {error: Careless("kitchen_clicks", "", error=error) for error in ("none", "late", "missed", "twice")}

    def show() -> str:
        return table(["", *SCORES[:2]], [[error, *map(cell.spread, SCORES[:2])] for error, cell in cells.items()])

    return Benchmark(list(cells.values()), show)


if __name__ == "__main__":
    main({each.__name__: each for each in (joined, scores, careless)}, __doc__)
