"""Runs the campaigns of `search_spaces/ablations` at CPU size, for docs/results.md."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from harness import ROOT, Benchmark, Cell, main, table
from scores import RECIPES, SIMULATED, control, pseudo_labeller, semi_supervised, supervised
from whenabouts.runs.settings import Flat
from whenabouts.tuning.space import Space


def campaign(name: str, cell_of: Callable[[Flat], Cell], figures: list[str]) -> Benchmark:
    space = Space.read(ROOT / "search_spaces" / "ablations" / f"{name}.yaml")
    cells = {cell.name: cell_of(space.settings | cell.changes) for cell in space.cells()}

    def show() -> str:
        return table([name, *figures], [[label, *map(cell.spread, figures)] for label, cell in cells.items()])

    first_stages = [cell.continues for cell in cells.values() if cell.continues]
    return Benchmark([*first_stages, *cells.values()], show)


def branch(given: Flat) -> Cell:
    return pseudo_labeller("cooking", f"method.epochs=15 {_typed(given)}")


def second_stage(given: Flat) -> Cell:
    if given["labels.exact"] == 1:  # With no click there is no first stage.
        return Cell("actions", f"method.name=supervised model.name={given['model.name']}")
    return Cell("actions", _typed(given), continues=pseudo_labeller("actions", f"labels.rest={given['labels.rest']}"))


def semi(given: Flat) -> Cell:
    job = SIMULATED, given["model.name"], given["labels.exact"]
    if given["method.name"] == "supervised":
        return control(*job)
    first = supervised(*job, RECIPES[SIMULATED].supervised_epochs[given["labels.exact"]])
    return replace(semi_supervised(*job, _typed(given)), continues=first)


def _typed(given: Flat) -> str:
    return " ".join(f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in given.items())


if __name__ == "__main__":
    kinds = {f"pfu_table{number}": (branch, ["pseudo_labels.mIoU"]) for number in (2, 3, 4, 6)}
    kinds |= {"pfu_table5": (second_stage, ["test.mIoU"])}
    kinds |= {f"s4tlg_table{number}": (semi, ["test.dR1_iou0.5", "val.mIoU"]) for number in (2, 3, 4)}
    main({name: partial(campaign, name, *kind) for name, kind in kinds.items()}, __doc__)
