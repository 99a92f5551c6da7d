"""Which native column a header means, or nearly means."""

import re
from collections.abc import Iterable
from dataclasses import fields
from difflib import get_close_matches
from functools import lru_cache

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Row

NATIVE = tuple(field.name for field in fields(Row))
REQUIRED = ("video", "query")
LABELS = ("glance_end", "glance", "start", "end")
TIMES = ("duration", *LABELS)
OF_PSEUDO_LABELS = ("confidence", "pseudo_start", "pseudo_end")

_BY_LETTERS = {column.replace("_", ""): column for column in NATIVE}
_IN_SECONDS = re.compile(r"[(\[]\s*(s|secs?|seconds)\s*[)\]]", re.IGNORECASE)
_OTHER_WORDS = {
    **dict.fromkeys(["begin", "onset", "span", "spans", "timestamps"], "start"),
    **dict.fromkeys(["stop", "finish"], "end"),
    **dict.fromkeys(["click", "timestamp"], "glance"),
}


@lru_cache(maxsize=1024)
def native(header: str) -> str | None:
    """The column that a header names, whatever its case and spacing: `Glance End (s)` is `glance_end`."""
    return _BY_LETTERS.get("".join(_words(_IN_SECONDS.sub("", header))))


@lru_cache(maxsize=1024)
def resembled(header: str) -> str | None:
    """The optional column that an unknown header may have been meant for, as with `strat` or `start_time`."""
    words = _words(header)
    close = get_close_matches("_".join(words), ("id", *TIMES), n=1, cutoff=0.8)
    contained = [column for column in TIMES if set(column.split("_")) <= set(words)]
    return next(iter(close or contained), _OTHER_WORDS.get("_".join(words)))


def refuse_repeats(headers: Iterable[str], where: str) -> None:
    seen: dict[str, str] = {}
    for header in headers:
        if (column := native(header)) in seen:
            raise InputError(f"{where}: {seen[column]!r} and {header!r} are the same column. Remove or rename one.")
        if column is not None:
            seen[column] = header


def _words(header: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower())
