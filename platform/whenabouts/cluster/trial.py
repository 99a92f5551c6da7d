"""One trial of a campaign, on whichever node Ray Tune gave it, and the desk that it reports to."""

import time
from dataclasses import dataclass
from typing import Any

import torch

from whenabouts.cluster.desk import Desk, DeskJournal, ask
from whenabouts.cluster.search import Halving
from whenabouts.cluster.train import SharedDataset, train_on_workers
from whenabouts.engine.checkpoint import Epoch
from whenabouts.errors import WhenaboutsError
from whenabouts.run import Outcome, fit
from whenabouts.settings import Settings
from whenabouts.storage import Location


@dataclass(frozen=True)
class Order:
    """One seed of a trial."""

    settings: Settings
    dataset: SharedDataset
    checkpoints: Location


@dataclass(frozen=True)
class News:
    """An epoch, a finished seed, or the error that ended the trial."""

    trial: int
    seed: int
    what: Epoch | Outcome | WhenaboutsError
    seconds: float = 0.0


class Stopped(WhenaboutsError):  # noqa: N818 It is no fault.
    """ASHA found the trial weak."""


class CampaignDesk(Desk):
    """It also hands out the trials' work, and judges them after each epoch."""

    def __init__(self, credentials: dict[str, str], objective: str | None) -> None:
        super().__init__(credentials)
        self._objective, self._halving = objective, Halving()
        self._cells: dict[int, int] = {}
        self._orders: dict[int, list[Order]] = {}

    def enter(self, trial: int, cell: int, orders: list[Order]) -> None:
        self._cells[trial], self._orders[trial] = cell, orders

    def next_order(self, trial: int) -> Order | None:
        return next(iter(self._orders[trial]), None)

    def deliver(self, news: News) -> None:
        self._orders[news.trial] = self._orders[news.trial][1:] if isinstance(news.what, Outcome) else []
        self.post(news)

    def judge(self, trial: int, seed: int, epoch: Epoch) -> bool:
        """Whether the trial should stop. A stage that has done all its epochs is not cut short."""
        self.post(News(trial, seed, epoch))
        return self.recall(self._cells[trial], trial, seed, [epoch]) and epoch.number < epoch.epochs

    def recall(self, cell: int, trial: int, seed: int, epochs: list[Epoch]) -> bool:
        return any(
            [  # noqa: C419 Every epoch must be entered, so `any` may not stop early.
                self._halving.is_weak((cell, seed, epoch.stage), trial, epoch.number, epoch.figures[self._objective])
                for epoch in epochs
                if self._objective in epoch.figures
            ]
        )


class TrialJournal(DeskJournal):
    """A trial stops itself. Were Ray Tune to kill it, the workers of its Ray Train run would keep their CPUs."""

    def __init__(self, desk: Any, order: Order, trial: int) -> None:
        super().__init__(desk, order.checkpoints)
        self.trial, self.seed = trial, order.settings.seed

    def report(self, epoch: Epoch) -> None:
        if ask(self.desk.judge, self.trial, self.seed, epoch):
            raise Stopped(f"ASHA stopped it after epoch {epoch.number} of {epoch.stage}.")

    def say(self, message: str) -> None:
        super().say(f"Trial {self.trial}: {message}")


def run_trial(trial: int, desk: Any, needs: dict[str, float]) -> None:
    while order := ask(desk.next_order, trial):
        began = time.monotonic()
        what: Outcome | WhenaboutsError
        try:
            what = _train(order, TrialJournal(desk, order, trial), needs)
        except WhenaboutsError as error:
            what = error
        except Exception as error:  # noqa: BLE001 Whatever a model raises fails its trial, and no more.
            what = WhenaboutsError(f"{type(error).__name__}: {error}")
        ask(desk.deliver, News(trial, order.settings.seed, what, time.monotonic() - began))


def _train(order: Order, journal: TrialJournal, needs: dict[str, float]) -> Outcome:
    """One worker needs no Ray Train, whose start would take longer than a short trial."""
    if order.settings.cluster.workers > 1:
        return train_on_workers(order.settings, order.dataset, journal, needs)
    torch.set_num_threads(order.settings.cluster.cpus_per_worker)
    return fit(order.settings, order.dataset.open(), journal, torch.device("cuda" if "GPU" in needs else "cpu"))
