"""Progress of long work, on standard error."""

import logging
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")
log = logging.getLogger("whenabouts")

QUIET_SECONDS = 5.0


class Pulse:
    """Says how the work is going every few seconds. Lines also read well in a cluster job's log."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def say(self, message: str, *values: object) -> None:
        if time.monotonic() - self._last > QUIET_SECONDS:
            log.info(message, *values)
            self._last = time.monotonic()


def tracked(items: Collection[Item], doing: str) -> Iterator[Item]:
    pulse = Pulse()
    for done, item in enumerate(items):
        pulse.say("%s: %d of %d", doing, done, len(items))
        yield item
