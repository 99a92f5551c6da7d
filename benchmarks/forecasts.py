"""Checks whether `forecast`, given a quarter of the labelled videos, predicts the score of half of them."""

import argparse
import statistics

import whenabouts
from harness import RUNS, SEEDS, Cell, table, train
from whenabouts.data.budget import kept_videos
from whenabouts.labels.writers import write_rows

KINDS, MODEL = {"clicks": 0, "spans": 1}, "model.name=pyramid"


def share_of(data: str, share: float) -> str:
    """As a setting. The half holds the quarter, as it would for someone who went on labelling."""
    rows, file = whenabouts.read_rows(Cell(data, "").settings(0).data.train), RUNS / data / f"videos={share}.jsonl"
    kept = kept_videos(rows, share, seed=0)
    write_rows([row for row in rows if row.video in kept], file)
    return f"{MODEL} data.train={file} data.test=null"


def forecast_for(share: float, curve: dict) -> str:
    point = next(point for point in curve["forecast"] if point["share"] == share)
    return f"{point['score']:.1f} ({point['low']:.1f} to {point['high']:.1f})"


def rows_of(data: str) -> list[list[str]]:
    quarter, half = Cell(data, share_of(data, 0.25)), share_of(data, 0.5)
    train(quarter, 0)
    tracking = {"tracking.uri": f"sqlite:///{RUNS}/mlflow.db"}
    found = whenabouts.forecast(quarter.folder(0).location.path, tracking, out=RUNS / data / "forecast")
    rows = []
    for kind, exact in KINDS.items():
        curve, truth = found["curves"][kind], Cell(data, f"{half} labels.exact={exact}")
        now = statistics.mean(point["score"] for point in curve["measured"] if point["share"] == 1)
        for seed in SEEDS:
            train(truth, seed)
        row = [f"`{data}`, {kind}", f"{now:.1f}", forecast_for(2, curve), truth.spread("val.mIoU")]
        if kind == "spans":
            for seed in SEEDS:
                train(Cell(data, MODEL), seed)
        rows.append(
            row + ([forecast_for(4, curve), Cell(data, MODEL).spread("val.mIoU")] if kind == "spans" else ["", ""])
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["actions", "cooking"])
    rows = [row for data in parser.parse_args().only for row in rows_of(data)]
    print(table(["Validation mIoU", "A quarter", "Forecast for half", "Half", "Forecast for all", "All"], rows))
