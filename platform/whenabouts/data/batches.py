"""Batches: which rows go together, and their tensors on the device."""

# B batch, T video steps, M words, D width.

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from whenabouts.core.arrays import Indices
from whenabouts.core.collectives import Shard
from whenabouts.core.spans import Timeline
from whenabouts.data.corpus import Corpus, Split
from whenabouts.data.pack import Pack

MAX_WORDS = 32
BATCHES_A_POOL = 16


@dataclass(frozen=True)
class Inputs:
    """What a model sees of a batch. Padding is zero, and masks are true on real time steps and words."""

    video_BTD: Tensor
    timeline: Timeline
    words_BMD: Tensor
    word_mask_BM: Tensor
    sentence_BD: Tensor
    shard: Shard
    probe_BD: Tensor | None = None
    """The sentence's embedding in the space of the video's features, where those come from an image-text model."""

    @property
    def mask_BT(self) -> Tensor:
        return self.timeline.mask_BT


@dataclass(frozen=True)
class Batch:
    """Inputs, and which rows and videos they are. Labels stay with the stage that paid for them."""

    inputs: Inputs
    row_B: Tensor
    video_B: Tensor


class Loader:
    """Gathers a batch from the packs with one indexing operation each."""

    def __init__(self, corpus: Corpus, device: torch.device, *, blind: bool = False) -> None:
        self.corpus, self.device, self.blind = corpus, device, blind
        self._videos, self._sentences = self._place(corpus.videos), self._place(corpus.sentences)
        self._joint_sentences = self._place(corpus.joint_sentences) if corpus.joint_sentences else None

    def steps(self, split: Split) -> Indices:
        return self.corpus.videos.lengths[split.video_N]

    def batch(self, split: Split, rows: Indices, shard: Shard | None = None) -> Batch:
        """The shard's share of `rows`, padded to the longest of all `rows` so that workers see the same shapes."""
        shard = shard or Shard(len(rows))
        video_B, sentence_B = split.video_N[rows], split.sentence_N[rows]
        steps_B = self.corpus.videos.lengths[video_B]
        vectors = min(self.corpus.sentences.lengths[sentence_B].max(), 1 + MAX_WORDS)
        step_at_BT = self.corpus.videos.positions(video_B[shard.own], steps_B.max())
        word_at_BM = self.corpus.sentences.positions(sentence_B[shard.own], vectors)
        text_BMD = self._gather(self._sentences, word_at_BM)
        own_B = torch.from_numpy(rows[shard.own])
        timeline = Timeline(
            mask_BT=self._send(step_at_BT > 0),
            steps_B=self._send(torch.from_numpy(steps_B[shard.own])),
            duration_B=self._send(split.duration_N[own_B]),
        )
        inputs = Inputs(
            video_BTD=self._gather(self._videos, torch.zeros_like(step_at_BT) if self.blind else step_at_BT),
            timeline=timeline,
            words_BMD=text_BMD[:, 1:],
            word_mask_BM=self._send(word_at_BM[:, 1:] > 0),
            sentence_BD=text_BMD[:, 0],
            shard=shard,
            probe_BD=None
            if self._joint_sentences is None
            else self._gather(self._joint_sentences, torch.from_numpy(1 + sentence_B[shard.own])),
        )
        return Batch(inputs, self._send(own_B), self._send(torch.from_numpy(video_B[shard.own])))

    def _place(self, pack: Pack) -> Tensor:
        """On the GPU if the pack leaves most of it free, else memory-mapped on the host."""
        fits = self.device.type == "cuda" and pack.values.nbytes < torch.cuda.mem_get_info(self.device)[0] / 3
        return pack.values.to(self.device) if fits else pack.values

    def _gather(self, values: Tensor, positions: Tensor) -> Tensor:
        positions = self._send(positions) if values.is_cuda else positions
        return self._send(torch.embedding(values, positions)).float()

    def _send(self, tensor: Tensor) -> Tensor:
        """A pinned copy is queued behind the GPU's work, so the host runs ahead and prepares the next batch."""
        if self.device.type == "cpu" or tensor.is_cuda:
            return tensor
        return tensor.contiguous().pin_memory().to(self.device, non_blocking=True)


def shuffled_batches(rows: Indices, steps_N: Indices, size: int, rng: np.random.Generator) -> list[Indices]:
    """One pass over `rows` in full batches. Videos of like length share a batch, so little of it is padding."""
    order = np.resize(rng.permutation(rows), -(-len(rows) // size) * size)
    batches: list[Indices] = []
    for start in range(0, len(order), size * BATCHES_A_POOL):
        pool = order[start : start + size * BATCHES_A_POOL]
        batches.extend(pool[np.argsort(steps_N[pool], kind="stable")].reshape(-1, size))
    return [batches[index] for index in rng.permutation(len(batches))]


def sorted_batches(steps_N: Indices, most_steps: int) -> list[Indices]:
    """Every position of `steps_N` once, shortest first, in batches of at most `most_steps` padded time steps."""
    order = np.argsort(steps_N, kind="stable")
    batches, first = [], 0
    for last, steps in enumerate(steps_N[order].tolist()):
        if last > first and (last - first + 1) * steps > most_steps:
            batches.append(order[first:last])
            first = last
    return [*batches, order[first:]] if len(order) else []
