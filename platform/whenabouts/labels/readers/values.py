"""Cells to text and to numbers. A `ValueError` here finishes a sentence that begins with the cell."""

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_NO_NUMBER = {"", "-", "na", "n/a", "null", "none"}
_UNIT = re.compile(r"(?<=\d)\s*(s|secs?|seconds?)$")
_CLOCK = re.compile(r"(?:(?P<hours>\d+):(?=[0-5]?\d:))?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:[.,]\d+)?)")
_DECIMAL_COMMA = re.compile(r"[+-]?[\d:.]*,\d+")
_DECIMAL_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_THOUSANDS_AND_DECIMAL = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,\s'])\d{3}(?!(?P=mark))[.,]\d+")


def text(cell: object) -> str | None:
    """An id or a sentence without the space round it; `None` for an empty cell."""
    if cell is None:
        return None
    if isinstance(cell, bytes):
        cell = cell.decode()
    if isinstance(cell, float) and cell.is_integer():  # A data frame turns integers into floats when one is missing.
        cell = int(cell)
    if isinstance(cell, bool) or not isinstance(cell, str | int | Decimal):
        raise ValueError("is not text. Write it as one quoted string.")
    return valid_unicode(str(cell)).strip() or None


def valid_unicode(typed: str) -> str:
    """The text, unless it has a lone surrogate, which no file can store and no tokenizer takes."""
    if lone := _SURROGATE.search(typed):
        raise ValueError(
            f"has the lone surrogate {lone[0]!a}: half a character, or a byte that is not UTF-8. Remove or retype it."
        )
    return typed


def number(cell: object, decimal_mark: str = ".") -> float | None:
    """A finite number, which may be typed as `65.2`, `65,2`, `65.2 s` or `1:05.2`; `None` for an empty cell."""
    if cell is None:
        return None
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    typed = _bare(str(cell))
    if typed in _NO_NUMBER:
        return None
    value = _parse(typed, decimal_mark if isinstance(cell, str) else ".")
    if not math.isfinite(value):
        raise ValueError("is not finite. Give a number, or leave it empty (null in JSON).")
    return value


def decimal_mark(cells: Iterable[object]) -> str:
    """A comma if some cell can only be read with a decimal comma, else a point."""
    typed = (_bare(cell) for cell in cells if isinstance(cell, str) and "," in cell)
    proven = any(_DECIMAL_COMMA.fullmatch(cell) and not _DECIMAL_OR_THOUSANDS.fullmatch(cell) for cell in typed)
    return "," if proven else "."


def _bare(cell: str) -> str:
    return _UNIT.sub("", cell.strip().lower())


def _parse(typed: str, decimal_mark: str) -> float:
    if clock := _CLOCK.fullmatch(typed):
        minutes = 60 * int(clock["hours"] or 0) + int(clock["minutes"])
        return float(60 * minutes + Decimal(clock["seconds"].replace(",", ".")))
    if (either := _DECIMAL_OR_THOUSANDS.fullmatch(typed)) and either["mark"] != decimal_mark:
        raise ValueError(
            f"is ambiguous: its {either['mark']!r} may mark decimals or thousands. "
            "Write every number with a decimal point and no thousands separator."
        )
    if grouped := _THOUSANDS_AND_DECIMAL.fullmatch(typed):
        typed = typed.replace(grouped["mark"], "")
    try:
        return float(typed.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number. Write times in seconds, as 65.2, or as 1:05.2 or 0:01:05.2.") from None
