"""JSON whose labels lie inside lists and under keys, to the flat records of a table.

A label takes its video, duration and split from the objects round it. Keys that are not field names stand, from the
inside out, for the video, the sentence and the split, as far as no field gives those.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from whenabouts.labels.readers import columns
from whenabouts.labels.readers.source import Hints, Record

WRAPPERS = {"database", "data", "annotations", "annotation", "labels", "videos", "results", "items", "rows"}
INHERITED = ("video", "query", "duration", "fps", "frames", "split")
TIMES = ("start", "glance", columns.SPAN)
MOST_DEPTH = 8

Leaf = tuple[list[str], list[str], dict[str, Any]]  # Its place, the keys that stand for values, and its fields.


def flattened(record: Record, hints: Hints) -> list[Record]:
    """A record that is a row already stays as it is."""
    if not any(isinstance(cell, dict | list) for cell in record.cells.values()):
        return [record]
    named = {header: column for column, header in hints.columns.items()}
    own = _columns(record.cells, named)
    is_ours = set(columns.REQUIRED) <= set(map(columns.native, record.cells))
    is_a_row = is_ours or (set(columns.REQUIRED) <= own.keys() and not own.keys().isdisjoint(TIMES))
    leaves = [] if is_a_row else list(_inside(dict(record.cells), ([], [], {}), named))
    return [_record(record, leaf, named) for leaf in leaves] or [record]


def _columns(fields: Mapping[str, Any], named: dict[str, str]) -> dict[str, str]:
    """The key of each column that these fields hold."""
    plain = [key for key, value in fields.items() if not _holds_objects(value) and not isinstance(value, bool)]
    return {column: key for key in plain if (column := named.get(key) or (columns.meaning(key) or [None])[0])}


def _holds_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(each, dict) for each in value))


def _describes_a_video(fields: dict[str, Any]) -> bool:
    """An object that is keyed by values holds nothing but further objects."""
    return not all(isinstance(value, dict | list) for value in fields.values())


def _inside(fields: dict[str, Any], outer: Leaf, named: dict[str, str]) -> Iterator[Leaf]:
    """The labels in the objects that this one holds."""
    place, keys, inherited = outer
    own = _columns(fields, named)
    inherited = inherited | {own[column]: fields[own[column]] for column in INHERITED if column in own}
    for key, value in fields.items():
        if not _holds_objects(value) or len(place) > MOST_DEPTH:
            continue
        is_a_field = key.lower() in WRAPPERS or "video" in own or (bool(keys) and _describes_a_video(fields))
        inner_keys = keys if is_a_field else [*keys, key]
        steps = [(key, value)] if isinstance(value, dict) else [(f"{key}[{n}]", each) for n, each in enumerate(value)]
        for step, child in steps:
            if isinstance(child, dict):
                yield from _labels(child, ([*place, step], inner_keys, inherited), named)


def _labels(fields: dict[str, Any], outer: Leaf, named: dict[str, str]) -> Iterator[Leaf]:
    place, keys, inherited = outer
    own = _columns(fields, named)
    if deeper := list(_inside(fields, outer, named)):
        yield from deeper
    elif own.keys() & set(TIMES):
        # Beside the video's duration, a label's own is the length of its moment.
        around = _columns(inherited, named)
        kept = {key: value for key, value in fields.items() if key != own.get("duration") or "duration" not in around}
        yield (
            place,
            keys,
            {key: inherited[key] for column, key in around.items() if column not in own or column == "duration"} | kept,
        )


def _record(outer: Record, leaf: Leaf, named: dict[str, str]) -> Record:
    place, keys, cells = leaf
    own, unused = _columns(cells, named), list(keys)
    for column in columns.REQUIRED:
        if column not in own and unused:
            cells = cells | {f"{column}_id" if column == "video" else column: unused.pop()}
    if "video" in own and unused and not place[-1].endswith("]"):  # That key is the label's own id, or its video again.
        unused.pop()
    split = str(cells[own["split"]]) if "split" in own else "/".join(unused) or None
    return replace(outer, place=" ".join([outer.place, *place]).strip(), cells=cells, split=split)
