"""Keeps a second process out of a folder that one is working in."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil
from filelock import FileLock, Timeout

from whenabouts.errors import InputError, WhenaboutsError
from whenabouts.storage import Location

LOCK = ".lock"
RENEW_SECONDS, LAPSE_SECONDS = 10.0, 60.0
SETTLE_SECONDS = 0.5


def locked(folder: Location) -> AbstractContextManager[None]:
    return _file_lock(folder) if folder.is_local else _lease(folder)


@contextmanager
def _file_lock(folder: Location) -> Iterator[None]:
    """The system frees this lock however its holder dies."""
    lock = FileLock(Path(folder.path, LOCK), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is working in {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    """An object store has no locks, so the holder keeps renewing a file. One that is not renewed lapses."""
    file, done = folder / LOCK, threading.Event()
    holder = {"host": socket.gethostname(), "pid": os.getpid(), "token": uuid4().hex}
    busy = InputError(
        f"Another process is working in {folder}. If it has died, try again in {LAPSE_SECONDS:.0f} seconds."
    )
    if file.exists() and _is_held(file):
        raise busy
    file.write_json(holder)
    time.sleep(SETTLE_SECONDS)  # Of two processes that start together, the later write wins.
    if file.read_json() != holder:
        raise busy

    def renew() -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(WhenaboutsError):
                file.write_json(holder)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        with suppress(OSError):
            file.filesystem.delete_file(file.path)


def _is_held(file: Location) -> bool:
    holder = json.loads(file.read_bytes())
    if holder["host"] == socket.gethostname() and not psutil.pid_exists(holder["pid"]):
        return False
    return bool(time.time() - file.info().mtime_ns / 1e9 < LAPSE_SECONDS)
