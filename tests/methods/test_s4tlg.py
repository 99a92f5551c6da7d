from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

from helpers import CPU, first_rows, first_terms, fitted, job, random_inputs, semi_stage, untrained_stages
from whenabouts.core.collectives import Shard
from whenabouts.core.spans import iou
from whenabouts.engine.loop import loss_terms
from whenabouts.labels.readers import read_rows
from whenabouts.labels.writers import write_rows
from whenabouts.methods.s4tlg import S4TLG
from whenabouts.methods.s4tlg.contrasts import best_step_cosines, contrast, cosines
from whenabouts.methods.s4tlg.perturb import Perturbation, compressed


def semi(data, **changes):
    return semi_stage(job("s4tlg", data) | {"model.name": "regression"}, **changes)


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
    found = compressed(padded, torch.tensor([10]), (rate,), torch.tensor([0]), p_steps=True)
    assert found[0, :10, 0].tolist() == expected


@pytest.mark.parametrize("rate", [0.25, 0.5, 0.75])
def test_without_p_steps_compression_delays_nothing(rate):
    clock = torch.arange(25.0).view(1, 25, 1)
    found = compressed(clock, torch.tensor([25]), (rate,), torch.tensor([0]), p_steps=False)
    assert (found - clock).mean() == 0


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
    fast = contrast(cosines(x, y, Shard(rows)), video[:, None] != video, 0.7, Shard(rows))
    assert fast.tolist() == pytest.approx(slow, abs=1e-5)


def test_a_centred_video_is_still_like_the_sentence_that_one_of_its_steps_shows():
    east, north = torch.eye(2)
    video, mask = torch.stack([east, -east, north])[None], torch.tensor([[True, True, False]])
    found = [best_step_cosines(video, mask, sentence[None], Shard(1)).item() for sentence in (east, north)]
    assert found == pytest.approx([1, 0], abs=1e-3)


@pytest.mark.parametrize(("share", "labelled"), [(0.25, 4), (0.02, 1)])
def test_each_batch_holds_its_share_of_labelled_rows(share, labelled, data):
    stage = list(untrained_stages(job("s4tlg", data) | {"labels.exact": share, "model.name": "regression"}))[-1]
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
        {"pooling": "mean"},
        {"p_steps": True},
        {"confidence_threshold": 0.99},
    ],
    ids=str,
)
def test_each_switch_changes_the_loss(switch, data):
    assert first_terms(semi(data)) == first_terms(semi(data)) != first_terms(semi(data, **switch))


def teachers_labels(data, **changes):
    (stage := semi(data, **changes)).before_epoch(0)
    return stage.label_N3[stage.unlabelled, :2]


@pytest.mark.parametrize(
    "switch", [{"evidence": False}, {"teacher_view": "perturbed"}, {"teacher_pulls": [9]}], ids=str
)
def test_each_switch_of_the_teacher_changes_its_labels(switch, data):
    assert not torch.equal(teachers_labels(data), teachers_labels(data, **switch))


def test_the_evidence_finds_moments_that_an_untrained_teacher_cannot(data):
    truth = torch.tensor([row.span for row in read_rows(data["data.train"])])
    truth = (truth / torch.tensor([[row.duration] for row in read_rows(data["data.train"])]))[semi(data).unlabelled]
    assert iou(teachers_labels(data), truth).mean() > iou(teachers_labels(data, evidence=False), truth).mean() + 0.15


def test_a_teacher_that_is_no_better_on_validation_rows_changes_no_label(data):
    (stage := semi(data)).before_epoch(0)
    before = stage.label_N3.clone()
    stage.teacher.lean_2 += 1
    stage.best_miou += 1
    stage.before_epoch(1)
    assert torch.equal(stage.label_N3, before)
    stage.best_miou -= 2
    stage.before_epoch(2)
    assert not torch.equal(stage.label_N3, before)


def test_a_stage_that_only_does_harm_leaves_the_supervised_model(data):
    given = job("s4tlg", data) | {"model.name": "pyramid", "train.epochs": 3, "train.lr": 0.02}
    nonsense = {"method.pseudo_labels": False, "method.margin": 9, "method.contrast_weight": 1e6}
    harmed = fitted(given | nonsense | {"method.epochs": 1})
    best = {stage: max(e.score for e in harmed.history if e.stage == stage) for stage in ("supervised", "semi")}
    assert best["semi"] < best["supervised"]
    assert any("'semi' beat its start" in note for note in harmed.result["notes"])
    assert harmed.test_predictions == fitted(given | {"method.name": "supervised"}).test_predictions


def test_rows_that_really_have_no_label_get_one(data, tmp_path):
    rows = read_rows(data["data.train"])
    write_rows(rows[:12] + [replace(row, start=None, end=None, glance=None) for row in rows[12:]], tmp_path / "t.csv")
    outcome = fitted(data | {"data.train": str(tmp_path / "t.csv"), "method.name": "s4tlg", "method.pretrain": False})
    assert {epoch.stage for epoch in outcome.history} == {"semi"}
    assert outcome.result["pseudo_labels"] is None
    assert [row.span for row in outcome.pseudo_labels[:12]] == [row.span for row in rows[:12]]
    assert all(row.span for row in outcome.pseudo_labels)
