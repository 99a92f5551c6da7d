"""Runs a private Ray in a process of its own, which starts beside the driver's work and never outlives the driver.

This file is that process's script too, so it imports next to nothing.
"""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psutil

from whenabouts.core.errors import WhenaboutsError
from whenabouts.core.garbage import collect_rarely

OBJECT_STORE_BYTES = 2**29  # Features never pass through it, and Ray would reserve a third of the memory.
END_SECONDS = 5.0  # Killing takes a fraction of this.
# The autoscaler, the relay of workers' output, and the usage reporter. `ray.init` has no switch for these processes.
UNUSED_SERVICES = ("start_monitor", "start_log_monitor", "start_api_server")


class PrivateHead:
    """The driver's side of a private Ray, which may still be starting."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    @cached_property
    def address(self) -> str:
        """Waits for Ray to start, and returns its HOST:PORT."""
        assert self._process.stdout
        answer = json.loads(self._process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in answer:
            raise WhenaboutsError(f"Cannot start Ray on this machine: {answer['error']:.300}")
        return str(answer["address"])


_running: list[PrivateHead] = []  # At most one, since a process has one connection to Ray.


def is_private() -> bool:
    """Tells whether this process has started a Ray of its own, which is then on this machine alone."""
    return bool(_running)


@contextmanager
def private_home() -> Iterator[str]:
    """Yields a temporary home folder for a private Ray.

    A new Ray head asks three cloud metadata addresses where it is, unless its home holds this file.
    """
    with tempfile.TemporaryDirectory(prefix="whenabouts-", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield home


@contextmanager
def private_head(cpus: int, variables: Mapping[str, str]) -> Iterator[PrivateHead]:
    """Begins to start a private Ray without waiting for it, and kills it after the block. Nested blocks share one."""
    if _running:
        yield _running[0]
        return
    with (
        private_home() as home,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(cpus), home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **variables, "HOME": home},
            start_new_session=True,
        ) as process,
    ):
        _running.append(PrivateHead(process))
        try:
            yield _running[0]
        finally:
            _running.clear()
            with suppress(subprocess.TimeoutExpired):
                process.communicate(b"end", END_SECONDS)
            _kill_group(process.pid)  # For a head that hangs, or that was killed and has left Ray's agents behind.


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # The group is empty.
        os.killpg(leader, signal.SIGKILL)


def _end_with_driver(home: str) -> None:
    """Kills Ray, which holds nothing to be saved, once the driver writes or dies in any way."""
    try:
        os.read(sys.stdin.fileno(), 1)
        children = psutil.Process().children()
        for process in psutil.Process().children(recursive=True):  # A worker may have left this process group.
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(children, timeout=1)
        shutil.rmtree(home, ignore_errors=True)
    finally:
        _kill_group(os.getpid())


def _start_ray(cpus: int) -> str:
    import ray

    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    for service in UNUSED_SERVICES:
        setattr(ray._private.node.Node, service, lambda *_, **__: None)
    context = ray.init(
        "local",
        num_cpus=cpus,
        include_dashboard=False,
        object_store_memory=OBJECT_STORE_BYTES,
        logging_level=logging.ERROR,
        log_to_driver=False,
    )
    return str(context.address_info["gcs_address"])


def _serve(cpus: int, home: str) -> None:
    collect_rarely()
    threading.Thread(target=_end_with_driver, args=(home,)).start()
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as driver:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Nothing that Ray prints may pass for the answer.
        try:
            json.dump({"address": _start_ray(cpus)}, driver)
        except Exception as error:  # noqa: BLE001 Ray raises errors of many types, and the driver tells them.
            json.dump({"error": str(error)}, driver)
    threading.Event().wait()  # Returning would run Ray's exit handlers.


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
