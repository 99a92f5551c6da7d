"""Batches: which rows go together, and their tensors on the device."""

# B batch, V crops of videos, T video steps, M words, D width.

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from whenabouts.core.arrays import Indices
from whenabouts.core.collectives import Shard
from whenabouts.core.spans import Timeline
from whenabouts.data.corpus import Corpus, Split
from whenabouts.data.crops import CropBatch
from whenabouts.data.pack import Pack
from whenabouts.features.preparation import MIN_SCALE

MAX_WORDS = 32  # Few sentences of the benchmarks are longer.
BATCHES_A_POOL = 16  # Rows are sorted by length within so many batches, which keeps each epoch random.


@dataclass(frozen=True)
class SharedVideos:
    """How the rows of a batch share the entries of `video_BTD`, which are then (V, T, D)."""

    index_B: Tensor
    mask_VT: Tensor
    whole_steps_V: Tensor
    """The time steps of each crop's whole video."""
    first_V: Tensor
    """The step of that video with which the crop begins."""
    fold_V: Tensor | None
    shard: Shard


@dataclass(frozen=True)
class Inputs:
    """What a model sees of a batch. Padding is zero, and masks are true on real time steps and words."""

    video_BTD: Tensor
    timeline: Timeline
    words_BMD: Tensor
    word_mask_BM: Tensor
    sentence_BD: Tensor
    shard: Shard
    joint_sentence_BD: Tensor | None = None
    """The sentence's embedding in the space of the video's features, where those come from an image-text model."""
    shared: SharedVideos | None = None
    """Set only for a built-in model that encodes a video once for all of its rows."""
    fold_B: Tensor | None = None
    """Each row's fold, for the parts of a model that are cross-fitted."""
    centring_BD: Tensor | None = None
    """For each entry of `video_BTD`, the mean that `model.centre` took from its video, and then the scale."""

    @property
    def mask_BT(self) -> Tensor:
        return self.timeline.mask_BT

    @property
    def videos(self) -> SharedVideos:
        """Returns `shared`, or else a video for each row."""
        index_B = torch.arange(len(self.mask_BT), device=self.mask_BT.device)
        steps_B = self.timeline.steps_B
        return self.shared or SharedVideos(index_B, self.mask_BT, steps_B, 0 * steps_B, self.fold_B, self.shard)


@dataclass(frozen=True)
class Batch:
    """Inputs, and which rows and videos they are. Labels stay with the stage that paid for them."""

    inputs: Inputs
    row_B: Tensor
    video_B: Tensor
    sentence_B: Indices
    crop_B2: Tensor | None = None
    """Where each row's crop starts and ends, as shares of its video."""
    weight_B: Tensor | None = None

    def in_crop(self, span_BK2: Tensor) -> Tensor:
        """Converts shares of the video to shares of the crop."""
        if self.crop_B2 is None:
            return span_BK2
        return (span_BK2 - self.crop_B2[:, None, :1]) / self.crop_B2.diff()[:, None]

    def cut_to_crop(self, span_B2: Tensor) -> Tensor:
        """Returns the part of each row's span that its crop holds, in shares of the crop."""
        return span_B2 if self.crop_B2 is None else self.in_crop(span_B2[:, None])[:, 0].clamp(0, 1)

    def in_video(self, span_B_: Tensor) -> Tensor:
        """Converts (start, end, ...) from shares of the crop to shares of the video. A score after them is kept."""
        if self.crop_B2 is None:
            return span_B_
        crop_B_2 = self.crop_B2.view(-1, *[1] * (span_B_.dim() - 2), 2)
        return torch.cat([crop_B_2[..., :1] + span_B_[..., :2] * crop_B_2.diff(), span_B_[..., 2:]], dim=-1)


