"""Runs the training loop on a group of Ray Train workers."""

import pickle
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import ray
import torch
from ray.train import RunConfig, ScalingConfig, TrainingFailedError

from whenabouts.cluster.actors import EventQueue, driver_files
from whenabouts.cluster.autoscaler import cluster_capacity
from whenabouts.cluster.head import is_private
from whenabouts.cluster.shared import RemoteCallbacks, SharedData
from whenabouts.cluster.trainers import trainer_class
from whenabouts.cluster.waiting import NodeWait, worker_needs
from whenabouts.cluster.worker import work
from whenabouts.core.errors import WhenaboutsError
from whenabouts.core.progress import log
from whenabouts.engine.history import Epoch
from whenabouts.io.location import Location
from whenabouts.runs.data import RunData
from whenabouts.runs.fit import Outcome
from whenabouts.runs.settings import ClusterSettings, Settings

POLL_SECONDS = 0.25


def train_on_ray(
    settings: Settings, dataset: RunData, checkpoints: Location, on_epoch: Callable[[Epoch], None]
) -> Outcome:
    """Trains a run on Ray Train workers. `on_epoch` is called in this thread, for each epoch."""
    cluster = settings.cluster
    needs = worker_needs(cluster_capacity(), cluster)
    files, events = driver_files(), EventQueue()
    nodes = NodeWait(cluster.workers, needs, cluster.wait_minutes)
    nodes.request_and_wait()
    shared, callbacks = SharedData.of(dataset, files), RemoteCallbacks(checkpoints, files, events)
    log.info("Starting %d Ray Train worker(s), each with %s", cluster.workers, needs)
    training = in_background(partial(train_on_workers, settings, shared, callbacks, needs, is_private()))
    while True:
        is_done = bool(wait([training], POLL_SECONDS).done)
        for event in events.take_all():
            if isinstance(event, Epoch):
                on_epoch(event)
            else:
                log.info("%s", event)
        if is_done:
            return training.result()
        nodes.check()  # Ray Train would wait for ever for a lost node that nothing replaces.


def train_on_workers(
    settings: Settings,
    shared: SharedData,
    callbacks: RemoteCallbacks,
    needs: dict[str, float],
    has_ray_to_itself: bool = False,
) -> Outcome:
    """Trains on a Ray Train worker group.

    Replaces the group when a worker or node is lost. Ray's own retries would also repeat a run's own errors.
    """
    retries = settings.cluster.retries
    while True:
        try:
            config = {"job": ray.put((settings, shared, callbacks)), "on_gpu": "GPU" in needs}
            return _fit(settings.cluster, needs, config, has_ray_to_itself)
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
            callbacks.on_progress("A worker was lost. A new group goes on from the last checkpoint.")


def in_background(work: Callable[[], Any]) -> Future[Any]:
    """Runs a function in a daemon thread.

    Off the main thread, Ray Train leaves Ctrl-C to us. A daemon thread does not hold up the exit.
    """
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 The future raises it again.
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _fit(cluster: ClusterSettings, needs: dict[str, float], config: dict[str, Any], has_ray_to_itself: bool) -> Outcome:
    scaling = ScalingConfig(num_workers=cluster.workers, use_gpu="GPU" in needs, resources_per_worker=needs)
    with tempfile.TemporaryDirectory(prefix="whenabouts-") as unused:  # Ray Train insists on a folder of its own.
        kind = trainer_class(
            needs_process_group=cluster.workers > 1 or "GPU" in needs, has_ray_to_itself=has_ray_to_itself
        )
        trainer = kind(
            work, train_loop_config=config, scaling_config=scaling, run_config=RunConfig(storage_path=unused)
        )
        outcome: Outcome = pickle.loads(trainer.fit().return_value)
        return outcome


def _is_loss_of_a_worker(error: BaseException) -> bool:
    """Tells whether an error means that a worker died: Ray's own, or a broken collective. Gloo's has no type."""
    is_rays = type(error).__module__.startswith("ray.")
    return is_rays or isinstance(error, torch.distributed.DistError) or "gloo" in str(error)
