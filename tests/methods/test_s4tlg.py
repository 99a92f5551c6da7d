from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

from helpers import CPU, first_rows, fitted, job, random_inputs, untrained_stages
from whenabouts.core.collectives import Shard
from whenabouts.engine.loop import loss_terms
from whenabouts.labels.readers import read_rows
from whenabouts.labels.writers import write_rows
from whenabouts.methods.s4tlg import S4TLG
from whenabouts.methods.s4tlg.perturb import Perturbation, compressed
from whenabouts.methods.s4tlg.stage import contrast


def semi(data, **changes):
    given = {f"method.{key}": value for key, value in changes.items()}
    return list(untrained_stages(job("s4tlg", data) | {"model.name": "regression"} | given))[-1]


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (1.0, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]),
        (0.5, [0, 1, 2, 1, 4, 3, 6, 5, 8, 7]),  # I B I P I P I P I P
        (0.25, [0, 2, 2, 2, 4, 3, 2, 5, 8, 8]),  # I B B B I B P B I B, whose last has nothing to its right.
        (0.75, [0, 1, 0.5, 3, 4, 5, 4.5, 7, 8, 9]),  # I I P I I I P I I I
    ],
)
def test_compression_on_paper(rate, expected):
    padded = torch.cat([torch.arange(10.0), torch.full((5,), 99.0)]).view(1, 15, 1)
    assert compressed(padded, torch.tensor([10]), (rate,), torch.tensor([0]))[0, :10, 0].tolist() == expected


def test_lagging_shuffles_one_short_segment_in_one_way():
    torch.manual_seed(0)
    inputs, lengths = random_inputs([100, 10] * 60), set()
    view = Perturbation.draw(S4TLG(name="s4tlg", perturbations=["lagging"]), 120, 12, CPU).view(inputs, slice(None))
    for before, after, steps in zip(inputs.video_BTD, view.video_BTD, [100, 10] * 60, strict=True):
        changed = (before != after).any(1).nonzero()[:, 0].tolist()
        lengths.add((steps, len(changed)))
        if changed:
            assert changed == list(range(changed[0], changed[-1] + 1))
            assert changed[-1] < steps
            assert len({tuple(before[t].tolist().index(x) for x in after[t].tolist()) for t in changed}) == 1
    assert lengths == {(10, 0), (10, 1), (100, 0), (100, 1), (100, 2), (100, 3), (100, 4)}


@pytest.mark.parametrize("rows", [1, 5])
def test_the_contrast_matches_loops(rows):
    x, y = torch.randn(2, rows, 4, generator=torch.Generator().manual_seed(rows))
    video = torch.tensor([0, 0, 1, 2, 3][:rows])

    def hinge(i, a, b):
        return max(0, 0.7 - cosine_similarity(x[i], y[i], 0).item() + cosine_similarity(a, b, 0).item())

    slow = [
        sum(hinge(i, x[j], y[i]) + hinge(i, x[i], y[j]) for j in range(rows) if video[j] != video[i])
        for i in range(rows)
    ]
    assert contrast(x, y, video[:, None] != video, 0.7, Shard(rows)).tolist() == pytest.approx(slow, abs=1e-5)


@pytest.mark.parametrize(("share", "labelled"), [(0.25, 4), (0.02, 1)])
def test_each_batch_holds_its_share_of_labelled_rows(share, labelled, data):
    stage = list(untrained_stages(job("s4tlg", data) | {"labels.exact": share}))[-1]
    batches, exact = stage.batches(np.random.default_rng(0)), stage.task.train.exact_N
    assert {(len(rows), exact[rows].sum()) for rows in batches} == {(16, labelled)}
    assert set(np.concatenate(batches)) >= set(np.flatnonzero(~exact))


@pytest.mark.parametrize("momentum", [0.0, 0.75])
def test_the_teacher_follows_the_student_and_has_no_gradient(momentum, data):
    stage = semi(data, teacher_momentum=momentum)
    sum(loss_terms(stage, stage, first_rows(stage)).values()).backward()
    assert all(weight.grad is None for weight in stage.teacher.parameters())
    stage.model.lean_2.data += 1
    stage.after_epoch()
    assert (stage.model.lean_2 - stage.teacher.lean_2).tolist() == pytest.approx([momentum] * 2)


@pytest.mark.parametrize(
    "switch",
    [
        {"pseudo_labels": False},
        {"perturbations": []},
        {"perturbations": ["lagging"]},
        {"perturbations": ["compression"]},
        {"contrasts": ["inter"]},
        {"contrasts": ["intra"]},
        {"reduction": "sum"},
        {"confidence_threshold": 0.99},
    ],
    ids=str,
)
def test_each_switch_changes_the_loss(switch, data):
    def terms(stage):
        return {name: term.item() for name, term in loss_terms(stage, stage, first_rows(stage)).items()}

    assert terms(semi(data)) == terms(semi(data)) != terms(semi(data, **switch))


def test_rows_that_really_have_no_label_get_one(data, tmp_path):
    rows = read_rows(data["data.train"])
    write_rows(rows[:12] + [replace(row, start=None, end=None, glance=None) for row in rows[12:]], tmp_path / "t.csv")
    outcome = fitted(data | {"data.train": str(tmp_path / "t.csv"), "method.name": "s4tlg", "method.pretrain": False})
    assert {epoch.stage for epoch in outcome.history} == {"semi"}
    assert outcome.result["pseudo_labels"] is None
    assert [row.span for row in outcome.pseudo_labels[:12]] == [row.span for row in rows[:12]]
    assert all(row.span for row in outcome.pseudo_labels)