class Loader:
    """Gathers a batch from the packs with one indexing operation each."""

    def __init__(self, corpus: Corpus, device: torch.device, *, blind: bool = False) -> None:
        self.device, self.blind = device, blind
        self._videos, self._centring = self._place(corpus.videos), self._place(corpus.centring)
        self._take_sentences(corpus)

    def with_sentences_of(self, corpus: Corpus) -> "Loader":
        """Returns a loader of other sentences and the same videos, which stay where they are."""
        loader = copy(self)
        loader._take_sentences(corpus)
        return loader

    def _take_sentences(self, corpus: Corpus) -> None:
        self.corpus, self._sentences = corpus, self._place(corpus.sentences)
        self._joint_sentences = self._place(corpus.joint_sentences) if corpus.joint_sentences else None

    def steps(self, split: Split, rows: Indices | slice = slice(None)) -> Indices:
        """Returns the time steps of each row's video."""
        return self.corpus.videos.lengths[split.video_N[rows]]

    def batch(self, split: Split, rows: Indices | CropBatch, shard: Shard | None = None) -> Batch:
        """Gathers the shard's share of `rows`, padded to the longest of all so that workers see the same shapes."""
        shard = shard or Shard(len(rows))
        if isinstance(rows, CropBatch):
            return self._crop_batch(split, rows, shard)
        video_B, steps_B = split.video_N[rows][shard.own], self.steps(split, rows)
        step_at_BT = self.corpus.videos.positions(video_B, steps_B.max())
        timeline = Timeline(
            mask_BT=self._send(step_at_BT > 0),
            steps_B=self._send(torch.from_numpy(steps_B[shard.own])),
            duration_B=self._send(split.duration_N[rows[shard.own]]),
        )
        return self._batch(self._features(step_at_BT), video_B, timeline, split, rows, split.sentence_N[rows], shard)

    def _crop_batch(self, split: Split, crops: CropBatch, shard: Shard) -> Batch:
        rows, crop_B = crops.row_B[shard.own], crops.crop_B[shard.own]
        own, row_V = slice(crop_B[0], crop_B[-1] + 1), crops.row_B[np.unique(crops.crop_B, return_index=True)[1]]
        video_V = split.video_N[row_V[own]]
        step_T = np.arange(crops.padded_steps or crops.steps_V.max())
        mask_VT = step_T < crops.steps_V[own, None]
        step_at_VT = (self.corpus.videos.starts[video_V, None] + crops.first_V[own, None] + step_T) * mask_VT
        steps_B, first_B, whole_B = crops.steps_V[crop_B], crops.first_V[crop_B], self.steps(split, rows)
        index_B = crop_B - crop_B[0]
        crop_B2 = torch.from_numpy(np.stack([first_B, first_B + steps_B], axis=1) / whole_B[:, None])
        timeline = Timeline(
            mask_BT=self._send(torch.from_numpy(mask_VT[index_B])),
            steps_B=self._send(torch.from_numpy(steps_B)),
            duration_B=self._send(split.duration_N[rows] * crop_B2.diff()[:, 0].float()),
        )
        fold_V = split.fold_N[row_V[own]] if crops.fold_V is None else torch.from_numpy(crops.fold_V[own])
        shared = SharedVideos(
            index_B=self._send(torch.from_numpy(index_B)),
            mask_VT=self._send(torch.from_numpy(mask_VT)),
            whole_steps_V=self._send(torch.from_numpy(self.corpus.videos.lengths[video_V])),
            first_V=self._send(torch.from_numpy(crops.first_V[own])),
            fold_V=self._send(fold_V),
            shard=replace(shard, total=len(crops.steps_V), part=own),
        )
        video_VTD = self._features(torch.from_numpy(step_at_VT))
        video_VTD = _centred(video_VTD, shared.mask_VT) if crops.centre else video_VTD
        if crops.sentence_B is None:
            sentence_B, words = split.sentence_N[crops.row_B], MAX_WORDS if crops.padded_steps else None
        else:
            sentence_B, words = crops.sentence_B, 0  # A model that finds sets reads no single words.
        batch = self._batch(video_VTD, video_V, timeline, split, crops.row_B, sentence_B, shard, words)
        inputs = replace(batch.inputs, shared=shared, fold_B=self._send(fold_V[index_B]))
        weight_B = None if crops.weight_B is None else self._send(torch.from_numpy(crops.weight_B[shard.own]).float())
        return replace(batch, inputs=inputs, crop_B2=self._send(crop_B2.float()), weight_B=weight_B)

    def _features(self, step_at_BT: Tensor) -> Tensor:
        return self._gather(self._videos, torch.zeros_like(step_at_BT) if self.blind else step_at_BT)

    def _batch(
        self,
        video_VTD: Tensor,
        video_V: Indices,
        timeline: Timeline,
        split: Split,
        rows: Indices,
        sentence_B: Indices,
        shard: Shard,
        words: int | None = None,
    ) -> Batch:
        """Adds the sentences. `rows` and `sentence_B` are those of all workers."""
        own_B, asked_B, sentences = rows[shard.own], sentence_B[shard.own], self.corpus.sentences
        vectors = min(sentences.lengths[sentence_B].max(), 1 + MAX_WORDS) if words is None else 1 + words
        word_at_BM = sentences.positions(asked_B, vectors)
        text_BMD, joint = self._gather(self._sentences, word_at_BM), self._joint_sentences
        inputs = Inputs(
            video_BTD=video_VTD,
            timeline=timeline,
            words_BMD=text_BMD[:, 1:],
            word_mask_BM=self._send(word_at_BM[:, 1:] > 0),
            sentence_BD=text_BMD[:, 0],
            shard=shard,
            fold_B=self._send(split.fold_N[own_B]),
            joint_sentence_BD=None if joint is None else self._gather(joint, torch.from_numpy(1 + asked_B)),
            centring_BD=self._gather(self._centring, torch.from_numpy((1 + video_V) * (not self.blind))),
        )
        row_B, video_B = (self._send(torch.from_numpy(each)) for each in (own_B, split.video_N[own_B]))
        return Batch(inputs, row_B, video_B, asked_B)

    def _place(self, pack: Pack) -> Tensor:
        """Puts a pack on the GPU if it leaves most of that free, and else leaves it memory-mapped on the host."""
        fits = self.device.type == "cuda" and pack.values.nbytes < torch.cuda.mem_get_info(self.device)[0] / 3
        return pack.values.to(self.device) if fits else pack.values

    def _gather(self, values: Tensor, positions: Tensor) -> Tensor:
        positions = self._send(positions) if values.is_cuda else positions
        return self._send(torch.embedding(values, positions)).float()

    def _send(self, tensor: Tensor) -> Tensor:
        """Queues a pinned copy behind the GPU's work, so that the host runs ahead and prepares the next batch."""
        if self.device.type == "cpu" or tensor.is_cuda:
            return tensor
        return tensor.contiguous().pin_memory().to(self.device, non_blocking=True)


