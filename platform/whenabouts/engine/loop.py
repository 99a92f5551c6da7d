"""Trains one stage, from its last checkpoint to its best epoch."""

import time
import zlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from whenabouts.collectives import Shard
from whenabouts.data.corpus import Indices
from whenabouts.engine.checkpoint import REMEDY, Checkpoint, Epoch, file_name, snapshot
from whenabouts.engine.journal import Journal
from whenabouts.engine.judge import Exam, HiddenSpans
from whenabouts.engine.optimiser import Optimiser, working_type
from whenabouts.errors import InputError, WhenaboutsError
from whenabouts.methods.base import Stage

STEPS_BETWEEN_CHECKS = 200  # Reading a loss makes the host wait for the card, so it is done seldom.
QUIET_SECONDS = 20.0


def seed_everything(seed: int, stage: str, epoch: int) -> np.random.Generator:
    """All of an epoch's randomness follows from these three, on every worker and after any restart."""
    rng = np.random.default_rng([seed, zlib.crc32(stage.encode()), epoch])
    torch.manual_seed(int(rng.integers(2**63)))
    return rng


def replicated(stage: Stage) -> nn.Module:
    """The stage under DDP, if there are several workers. An ablation may leave some weights unused."""
    if Shard.of(0).workers == 1:
        return stage
    replica = DistributedDataParallel(stage, find_unused_parameters=True)
    replica.broadcast_buffers = False  # Every worker computes the same. As an argument, its name varies by version.
    return replica


def loss_terms(stage: Stage, replica: nn.Module, rows: Indices) -> dict[str, Tensor]:
    """This worker's terms, scaled so that their mean over workers is the mean over the global batch."""
    loader, shard = stage.task.loader, Shard.of(len(rows))
    dtype = working_type(stage.train_settings.precision, loader.device)
    batch = loader.batch(stage.task.train, rows, shard)
    with torch.autocast(loader.device.type, dtype, enabled=dtype != torch.float32):
        terms = replica(batch)
    return {name: term_B.float().sum() * (shard.workers / shard.total) for name, term_B in terms.items()}


@dataclass(frozen=True)
class Loop:
    val: Exam
    hidden: HiddenSpans
    journal: Journal

    def train(self, stage: Stage) -> list[Epoch]:
        task, leads = stage.task, Shard.of(0).rank == 0
        stage.to(task.loader.device).train()
        steps = len(stage.batches(np.random.default_rng(0)))
        epochs = stage.train_settings.epochs_of(steps)
        optimiser = Optimiser(stage, stage.train_settings, epochs * steps, task.loader.device)
        checkpoint = self._resume(stage, optimiser)
        for epoch in checkpoint.history if leads else []:
            self.journal.report(epoch)

        replica = replicated(stage)
        for number in range(len(checkpoint.history) + 1, epochs + 1):
            began = time.perf_counter()
            rng = seed_everything(task.seed, stage.name, number)
            stage.before_epoch(number)
            figures = self._steps(stage, replica, optimiser, stage.batches(rng), number)
            with optimiser.averaged():
                figures |= stage.after_epoch() | self._pseudo_label_figures(stage)
                val_figures, merit = self._validate(stage)
                if merit is None or all(merit > (earlier.merit or 0.0) for earlier in checkpoint.history):
                    checkpoint.best = snapshot(stage.state_dict())
            figures |= val_figures | {"seconds": time.perf_counter() - began}
            checkpoint.history.append(Epoch(stage.name, number, epochs, figures, merit))
            if leads:
                checkpoint.stage, checkpoint.optimiser = snapshot(stage.state_dict()), snapshot(optimiser.state())
                self.journal.save(stage.name, checkpoint.to_bytes())
                self.journal.report(checkpoint.history[-1])
        stage.load_state_dict(checkpoint.best)
        return checkpoint.history

    def _resume(self, stage: Stage, optimiser: Optimiser) -> Checkpoint:
        """The stage's last checkpoint, loaded into it and its optimiser; an empty one if it has none."""
        if (saved := self.journal.load(stage.name)) is None:
            return Checkpoint()
        try:
            checkpoint = Checkpoint.from_bytes(saved)
            if {epoch.stage for epoch in checkpoint.history} != {stage.name}:
                raise ValueError("It is from another stage.")
            stage.load_state_dict(checkpoint.best)  # Only to see that it fits, before any more training.
            stage.load_state_dict(checkpoint.stage)
            optimiser.load(checkpoint.optimiser)
        except (RuntimeError, LookupError, ValueError) as error:
            raise InputError(
                f"The run's checkpoints/{file_name(stage.name)} does not fit its model ({error!r:.160}). {REMEDY}"
            ) from error
        return checkpoint

    def _steps(
        self, stage: Stage, replica: nn.Module, optimiser: Optimiser, batches: list[Indices], epoch: int
    ) -> dict[str, float]:
        """One pass over the batches. Returns the mean of each loss term."""
        shard, spoke = Shard.of(0), time.monotonic()
        totals = []
        for first in range(0, len(batches), STEPS_BETWEEN_CHECKS):
            recent = []
            for step, rows in enumerate(batches[first : first + STEPS_BETWEEN_CHECKS], start=first + 1):
                terms = loss_terms(stage, replica, rows)
                term_L = torch.stack(list(terms.values()))
                optimiser.step(term_L.sum())
                recent.append(term_L.detach())
                if shard.rank == 0 and time.monotonic() - spoke > QUIET_SECONDS:
                    self.journal.say(f"{stage.name} epoch {epoch}: step {step} of {len(batches)}")
                    spoke = time.monotonic()
            term_SL = (shard.sum(torch.stack(recent)) / shard.workers).cpu()
            for step, term in (~term_SL.isfinite()).nonzero().tolist():
                raise WhenaboutsError(
                    f"The loss term '{list(terms)[term]}' is not finite at step {first + step + 1} of epoch {epoch} of "
                    f"stage '{stage.name}'. The last good checkpoint is kept. Try a lower train.lr in a new run."
                )
            totals.append(term_SL)
        means = torch.cat(totals).mean(0).tolist()
        return {f"loss.{name}": mean for name, mean in zip(terms, means, strict=True)}

    def _pseudo_label_figures(self, stage: Stage) -> dict[str, float]:
        if (label_N3 := stage.pseudo_labels()) is None:
            return {}
        figures = (self.hidden.scores(label_N3) or {}) | self.hidden.widths(label_N3)
        return {f"pseudo_labels.{name}": value for name, value in figures.items()}

    def _validate(self, stage: Stage) -> tuple[dict[str, float], float | None]:
        if not self.val.questions:
            return {}, None
        ranked_QK3 = stage.answer(stage.task.val)
        if scores := self.val.scores(ranked_QK3):
            return {f"val.{name}": value for name, value in scores.items()}, scores["mIoU"]
        # A stage without a model is shown the validation clicks, so they cannot also judge it.
        lift = self.val.click_lift(ranked_QK3) if stage.model else None
        return ({} if lift is None else {"val.click_lift": lift}), lift
