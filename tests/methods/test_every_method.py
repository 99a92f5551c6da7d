"""What must hold for each registered method. A new one needs only its labels in `helpers.BUDGETS`."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch

from crowded import crowded_job, crowded_rows
from helpers import first_rows, fitted, job, untrained_stages
from whenabouts import Row
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.engine.loop import loss_terms
from whenabouts.io.location import Location
from whenabouts.labels.readers import read_rows
from whenabouts.labels.writers import write_rows
from whenabouts.methods import METHODS
from whenabouts.models import MODELS


@pytest.mark.parametrize("method", METHODS)
def test_each_term_moves_the_weights(method, quick_data):
    long_clips = {"labels.rest": "clip", "labels.clip_seconds": 4} if method == "pfu" else {}  # For Eq. 3.
    for stage in untrained_stages(job(method, quick_data) | long_clips):
        weights = [weight for weight in stage.parameters() if weight.requires_grad]
        with torch.no_grad():  # Away from the start, where a term that only guards against drift is rightly flat.
            for weight in weights:
                weight.add_(0.3 * torch.randn_like(weight))
        for name, term in loss_terms(stage, stage, first_rows(stage)).items():
            gradients = torch.autograd.grad(term, weights, retain_graph=True, allow_unused=True)
            assert any(each is not None and each.abs().max() > 1e-6 for each in gradients), (stage.name, name)


@pytest.mark.parametrize("method", METHODS)
def test_hidden_spans_change_no_prediction(method, quick_data, tmp_path):
    before = fitted(job(method, quick_data))
    rows = read_rows(quick_data["data.train"])
    visible = next(untrained_stages(job(method, quick_data))).task.train.exact_N
    moved = [
        row if kept else replace(row, start=0.0, end=row.glance + 0.5) for row, kept in zip(rows, visible, strict=True)
    ]
    write_rows(moved, tmp_path / "moved.jsonl")

    after = fitted(job(method, quick_data) | {"data.train": str(tmp_path / "moved.jsonl")})

    assert moved != rows
    write_rows(
        [replace(row, start=0.0, end=2.0, glance=1.0) for row in rows[:24]] + rows[24:], tmp_path / "other.jsonl"
    )
    other = fitted(job(method, quick_data) | {"data.train": str(tmp_path / "other.jsonl")})
    assert other.test_predictions != before.test_predictions  # So the labels that it may see do count.
    assert after.test_predictions == before.test_predictions
    assert after.pseudo_labels == before.pseudo_labels
    assert before.result["pseudo_labels"] is None or after.result["pseudo_labels"] != before.result["pseudo_labels"]


@pytest.fixture(scope="module")
def easy(tmp_path_factory):
    """Each video has two moments without noise, in either order. Only the video can tell which is which."""
    folder, rng, rows = tmp_path_factory.mktemp("easy"), np.random.default_rng(0), []
    looks = rng.standard_normal((2, 8))
    for video in map(str, range(32)):
        starts, features = (1, 7) if int(video) % 2 else (7, 1), np.zeros((12, 8))
        for query, start, look in zip(["opens the fridge", "reads a book"], starts, looks, strict=True):
            features[start : start + 4] = look
            rows.append(Row(f"{video} {query}", video, query, 12, start, start + 4, start + rng.uniform(1, 3)))
        np.save(folder / f"{video}.npy", features)
    splits = {"train": rows[:40], "val": rows[44:], "test": rows[40:44]}
    for name, part in splits.items():
        write_rows(part, folder / f"{name}.jsonl")
    return {f"data.{name}": str(folder / f"{name}.jsonl") for name in splits} | {"data.features": str(folder)}


# Every method trains the default model. Each other model learns under two, in turn. To it, `window` is `supervised`.
IN_TURN = cycle(method for method in METHODS if method != "window")
PAIRS = [(method, "semi_markov") for method in METHODS]
PAIRS += [(next(IN_TURN), model) for model in MODELS if model != "semi_markov" for _ in range(2)]


@pytest.mark.parametrize(("method", "model"), PAIRS)
def test_any_model_learns_under_any_method(method, model, easy):
    quick = {"model.name": model, "model.input_dropout": 0.0, "train.batch_size": 8, "train.lr": 5e-3}
    quick["train.epochs"] = 8 if method in ("s4tlg", "supervised") else 4  # These see only some of the rows.
    outcome = fitted(job(method, easy) | quick)
    assert outcome.model.settings.name == model
    losses = [sum(v for name, v in each.metrics.items() if name.startswith("loss.")) for each in outcome.history]
    if method == "viga":  # Its negatives are the batch's other sentences, and two are too few for it to find moments.
        assert losses[-1] < 0.95 * losses[-4]
    else:
        middles = [sum(each.spans[0][:2]) / 2 for each in outcome.test_predictions]
        assert [middle < 6 for middle in middles] == [row.start < 6 for row in read_rows(easy["data.test"])]


@pytest.mark.parametrize("model", MODELS)
def test_a_blind_model_cannot_tell_videos_apart(model, quick_data, tmp_path):
    for file in Path(quick_data["data.features"]).iterdir():
        np.save(tmp_path / file.name, np.load(file)[::-1])
    for blind in (True, False):
        given = job("supervised", quick_data) | {"model.name": model, "model.blind": blind, "train.epochs": 1}
        forwards, backwards = (fitted(given | each).test_predictions for each in ({}, {"data.features": str(tmp_path)}))
        assert (forwards == backwards) == blind


class PowerCutError(Exception):
    pass


@pytest.mark.parametrize("method", [*METHODS, "s4tlg on crowded videos"])
def test_a_run_broken_after_every_epoch_equals_an_unbroken_one(method, quick_data, tmp_path):
    if method in METHODS:
        given = job(method, quick_data)
    else:  # Its third epoch trains on labels that were made before the second.
        given = crowded_job(tmp_path, crowded_rows(tmp_path, 6)) | {"method.name": "s4tlg", "method.epochs": 3}
        given |= {"data.test": given["data.val"], "method.keep_start": False}
    given, reported = given | {"train.average": 0.3}, []

    def cut_after_a_new_epoch(epoch):
        if (epoch.stage, epoch.number) not in reported:
            reported.append((epoch.stage, epoch.number))
            raise PowerCutError

    unbroken = fitted(given)
    callbacks = LocalCallbacks(Location.of(tmp_path / "checkpoints"), cut_after_a_new_epoch)
    for _ in unbroken.history:
        with pytest.raises(PowerCutError):
            fitted(given, callbacks)
    resumed = fitted(given, callbacks)

    assert resumed.test_predictions == unbroken.test_predictions
    assert resumed.pseudo_labels == unbroken.pseudo_labels
    assert resumed.result == unbroken.result
    assert resumed.test_predictions != fitted(given | {"train.epochs": 1}).test_predictions
