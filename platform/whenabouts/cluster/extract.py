"""Encodes videos on Ray Data: one actor for each GPU, or else for each core, each holding the encoder."""

import logging
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
import torch

from whenabouts.cluster.actors import EventQueue
from whenabouts.cluster.autoscaler import cluster_capacity
from whenabouts.cluster.resources import Capacity, Resources
from whenabouts.cluster.waiting import NodeWait, with_gpus_known
from whenabouts.core.errors import InputError, WhenaboutsError
from whenabouts.encoders.image_text import ImageTextEncoder
from whenabouts.encoders.video import Encoded, encoded_or_problem
from whenabouts.features.footage import Footage
from whenabouts.features.origin import Origin
from whenabouts.features.progress import ExtractionProgress
from whenabouts.io.uris import store_variables
from whenabouts.runs.settings import ClusterSettings

BYTES_A_WORKER = 2 * 2**30
CPUS_A_GPU = 4  # For decoding.


def encode_on_ray(
    files: dict[str, Footage], origin: Origin, workers: int | None, progress: ExtractionProgress
) -> Iterator[tuple[str, Encoded | str]]:
    """Each video's features and duration as it finishes, or the reason why it has none."""
    minutes = ClusterSettings().wait_minutes
    capacity = with_gpus_known(cluster_capacity(), NodeWait(1, {"CPU": 1}, minutes, setting=None))
    on_gpu = capacity.has_gpus
    needs = {"CPU": 1, "GPU": 1} if on_gpu else {"CPU": 1}
    if not capacity.may_hold(workers or 1, needs):
        most = f"{capacity.room_for(needs)} {'GPU' if on_gpu else 'CPU'}s"
        raise InputError(f"--workers {workers or 1} is more than the {most} there are.")
    workers = min(workers or _default_workers(capacity, needs), len(files))
    NodeWait(1, needs, minutes, setting=None).until_there(groups=workers)
    is_one_node = capacity.is_fixed and len(capacity.nodes) == 1  # Only there can the cores be shared out so.
    threads = max(1, capacity.room_now({"CPU": 1}) // workers) if is_one_node else 1

    events = EventQueue()
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    longest_first = sorted(files, key=lambda video: -files[video].size)
    items = [{"video": video, "file": pickle.dumps(files[video])} for video in longest_first]
    encoded = ray.data.from_items(items, override_num_blocks=len(items)).map(
        _Encoder,
        fn_constructor_args=(origin, on_gpu, threads, store_variables(), events),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=workers, initial_size=workers, max_tasks_in_flight_per_actor=1
        ),
        num_cpus=min(threads, CPUS_A_GPU) if on_gpu else threads,
        num_gpus=int(on_gpu),
    )
    try:
        with _relayed(events, progress):
            for batch in encoded.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
                yield from ((row["video"], pickle.loads(row["result"])) for row in batch.to_pylist())
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise WhenaboutsError(f"Extraction stopped: {cause:.300}\nFinished videos are kept.") from error


@contextmanager
def _relayed(events: EventQueue, progress: ExtractionProgress) -> Iterator[None]:
    """Passes on the workers' progress while the main thread waits for a whole video."""
    done = threading.Event()

    def relay() -> None:
        while not done.wait(1.0):
            for event in events.take_all():
                progress.advance(*event)
            progress.report()

    (thread := threading.Thread(target=relay, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _default_workers(capacity: Capacity, needs: Resources) -> int:
    """As many as fit. The memory of nodes that have not started is not known."""
    if capacity.is_fixed:
        return max(1, capacity.room_for({**needs, "memory": BYTES_A_WORKER}))
    return max(1, capacity.room_for(needs))


class _Encoder:
    def __init__(
        self, origin: Origin, on_gpu: bool, threads: int, credentials: dict[str, str], events: EventQueue
    ) -> None:
        os.environ.update(credentials)  # It reads the videos itself.
        torch.set_num_threads(threads)
        self.encoder = ImageTextEncoder(origin.encoder, torch.device("cuda" if on_gpu else "cpu"))
        self.step_seconds, self.events = origin.step_seconds, events

    def __call__(self, item: dict[str, Any]) -> dict[str, Any]:
        video, footage = item["video"], pickle.loads(item["file"])
        result = encoded_or_problem(
            footage, self.encoder, self.step_seconds, lambda done: self.events.put((video, done))
        )
        return {"video": video, "result": pickle.dumps(result)}
