"""Gives a worker on any node the run's data, its checkpoints and a way to report to the driver."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import ray

from whenabouts.cluster.actors import EventQueue, Files
from whenabouts.engine.checkpoint import Checkpoint, checkpoint_file, read_checkpoint
from whenabouts.engine.history import Epoch
from whenabouts.io.location import Location
from whenabouts.runs.data import RunData


@dataclass(frozen=True)
class SharedData:
    """A run's data that any node can open. Its packs are fetched once a node, and only where they are not already."""

    reference: Any
    packs_on_driver: list[str]
    files: Files

    @classmethod
    def of(cls, data: RunData, files: Files) -> Self:
        return cls(ray.put(data), [str(pack.path) for pack in data.corpus.packs], files)

    def open(self) -> RunData:
        data: RunData = ray.get(self.reference)
        for pack, source in zip(data.corpus.packs, self.packs_on_driver, strict=True):
            pack.fetch(partial(self.files.read_chunk, source))
        return data


@dataclass(frozen=True)
class RemoteCallbacks:
    """The training loop's callbacks on a Ray worker."""

    checkpoints: Location
    files: Files
    events: EventQueue

    def load_checkpoint(self, stage: str) -> Checkpoint | None:
        file = checkpoint_file(self.checkpoints, stage)
        content = self.files.read(file)
        return None if content is None else read_checkpoint(content, file)

    def save_checkpoint(self, stage: str, checkpoint: Checkpoint) -> None:
        self.files.write(checkpoint_file(self.checkpoints, stage), checkpoint.to_bytes())

    def on_epoch(self, epoch: Epoch) -> None:
        self.events.put(epoch)

    def on_progress(self, message: str) -> None:
        self.events.put(message)
