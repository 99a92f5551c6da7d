"""Small actors on the driver's node, so that workers need share no disk, bucket or MLflow with the driver.

Each has one job and a process of its own, so that a slow one holds up no other. None imports PyTorch.
"""

import os
import pickle
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from whenabouts.cluster.head import is_private
from whenabouts.io.location import Location
from whenabouts.io.uris import store_variables

CHUNK_BYTES = 2**25  # Packed features travel in pieces, so that none must fit the object store whole.
THREADS = 64  # The calls that a file server answers at once.


def start_actor(kind: type, *arguments: Any, threads: int = 1) -> Any:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(kind).options(num_cpus=0, scheduling_strategy=here, max_concurrency=threads).remote(*arguments)


def call(method: Any, *arguments: Any) -> Any:
    """Calls an actor. What it raises is raised here as itself, without Ray's traceback in its message."""
    try:
        return ray.get(method.remote(*arguments))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


class Files:
    """Reads and writes files with this process's disk and credentials."""

    def read(self, file: Location) -> bytes | None:
        return file.read_bytes() if file.exists() else None

    def write(self, file: Location, content: bytes) -> None:
        file.write_bytes(content)

    def read_chunk(self, path: str, offset: int) -> bytes:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)


class _FileActor(Files):
    def __init__(self, credentials: dict[str, str]) -> None:
        os.environ.update(credentials)  # An actor has its node's environment, and a runtime_env would be shown.


class FileServer(Files):
    """Reads and writes files from any node, with the driver's disk and credentials. Each call has its own thread."""

    def __init__(self) -> None:
        self.actor = start_actor(_FileActor, store_variables(), threads=THREADS)

    def read(self, file: Location) -> bytes | None:
        content: bytes | None = call(self.actor.read, file)
        return content

    def write(self, file: Location, content: bytes) -> None:
        call(self.actor.write, file, content)

    def read_chunk(self, path: str, offset: int) -> bytes:
        chunk: bytes = call(self.actor.read_chunk, path, offset)
        return chunk


def driver_files() -> Files:
    """Returns the workers' way to the driver's files. Those of a private Ray have its disk and credentials already."""
    return Files() if is_private() else FileServer()


class EventQueue:
    """Carries what workers report to the driver, in order. Its actor holds the events as bytes."""

    def __init__(self) -> None:
        self._actor = start_actor(_Buffer)

    def put(self, event: object) -> None:
        call(self._actor.append, pickle.dumps(event))

    def take_all(self) -> list[Any]:
        return [pickle.loads(event) for event in call(self._actor.drain)]


class _Buffer:
    def __init__(self) -> None:
        self._items: list[bytes] = []

    def append(self, item: bytes) -> None:
        self._items.append(item)

    def drain(self) -> list[bytes]:
        items, self._items = self._items, []
        return items
