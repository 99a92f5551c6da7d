"""The training rows whose exact span is most worth paying for next."""

import heapq
from collections import Counter
from dataclasses import replace

import numpy as np
import torch

from whenabouts.data.readers import read_rows
from whenabouts.data.rows import Row
from whenabouts.data.writers import encode_rows
from whenabouts.errors import InputError
from whenabouts.folder import PSEUDO_LABELS, RunFolder
from whenabouts.methods.pfu.clusters import cluster
from whenabouts.outputs import OutputFile
from whenabouts.predictor import Predictor
from whenabouts.progress import log
from whenabouts.run import MOST_CONFIDENCE, prepare
from whenabouts.saved import SavedModel
from whenabouts.storage import Location, PathLike

SAME_MEANING = 0.8


def suggest(run: PathLike, count: int, out: PathLike | None = None) -> list[Row]:
    """Up to `count` training rows without a span, best first, also written to `out` if given.

    Fill in their `start` and `end`, and give the file to the next run as `data.spans`.
    """
    if count < 1:
        raise InputError(f"count must be at least 1, not {count}.")
    folder = RunFolder(Location.of(run))
    output = None if out is None else OutputFile.of(out, folder.inputs())
    rows = _with_confidence(folder, run)
    if all(row.confidence == 1 for row in rows):
        raise InputError(f"Every training row of {folder.location} already has an exact span.")
    queries = sorted({row.query for row in rows})
    vectors = [each[0] for each in SavedModel.read(folder.location).load_text_encoder().encode(queries)]
    meaning = dict(zip(queries, cluster(torch.from_numpy(np.stack(vectors)), SAME_MEANING).tolist(), strict=True))
    chosen = [
        replace(row, start=None, end=None, confidence=None, pseudo_start=None, pseudo_end=None)
        for row in choose(rows, meaning, count)
    ]
    if len(chosen) < count:
        log.warning("Only %d training rows have no exact span.", len(chosen))
    if output:
        output.write(encode_rows(chosen, output.location, blanks=("start", "end")))
    return chosen


def choose(rows: list[Row], meaning: dict[str, int], count: int) -> list[Row]:
    """A row is worth its doubt, and less for each span that its video or its meaning already has."""
    exact = [row for row in rows if row.confidence == 1]
    sizes = Counter(meaning[row.query] for row in rows)
    in_video, in_meaning = Counter(row.video for row in exact), Counter(meaning[row.query] for row in exact)

    def worth(row: Row) -> float:
        group = meaning[row.query]
        return (1 - (row.confidence or 0)) * sizes[group] / (1 + in_meaning[group]) / (1 + in_video[row.video])

    # A row's worth only falls, so one that is still on top after its update is the best.
    heap = sorted((-worth(row), place) for place, row in enumerate(rows) if row.confidence != 1)
    chosen: list[Row] = []
    while heap and len(chosen) < count:
        was, place = heapq.heappop(heap)
        if (now := -worth(row := rows[place])) > was:
            heapq.heappush(heap, (now, place))
            continue
        chosen.append(row)
        in_video[row.video] += 1
        in_meaning[meaning[row.query]] += 1
    return chosen


def _with_confidence(folder: RunFolder, run: PathLike) -> list[Row]:
    """An exact span has a confidence of 1. For a run that made no pseudo-labels, its model's scores stand in."""
    folder.result()
    if (folder.location / PSEUDO_LABELS).exists():
        return read_rows(folder.location / PSEUDO_LABELS)
    settings = folder.settings()
    rows = prepare(settings).train
    scores = {each.id: each.spans[0][2] for each in Predictor(run).predict(rows, settings.data.features, top_k=1)}
    return [replace(row, confidence=1.0 if row.span else min(scores[row.id], MOST_CONFIDENCE)) for row in rows]
