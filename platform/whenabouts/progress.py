"""Progress of long work, on standard error."""

import logging
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")
log = logging.getLogger("whenabouts")

QUIET_SECONDS = 5.0


def tracked(items: Collection[Item], doing: str) -> Iterator[Item]:
    """Yields `items`, with a line of progress every few seconds. Lines also read well in a cluster job's log."""
    last = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last > QUIET_SECONDS:
            log.info("%s: %d of %d", doing, done, len(items))
            last = time.monotonic()
        yield item
