"""What the page about several runs shows."""

import os
from collections import defaultdict
from statistics import mean
from typing import Any

from whenabouts.reports import plots
from whenabouts.runs.folder import Result, RunFolder
from whenabouts.runs.settings import FREE_SECTIONS

# What a label costs, in exact spans. These are assumptions, and the page states them.
COSTS = {"exact": 1.0, "clips": 0.4, "clicks": 0.3}
COLUMNS = ("mIoU", "R1_iou0.5", "R1_iou0.7")


def comparison_page(folders: list[RunFolder]) -> dict[str, Any]:
    results, settings = [folder.result() for folder in folders], [folder.settings().flat() for folder in folders]
    split = "test" if all(result["test"] for result in results) else "val"
    shared = [key for key in settings[0] if all(key in each for each in settings) and not key.startswith(FREE_SECTIONS)]
    differing = [key for key in shared if any(each[key] != settings[0][key] for each in settings)]
    root = os.path.commonpath([folder.location.parent.path.lstrip("/") for folder in folders])
    names = [folder.location.path.lstrip("/").removeprefix(root).lstrip("/") for folder in folders]
    runs = [
        {"name": name, "settings": each, "result": result, "cost": labelling_cost(result), "scores": result[split]}
        for name, each, result in zip(names, settings, results, strict=True)
    ]
    scored = [run for run in runs if run["scores"]]
    bars = plots.bars(f"{split} mIoU", "mIoU", {run["name"]: run["scores"]["mIoU"] for run in scored})
    fingerprints = {folder.state()["fingerprints"].get(split) for folder in folders}
    gaps = ["These runs were not all scored on the same rows, so their scores do not compare."] * (
        len(fingerprints) > 1
    )
    gaps += [f"{run['name']}: {note}" for run in runs for note in run["result"]["notes"][1:]]
    return {
        "title": f"{len(folders)} runs",
        "runs": runs,
        "split": split,
        "columns": COLUMNS,
        "differing": differing,
        "costs": COSTS,
        "charts": [_against_cost(scored, split), bars] if scored else [],
        "gaps": gaps,
    }


def labelling_cost(result: Result) -> float:
    return sum(price * result["labels"][kind] for kind, price in COSTS.items())


def _against_cost(runs: list[dict[str, Any]], split: str) -> plots.Chart:
    """One line for each method, model and kind of cheap label. Runs of one cost, such as seeds, are averaged."""
    rests_differ = len({run["settings"]["labels.rest"] for run in runs}) > 1
    scores: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: run["cost"]):
        method, model, rest = map(run["settings"].get, ("method.name", "model.name", "labels.rest"))
        line = f"{method}, {model}, rest={rest}" if rests_differ else f"{method}, {model}"
        scores[line][run["cost"]].append(run["scores"]["mIoU"])
    series = {name: (list(by_cost), [mean(each) for each in by_cost.values()]) for name, by_cost in scores.items()}
    constant = [run["result"]["controls"]["constant"] for run in runs]
    levels = {"constant span": max(each["mIoU"] for each in constant if each)} if any(constant) else {}
    return plots.lines("Score against labelling cost", "cost, in exact spans", f"{split} mIoU", series, levels)
