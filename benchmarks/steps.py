"""Times the training step itself, for speed.py. Nothing here needs Ray or MLflow."""

import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.flop_counter import FlopCounterMode

from whenabouts.cluster.resources import local_device
from whenabouts.core.arrays import Indices
from whenabouts.core.collectives import Shard
from whenabouts.core.spans import Timeline
from whenabouts.data.batches import Inputs
from whenabouts.engine.loop import Losses
from whenabouts.engine.optimiser import Optimiser, working_type
from whenabouts.runs.data import new_task, prepare
from whenabouts.runs.settings import given_settings, resolve

BATCHES, PLAIN_BATCHES = 40, 12
FULL_SIZE = Path(__file__).parents[1] / "jobs" / "papers" / "pfu_charades_sta_clicks.yaml"


class Trainer:
    """The product's own step, on the batches of one epoch."""

    def __init__(self, job: Path, changes: dict[str, object]) -> None:
        self.settings = resolve(given_settings(job) | {"method.name": "supervised"} | changes)
        self.device, self.dataset = local_device(self.settings.cluster), prepare(self.settings)
        self.task = new_task(self.settings, self.dataset, self.device)
        self.stage = next(self.settings.method.stages(self.task)).to(self.device)
        self.optimiser = Optimiser(self.stage, self.settings.train, 10**4, self.device)
        epoch = self.stage.batches(np.random.default_rng(0))
        self.batches, self.losses = epoch[:BATCHES], Losses(self.stage)
        self.losses.plan(self.batches)
        # The default model's batches also ask about absent sentences. Only the labelled rows are counted.
        self.rows = len(self.task.train) * np.mean(list(map(len, self.batches))) / sum(map(len, epoch))

    def step(self, rows: Indices) -> None:
        self.optimiser.step(torch.stack(list(self.losses(rows).values())).sum())

    def seconds(self, work: Callable[[Indices], object], batches: list[Indices]) -> float:
        """For each batch. The best of three passes counts, since the first picks kernels and the second may compile."""
        passes = []
        for _ in range(3):
            began = time.perf_counter()
            for rows in batches:
                work(rows)
            if self.device.type == "cuda":
                torch.cuda.synchronize()
            passes.append(time.perf_counter() - began)
        return min(passes) / len(batches)


def rows_a_second(job: Path) -> list[list[str]]:
    """The plain loop has the same model and cached sentence vectors. It reads, centres and pads each row's file.

    Its batches have as many rows as ours, and it asks about no absent sentence.
    On a GPU, the compiled step is timed too.
    """
    ours = Trainer(job, {})
    settings, rows, train, size = ours.settings, ours.dataset.train, ours.task.train, round(ours.rows)
    model = ours.task.new_model(train.span_N2).to(ours.device)
    adam, sentences = torch.optim.AdamW(model.parameters(), settings.train.lr), ours.dataset.corpus.sentences

    def plain_step(chosen: Indices) -> None:
        videos = []
        for row in (rows[index] for index in chosen):
            features_TD = np.load(f"{settings.data.features}/{row.video}.npy").astype(np.float32)
            videos.append(torch.from_numpy((features_TD - features_TD.mean(0)) / features_TD.std()))
        video_BTD, steps_B = pad_sequence(videos, batch_first=True), torch.tensor([len(each) for each in videos])
        mask_BT = torch.arange(video_BTD.shape[1]) < steps_B[:, None]
        text_B1D = torch.stack([sentences[train.sentence_N[index]][:1].float() for index in chosen]).to(ours.device)
        timeline = Timeline(*(each.to(ours.device) for each in (mask_BT, steps_B, train.duration_N[chosen])))
        inputs = Inputs(
            video_BTD.to(ours.device),
            timeline,
            text_B1D,
            timeline.mask_BT[:, :1],
            text_B1D[:, 0],
            Shard(size),
            fold_B=train.fold_N[chosen].to(ours.device),
        )
        loss = model.losses(model(inputs), train.span_N2[chosen].to(ours.device), inputs)["span"].mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), settings.train.clip_norm)
        adam.step()
        adam.zero_grad()
        loss.item()

    plain = ours.seconds(
        plain_step, list(np.random.default_rng(0).permutation(len(rows))[: PLAIN_BATCHES * size].reshape(-1, size))
    )
    lines = []
    compiled = [(", compiled", Trainer(job, {"train.compile": True}))] if ours.device.type == "cuda" else []
    for name, trainer in [("", ours), *compiled]:
        rate = trainer.rows / trainer.seconds(trainer.step, trainer.batches)
        timed = f"{rate:,.0f} against {size / plain:,.0f}"
        lines.append(
            [f"Rows a second against a plain loop, `{job.stem}`{name}", timed, f"{rate * plain / size:.1f} times"]
        )
    return lines


def flop_rate(jobs: list[Path]) -> list[list[str]]:
    full_size = {key: value for key, value in given_settings(FULL_SIZE).items() if key.startswith("model.")}
    trainers = [(f"the default model on `{job.stem}`", Trainer(job, {}), 20) for job in jobs]
    lines = []
    for name, trainer, count in [*trainers, ("full-size `sdn`", Trainer(jobs[0], full_size), 1)]:
        batches = list(islice(cycle(trainer.batches), count))
        counter = FlopCounterMode(display=False)  # It cannot see into the fused recurrent kernels.
        with torch.backends.mkldnn.flags(enabled=False), torch.backends.cudnn.flags(enabled=False), counter:
            for rows in batches:
                trainer.step(rows)
        flops = counter.get_total_flops() / count
        rate, peak = flops / trainer.seconds(trainer.step, batches) / 1e9, _large_product(trainer) / 1e9
        size = 4 * sum(weight.numel() for weight in trainer.optimiser.weights) / 1e6
        step = f"a step of {trainer.rows:.0f} rows has {flops / 1e9:.3g} GFLOP and {size:.3g} MB of gradients"
        timed = f"{rate:.0f} GFLOP/s against {peak:.0f}; {step}"
        lines.append([f"FLOP rate of {name} against a large matrix product", timed, f"{rate / peak:.0%}"])
    return lines


def outside_share(job: Path) -> list[list[str]]:
    """Outside forward, backward and the optimiser, a step only gathers its batch."""
    ours = Trainer(job, {})
    gather = ours.seconds(lambda rows: ours.task.loader.batch(ours.stage.batched_rows, rows), ours.batches)
    step = ours.seconds(ours.step, ours.batches)
    timed = f"{1e3 * gather:.2f} ms of {1e3 * step:.1f} ms"
    return [["A step outside forward, backward and the optimiser", timed, f"{gather / step:.1%}"]]


def _large_product(trainer: Trainer) -> float:
    side = 8192 if trainer.device.type == "cuda" else 2048
    dtype = working_type(trainer.settings.train.precision, trainer.device)
    matrix = torch.randn(side, side, device=trainer.device, dtype=dtype)
    return 2 * side**3 / trainer.seconds(lambda _: matrix @ matrix, trainer.batches[:3])
