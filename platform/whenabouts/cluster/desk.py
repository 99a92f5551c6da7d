"""The driver's stand-in on the cluster, so that workers need share no disk, bucket or MLflow with the driver."""

import os
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from whenabouts.engine.checkpoint import Epoch
from whenabouts.engine.journal import FileJournal
from whenabouts.storage import Location, store_variables

CHUNK_BYTES = 2**25


class Desk:
    """An actor on the driver's node. It keeps checkpoints, hands out packs, and holds news for the driver."""

    def __init__(self, credentials: dict[str, str]) -> None:
        os.environ.update(
            credentials
        )  # An actor has its node's environment. A runtime_env would show on the dashboard.
        self._news: list[Any] = []

    @classmethod
    def open(cls, *arguments: Any) -> Any:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        return ray.remote(cls).options(num_cpus=0, scheduling_strategy=here).remote(store_variables(), *arguments)

    def load(self, folder: Location, stage: str) -> bytes | None:
        return FileJournal(folder).load(stage)

    def save(self, folder: Location, stage: str, checkpoint: bytes) -> None:
        FileJournal(folder).save(stage, checkpoint)

    def post(self, item: Any) -> None:
        self._news.append(item)

    def collect(self) -> list[Any]:
        news, self._news = self._news, []
        return news

    def read(self, path: str, offset: int) -> bytes:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)


class DeskJournal:
    """A worker's journal."""

    def __init__(self, desk: Any, checkpoints: Location) -> None:
        self.desk, self.checkpoints = desk, checkpoints

    def load(self, stage: str) -> bytes | None:
        return ask(self.desk.load, self.checkpoints, stage)

    def save(self, stage: str, checkpoint: bytes) -> None:
        ask(self.desk.save, self.checkpoints, stage, checkpoint)

    def report(self, epoch: Epoch) -> None:
        ask(self.desk.post, epoch)

    def say(self, message: str) -> None:
        self.desk.post.remote(message)


def ask(method: Any, *arguments: Any) -> Any:
    """Calls the desk. What it raises is raised here as itself, without Ray's traceback in its message."""
    try:
        return ray.get(method.remote(*arguments))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
