"""Every method and model trains on a long video at its full resolution, a window at a time."""

from collections import defaultdict

import numpy as np
import pytest
import torch

from helpers import first_rows, fitted, job, untrained_stages
from whenabouts import InputError, Row
from whenabouts.data.crops import CropBatch
from whenabouts.data.windows import RowWindows
from whenabouts.engine.loop import loss_terms
from whenabouts.labels.writers import write_rows
from whenabouts.methods import METHODS
from whenabouts.models import MODELS
from whenabouts.runs.data import prepare
from whenabouts.runs.settings import resolve

STEPS, MOMENT_STEPS = 2500, 8
QUERIES = ["opens the fridge", "reads a book"]
VARIANTS = [
    *({"method.name": method} for method in METHODS),
    {"method.name": "mixed", "model.name": "pyramid"},
    *({"method.name": "supervised", "model.name": model} for model in MODELS if model != "semi_markov"),
    {"method.name": "pfu", "method.view": "video", "model.name": "viga"},
    {"method.name": "mixed", "model.name": "tmlga"},
    {"method.name": "s4tlg", "method.evidence": False, "model.name": "viga"},
]


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Each video has two brief moments, which averaging down to 1,024 steps would blur. A step is a second."""
    folder, rng, rows = tmp_path_factory.mktemp("long"), np.random.default_rng(0), []
    looks = rng.standard_normal((2, 8))
    for video in map(str, range(8)):
        features, starts = 0.1 * rng.standard_normal((STEPS, 8)), rng.choice(STEPS // 20, 2, replace=False) * 20
        for query, start, look in zip(QUERIES, starts.tolist(), looks, strict=True):
            features[start : start + MOMENT_STEPS] += look
            rows.append(Row(f"{video} {query}", video, query, STEPS, start, start + MOMENT_STEPS, start + 3))
        np.save(folder / f"{video}.npy", features)
    write_rows(rows[:14], folder / "train.jsonl")
    write_rows(rows[14:], folder / "val.jsonl")
    given = {f"data.{name}": str(folder / f"{name}.jsonl") for name in ("train", "val")}
    return given | {"data.features": str(folder), "train.batch_size": 2}, rows[:14]


def assert_an_epoch_asks_for_every_step_of_each_span(stage):
    """The default model's crops tile the videos, and each is asked about the sentences whose spans reach into it."""
    train, asked = stage.task.train, defaultdict(set)
    for crops in stage.batches(np.random.default_rng(0)):
        for row, crop, sentence in zip(crops.row_B, crops.crop_B, crops.sentence_B, strict=True):
            asked[train.video_N[row], sentence].update(crops.first_V[crop] + np.arange(crops.steps_V[crop]))
    span_N2 = train.span_N2 if stage.name == "semi" else stage.span_N2
    rows = np.flatnonzero(span_N2[:, 0].isfinite())
    assert len(rows)
    for row in rows:
        start, end = (STEPS * span_N2[row]).tolist()
        assert asked[train.video_N[row], train.sentence_N[row]] >= set(range(int(start) + 1, int(end) - 1))


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: "-".join(map(str, variant.values())))
def test_each_stage_reads_windows_of_whole_steps_that_hold_the_labels(variant, long):
    small = {"method.clusters_per_batch": 1} if variant["method.name"] == "pfu" else {}
    for stage in untrained_stages(job(variant["method.name"], long[0]) | variant | small):
        task, rows = stage.task, first_rows(stage)
        batch = task.loader.batch(task.train, rows)
        timeline, label_B2 = batch.inputs.timeline, task.train.label_N2[batch.row_B]
        assert timeline.steps_B.max() <= stage.window_steps < STEPS
        assert timeline.duration_B.tolist() == pytest.approx(timeline.steps_B.tolist(), abs=0.01)
        if isinstance(rows, CropBatch) and rows.sentence_B is not None:
            assert_an_epoch_asks_for_every_step_of_each_span(stage)
        else:
            held_B2 = batch.in_crop(label_B2[:, None])[label_B2[:, 0].isfinite()]
            assert ((held_B2 > -1e-4) & (held_B2 < 1 + 1e-4)).all()
        if stage.model and stage.model.window_steps:  # It answers on windows that are centred as videos of their own.
            assert batch.inputs.video_BTD.mean(1).abs().max() < 1e-4
            assert batch.inputs.video_BTD.square().mean((1, 2)).tolist() == pytest.approx([1] * len(rows), abs=1e-3)
        assert all(term.isfinite() for term in loss_terms(stage, stage, rows).values())
        assert stage.model is None or stage.model.facts.video_steps == stage.window_steps


@pytest.mark.parametrize(
    ("given", "slack_seconds"),
    [
        ({"method.name": "pfu", "method.view": "video", "method.clusters_per_batch": 1}, 10),
        ({"method.name": "viga"}, 128),
        ({"method.name": "s4tlg", "labels.exact": 0.5}, 2),  # Its other rows have no label, so it must find them.
    ],
    ids=["pfu", "viga", "s4tlg"],
)
def test_pseudo_labels_are_in_the_time_of_the_whole_video(given, slack_seconds, long):
    data, rows = long
    outcome = fitted(job(given["method.name"], data) | given | {"model.name": "viga", "train.epochs": 1})
    found, true = (np.array([row.span for row in each]) for each in (outcome.pseudo_labels, rows))
    assert found == pytest.approx(true, abs=slack_seconds)


def test_a_window_holds_its_span_or_lies_inside_one_that_is_too_long():
    span_N2 = torch.tensor([[0, 0], [1, 1], [0.5, 0.55], [0.2, 0.9], [torch.nan] * 2, [0.1, 0.2]])
    whole_N = np.array([1024] * 5 + [50])
    assert RowWindows.holding(span_N2, whole_N, 100).first_N.tolist() == [0, 924, 488, 513, 462, 0]
    drawn = np.array(
        [RowWindows.holding(span_N2, whole_N, 100, np.random.default_rng(seed)).first_N for seed in range(400)]
    )
    assert (drawn[:, [0, 1, 2, 5]].min(0).tolist(), drawn[:, [0, 1, 2, 5]].max(0).tolist()) == (
        [0, 924, 464, 0],
        [0, 924, 512, 0],
    )
    assert 204 <= drawn[:, 3].min() < drawn[:, 3].max() <= 822


def test_a_video_is_averaged_down_only_on_request_and_refused_past_the_limit(long, tmp_path):
    assert set(prepare(resolve(long[0] | {"model.max_steps": 200})).corpus.videos.lengths) == {200}
    np.save(tmp_path / "0.npy", np.zeros((2**20 + 1, 1), np.float16))
    write_rows(long[1][:2], tmp_path / "rows.jsonl")
    with pytest.raises(InputError, match="Video 0 has 1,048,577 time steps, and the limit is 1,048,576"):
        prepare(resolve({"data.train": str(tmp_path / "rows.jsonl"), "data.features": str(tmp_path)}))
