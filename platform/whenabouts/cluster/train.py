"""Runs the training loop on a group of Ray Train workers."""

import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import ray
import torch
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer, get_device

from whenabouts.cluster.autoscaler import cluster_capacity
from whenabouts.cluster.desk import Desk, DeskJournal, ask
from whenabouts.cluster.waiting import NodeWait, worker_needs
from whenabouts.data.dataset import Dataset
from whenabouts.engine.checkpoint import Epoch
from whenabouts.errors import WhenaboutsError
from whenabouts.progress import log
from whenabouts.run import Outcome, fit
from whenabouts.settings import ClusterSettings, Settings
from whenabouts.storage import Location

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class SharedDataset:
    """A dataset that any node can open. Its packs are fetched once a node, and only where they are not already."""

    reference: Any
    packs_on_driver: list[str]
    desk: Any

    @classmethod
    def of(cls, dataset: Dataset, desk: Any) -> Self:
        return cls(ray.put(dataset), [str(pack.path) for pack in dataset.corpus.packs], desk)

    def open(self) -> Dataset:
        dataset: Dataset = ray.get(self.reference)
        for pack, source in zip(dataset.corpus.packs, self.packs_on_driver, strict=True):
            pack.fetch(partial(ask, self.desk.read, source))
        return dataset


def train_on_ray(settings: Settings, dataset: Dataset, checkpoints: Location, hear: Callable[[Epoch], None]) -> Outcome:
    """`hear` is called in this thread, for each epoch."""
    cluster = settings.cluster
    needs = worker_needs(cluster_capacity(), cluster)
    desk, nodes = Desk.open(), NodeWait(cluster.workers, needs, cluster.wait_minutes)
    nodes.until_there()
    shared, journal = SharedDataset.of(dataset, desk), DeskJournal(desk, checkpoints)
    log.info("Starting %d Ray Train worker(s), each with %s", cluster.workers, needs)
    training = in_background(lambda: train_on_workers(settings, shared, journal, needs))
    while True:
        is_done = bool(wait([training], POLL_SECONDS).done)
        for news in ask(desk.collect):
            if isinstance(news, Epoch):
                hear(news)
            else:
                log.info("%s", news)
        if is_done:
            return training.result()
        nodes.check()  # Ray Train would wait for ever for a lost node that nothing replaces.


def train_on_workers(
    settings: Settings, shared: SharedDataset, journal: DeskJournal, needs: dict[str, float]
) -> Outcome:
    """Replaces the group when a worker or node is lost. Ray's own retries would also repeat a run's own errors."""
    retries = settings.cluster.retries
    while True:
        try:
            return _fit(settings.cluster, needs, {"settings": settings, "shared": shared, "journal": journal})
        except TrainingFailedError as failure:
            errors = list(getattr(failure, "worker_failures", {}).values())
            for error in errors:
                if isinstance(error, WhenaboutsError):
                    raise error from None
            if errors and not any(map(_is_loss_of_a_worker, errors)):
                raise
            if not retries:
                raise WhenaboutsError(
                    f"Workers were lost more often than cluster.retries allows: {failure!s:.500}"
                ) from failure
            retries -= 1
            journal.say("A worker was lost. A new group goes on from the last checkpoint.")


def in_background(work: Callable[[], Any]) -> Future[Any]:
    """Off the main thread, Ray Train leaves Ctrl-C to us. A daemon thread does not hold up the exit."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 The future raises it again.
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _fit(cluster: ClusterSettings, needs: dict[str, float], config: dict[str, Any]) -> Outcome:
    scaling = ScalingConfig(num_workers=cluster.workers, use_gpu="GPU" in needs, resources_per_worker=needs)
    with tempfile.TemporaryDirectory(prefix="whenabouts-") as unused:  # Ray Train insists on a folder of its own.
        run = RunConfig(storage_path=unused)
        return TorchTrainer(_work, train_loop_config=config, scaling_config=scaling, run_config=run).fit().return_value


def _work(config: dict[str, Any]) -> Outcome | None:
    settings: Settings = config["settings"]
    torch.set_num_threads(settings.cluster.cpus_per_worker)
    outcome = fit(settings, config["shared"].open(), config["journal"], get_device())
    return outcome if ray.train.get_context().get_world_rank() == 0 else None


def _is_loss_of_a_worker(error: BaseException) -> bool:
    """A dead worker shows as Ray's own error, or as a broken collective on the others."""
    is_rays = type(error).__module__.startswith("ray.")
    return is_rays or isinstance(error, torch.distributed.DistError) or "gloo" in str(error)