def _centred(video_VTD: Tensor, mask_VT: Tensor) -> Tensor:
    """Does to each crop what `Preparation.centre` does to a video. Padding stays zero."""
    steps_V11 = mask_VT.sum(1)[:, None, None]
    change_VTD = (video_VTD - video_VTD.sum(1, keepdim=True) / steps_V11) * mask_VT[..., None]
    variance_V11 = change_VTD.square().mean(2, keepdim=True).sum(1, keepdim=True) / steps_V11
    return change_VTD / (variance_V11.sqrt() + MIN_SCALE)


def shuffled_batches(rows: Indices, steps_N: Indices, size: int, rng: np.random.Generator) -> list[Indices]:
    """Splits `rows` into full batches. Videos of like length share a batch, so little of it is padding."""
    order = np.resize(rng.permutation(rows), -(-len(rows) // size) * size)
    batches: list[Indices] = []
    for start in range(0, len(order), size * BATCHES_A_POOL):
        pool = order[start : start + size * BATCHES_A_POOL]
        batches.extend(pool[np.argsort(steps_N[pool], kind="stable")].reshape(-1, size))
    return [batches[index] for index in rng.permutation(len(batches))]


def sorted_batches(steps_N: Indices, most_steps: int) -> list[Indices]:
    """Splits the positions of `steps_N`, shortest first, into batches of at most `most_steps` padded time steps."""
    order = np.argsort(steps_N, kind="stable")
    batches, first = [], 0
    for last, steps in enumerate(steps_N[order].tolist()):
        if last > first and (last - first + 1) * steps > most_steps:
            batches.append(order[first:last])
            first = last
    return [*batches, order[first:]] if len(order) else []
