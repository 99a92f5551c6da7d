from math import exp, log

import pytest
import torch

from whenabouts.methods.viga import attention_divergence, clip_contrast


def softmax(values):
    return [exp(value) / sum(map(exp, values)) for value in values]


def test_the_clip_loss_matches_loops():
    torch.manual_seed(0)
    clips, queries, weight = torch.randn(3, 4, 5) / 5, torch.randn(3, 5) / 5, torch.rand(3, 4)
    counts = [4, 1, 2]

    def slow(i, k):
        p = softmax([float(clips[i, k] @ query) / 0.07 for query in queries])
        return -sum(float(weight[i, k] if j == i else (1 - weight[i, k]) / 2) * log(p[j]) for j in range(3))

    fast = clip_contrast(clips, queries, torch.eye(3).bool(), weight, torch.arange(4) < torch.tensor(counts)[:, None])
    assert fast.tolist() == pytest.approx(
        [sum(slow(i, k) for k in range(n)) / n for i, n in enumerate(counts)], rel=1e-4
    )


def test_the_attention_loss_matches_loops():
    attention, gaussian = [0.7, 0.2, 0.1], [0.1, 1.0, 0.4]
    slow = sum(g * log(g / a) for g, a in zip(softmax(gaussian), softmax(attention), strict=True)) / 3
    mask = torch.tensor([[True, True, True, False]])
    fast = attention_divergence(torch.tensor([[*attention, 0]]), torch.tensor([[*gaussian, 0.9]]), mask)
    assert fast.item() == pytest.approx(slow, rel=1e-4)
