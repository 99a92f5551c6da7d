"""The failures that the command line reports in a few lines, without a traceback."""

from collections.abc import Sequence


class WhenaboutsError(Exception):
    """Work cannot go on, and the message says why and what to do."""


class InputError(WhenaboutsError):
    """A file, row or setting is at fault, and the message names it."""


def some_of(names: Sequence[object], most: int = 5) -> str:
    """The first few of a list that may be long, for a message."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
