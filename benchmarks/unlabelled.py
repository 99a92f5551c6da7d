"""Measures what rows with no time add to a share of exact spans, with the default model, for docs/results.md."""

import math
import statistics
from functools import partial

import numpy as np
import torch

from harness import SEEDS, Benchmark, Cell, main, table
from whenabouts.runs.data import new_task, prepare

SHARES = {"kitchen": (0.1, 0.3), "cooking": (0.1, 0.3), "actions": (0.1,), "highlights": (0.1,)}
SCORES = {"kitchen": ("mIoU", "F1_iou0.5"), "cooking": ("mIoU", "F1_iou0.5"), "actions": ("mIoU",)}
SCORES |= {"highlights": ("mIoU", "mAP")}
NO_PAPER_PARTS = "method.perturbations=[] method.contrasts=[]"
ABLATIONS = {
    "The whole method": "",
    "No perturbations": "method.perturbations=[]",
    "No contrasts": "method.contrasts=[]",
    "Neither": NO_PAPER_PARTS,
    "The teacher's own spans, as in the paper": "method.evidence=false",
    "No pseudo-labels": "method.pseudo_labels=false",
}


def controls(semi: Cell) -> list[Cell]:
    """Returns runs on the labelled rows alone, with the epochs and with the optimiser steps of both S4TLG's stages."""
    settings = semi.settings(0)
    stages = list(settings.method.stages(new_task(settings, prepare(settings), torch.device("cpu"))))
    steps = [len(stage.batches(np.random.default_rng(0))) for stage in stages]
    epochs = [stage.epochs(count) for stage, count in zip(stages, steps, strict=True)]
    totals = sum(epochs), math.ceil(np.dot(epochs, steps) / steps[0])
    return [Cell(semi.data, f"{semi.changes} method.name=supervised train.epochs={total}") for total in totals]


def with_share(data: str, share: float, changes: str = "") -> Cell:
    return Cell(data, f"labels.exact={share} labels.rest=none {changes}")


def semi_supervised(data: str, share: float, changes: str = "") -> Cell:
    whole = with_share(data, share, "method.name=s4tlg")
    return Cell(data, f"{whole.changes} {changes}", continues=whole if changes else None)


def gains(data: str) -> Benchmark:
    def cells_of(share: float) -> list[Cell]:
        semi = semi_supervised(data, share)
        return [*controls(semi), with_share(data, share), semi, Cell(data, "")]

    cells = {share: cells_of(share) for share in SHARES[data]}

    def show() -> str:
        rows = [
            [
                f"`{data}`, {share:.0%}",
                name,
                *(cell.spread(f"test.{name}") for cell in row),
                *_recovered(row, f"test.{name}"),
                *(cell.spread("pseudo_labels.mIoU") for cell in row[2:4]),
            ]
            for name in SCORES[data]
            for share, row in cells.items()
        ]
        runs = ["same epochs", "same steps", "`mixed`", "`s4tlg`", "all spans"]
        of_methods = [f"{method} {what}" for what in ("recovers", "pseudo-labels") for method in runs[2:4]]
        return table(["spans", "score", *runs, *of_methods], rows)

    return Benchmark([cell for row in cells.values() for cell in row], show)


def _recovered(row: list[Cell], name: str) -> list[str]:
    """Returns the share of the distance from the stronger control to all spans that each method covers."""
    if any(len(cell.metrics(name)) < len(SEEDS) for cell in row):
        return ["–", "–"]
    *alone, mixed, semi, full = (statistics.mean(cell.metrics(name)) for cell in row)
    return [f"{(ours - max(alone)) / (full - max(alone)):.0%}" for ours in (mixed, semi)]


def ablations(data: str) -> Benchmark:
    cells = {label: semi_supervised(data, 0.3, changes) for label, changes in ABLATIONS.items()}

    def show() -> str:
        names = ("test.mIoU", "test.F1_iou0.5", "pseudo_labels.mIoU")
        return table([f"`{data}`, 30%", *names], [[label, *map(each.spread, names)] for label, each in cells.items()])

    return Benchmark(list(cells.values()), show)


if __name__ == "__main__":
    ablated = {f"{data}_ablations": partial(ablations, data) for data in ("kitchen", "cooking")}
    main({data: partial(gains, data) for data in SHARES} | ablated, __doc__)
