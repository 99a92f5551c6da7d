"""Progress and warnings, on standard error."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
log = logging.getLogger("whenabouts")

QUIET_SECONDS = 5.0

_collector: ContextVar[tuple[list[str], bool] | None] = ContextVar("notes", default=None)


def warn(message: str) -> None:
    """Logs a reason to doubt a result. Inside `collecting_notes`, it is also kept, to be stored with that result."""
    notes, quietly = _collector.get() or ([], False)
    if message not in notes:
        notes.append(message)
        if not quietly:
            log.warning("%s", message)


@contextmanager
def collecting_notes(*, quietly: bool = False) -> Iterator[list[str]]:
    notes: list[str] = []
    token = _collector.set((notes, quietly))
    try:
        yield notes
    finally:
        _collector.reset(token)


class ProgressLog:
    """Logs progress at most every few seconds. Lines also read well in a cluster job's log."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def report(self, message: str, *values: object) -> None:
        if time.monotonic() - self._last > QUIET_SECONDS:
            log.info(message, *values)
            self._last = time.monotonic()


def tracked(items: Collection[Item], doing: str) -> Iterator[Item]:
    progress = ProgressLog()
    for done, item in enumerate(items):
        progress.report("%s: %d of %d", doing, done, len(items))
        yield item
