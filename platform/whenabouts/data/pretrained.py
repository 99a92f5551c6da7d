"""Loads a pretrained model, by hub name or folder."""

import os
from collections.abc import Callable
from typing import TypeVar

from whenabouts.errors import InputError
from whenabouts.progress import log

Loaded = TypeVar("Loaded")


def pretrained(role: str, name: str, load: Callable[[bool], Loaded]) -> Loaded:
    """`load` is given `local_files_only`. The hub is asked only for a model that is not here yet."""
    log.info("Loading the %s %s", role, name)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from transformers.utils import logging  # Slow to import, and cached vectors need none of it.

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    for local_files_only in (True, False):
        try:
            return load(local_files_only)
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
    raise InputError(f"Cannot load the {role} {name}. Give a hub name or a folder. {reason}")
