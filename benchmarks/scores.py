"""Scores the papers' methods and models over three seeds, for docs/results.md."""

import math
import statistics
from dataclasses import dataclass, replace

from budgets import Rewritten
from harness import SEEDS, Benchmark, Cell, main, table
from whenabouts import Row, read_rows

CLICKS = "labels.exact=0 labels.rest=frame"
LABELS_ONLY = "train.epochs=1"  # The second stage changes no pseudo-label.
HEADLINE = ("mIoU", "R1_iou0.3", "R1_iou0.5", "R1_iou0.7")
SIMULATED = "charades_cd_simulated"
PFU_MODELS, S4TLG_MODELS = ("tmlga", "ianet", "sdn"), ("regression", "proposal")
# The defaults, which LABELS_ONLY would otherwise cut.
BRANCH_EPOCHS = {"actions": 6, "cooking": 30, "kitchen": 30, "highlights": 18, SIMULATED: 5}


class RealClicks(Rewritten):
    """Joins `kitchen`'s real clicks to the spans that they lie in. One cook's videos are the validation rows."""

    def rewritten(self, rows: list[Row], split: str) -> list[Row]:
        if split == "test":
            return rows
        clicks = read_rows(Cell("kitchen_clicks", "").settings(0).data.train)
        return [
            replace(row, glance=click.glance)
            for row in rows
            for click in clicks
            if row.video.startswith("S4") == (split == "val")
            if (click.video, click.query) == (row.video, row.query) and row.start <= click.glance < row.end
        ]


def pseudo_labeller(data: str, changes: str = "") -> Cell:
    changes = f"method.name=pfu {CLICKS} {LABELS_ONLY} method.epochs={BRANCH_EPOCHS[data]} {changes}"
    if data == "kitchen":
        return RealClicks(data, f"{changes} data.val={Cell(data, '').settings(0).data.train}")
    return Cell(data, changes)


def pfu() -> Benchmark:
    cells = {data: (pseudo_labeller(data), pseudo_labeller(data, "method.constraints=[]")) for data in BRANCH_EPOCHS}

    def show() -> str:
        def labels(cell: Cell) -> list[str]:
            return [cell.spread("pseudo_labels.mIoU"), _width_correlation(cell)]

        rows = [
            [data, whole.spread("controls.window_pseudo_labels.mIoU"), *labels(off), *labels(whole)]
            for data, (whole, off) in cells.items()
        ]
        return table(["pseudo-labels", "window", "losses off", "width correlation", "`pfu`", "width correlation"], rows)

    return Benchmark([cell for pair in cells.values() for cell in pair], show)


def _width_correlation(cell: Cell) -> str:
    """In the epoch with the best validation score."""
    pairs = zip(
        *(cell.curves("partial", name) for name in ("val.mIoU", "pseudo_labels.width_correlation")), strict=True
    )
    kept = [correlations[scores.index(max(scores))] for scores, correlations in pairs]
    return f"{statistics.mean(kept):.2f}" if kept else "–"


def from_clicks() -> Benchmark:
    first = pseudo_labeller("actions")
    cells = {"`viga`": Cell("actions", f"method.name=viga {CLICKS}")}
    for name in ("pyramid", *PFU_MODELS):
        cells[f"`pfu`, `{name}`"] = Cell("actions", f"method.name=pfu model.name={name} {CLICKS}", continues=first)
    return _scores(cells)


def models() -> Benchmark:
    cells = {f"`{name}`": all_spans("actions", name) for name in ("pyramid", *PFU_MODELS, *S4TLG_MODELS)}
    blind = Cell("actions", "method.name=supervised model.name=pyramid model.blind=true")
    return _scores(cells | {"`pyramid`, video hidden": blind})


def all_spans(data: str, model: str) -> Cell:
    return Cell(data, f"method.name=supervised model.name={model} {RECIPES[data].shared} {RECIPES[data].all_spans}")


def _scores(cells: dict[str, Cell]) -> Benchmark:
    def show() -> str:
        rows = [[label, *(cell.spread(f"test.{name}") for name in HEADLINE)] for label, cell in cells.items()]
        return table(["on `actions`", *HEADLINE], rows)

    return Benchmark(list(cells.values()), show)


@dataclass(frozen=True)
class Recipe:
    """S4TLG at CPU size."""

    supervised_epochs: dict[float, int]
    """For each share of exact spans."""
    semi_epochs: dict[float, int]
    shared: str = ""
    all_spans: str = ""


RECIPES = {
    "actions": Recipe({0.1: 20, 0.3: 12}, {0.1: 3, 0.3: 3}),
    "cooking": Recipe(
        {0.1: 30, 0.3: 30}, {0.1: 12, 0.3: 36}, "model.max_steps=128 train.batch_size=32", "train.epochs=45"
    ),
    SIMULATED: Recipe({0.1: 20, 0.3: 12}, {0.1: 3, 0.3: 3}),
}


def supervised(data: str, model: str, share: float, epochs: int) -> Cell:
    labels = f"labels.exact={share} labels.rest=none"
    return Cell(data, f"{all_spans(data, model).changes} {labels} train.epochs={epochs}")


def control(data: str, model: str, share: float) -> Cell:
    """An epoch of `semi` has as many optimiser steps as 1 / share epochs of the labelled rows."""
    recipe = RECIPES[data]
    return supervised(
        data, model, share, recipe.supervised_epochs[share] + math.ceil(recipe.semi_epochs[share] / share)
    )


def semi_supervised(data: str, model: str, share: float, changes: str = "") -> Cell:
    recipe = RECIPES[data]
    first = supervised(data, model, share, recipe.supervised_epochs[share])
    return Cell(data, f"{first.changes} method.name=s4tlg method.epochs={recipe.semi_epochs[share]} {changes}")


def s4tlg() -> Benchmark:
    cells = {
        (data, f"`{model}`", f"{share:.0%}"): [
            control(data, model, share),
            semi_supervised(data, model, share),
            all_spans(data, model),
        ]
        for data in reversed(RECIPES)
        for model in S4TLG_MODELS
        for share in (0.1, 0.3)
    }

    def show_one(name: str) -> str:
        rows = [
            [*key, *(cell.spread(name) for cell in row), _recovered(row, name), _teacher(row[1])]
            for key, row in cells.items()
        ]
        return table([name, "model", "spans", "`supervised`", "`s4tlg`", "all spans", "recovered", "teacher"], rows)

    flat = [cell for row in cells.values() for cell in row]
    return Benchmark(flat, lambda: "\n\n".join(map(show_one, ["test.dR1_iou0.5", "test.mIoU"])))


def _recovered(row: list[Cell], name: str) -> str:
    if any(len(cell.metrics(name)) < len(SEEDS) for cell in row):
        return "–"
    few, ours, every = (statistics.mean(cell.metrics(name)) for cell in row)
    return f"{(ours - few) / (every - few):.0%}"


def _teacher(cell: Cell) -> str:
    """The mIoU of its pseudo-labels in the stage's first and last epoch."""
    curves = cell.curves("semi", "pseudo_labels.mIoU")
    return " → ".join(f"{statistics.mean(curve[end] for curve in curves):.1f}" for end in (0, -1)) if curves else "–"


if __name__ == "__main__":
    main({each.__name__: each for each in (pfu, from_clicks, models, s4tlg)}, __doc__)
