"""A table's records, under any headers and in any unit, to records under our columns and in seconds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from whenabouts.core.errors import InputError
from whenabouts.core.progress import warn
from whenabouts.labels.plausibility import is_length_of_span
from whenabouts.labels.readers import columns, values
from whenabouts.labels.readers.columns import LENGTH, SPAN
from whenabouts.labels.readers.layout import HOW_TO_NAME, Layout, listing
from whenabouts.labels.readers.native import read_cell
from whenabouts.labels.readers.source import Record, Source
from whenabouts.labels.readers.tools import names_a_video_file, video_id

Cells = dict[str, Any]
IN_SECONDS = (*columns.TIMES, LENGTH)


def with_native_columns(source: Source, records: list[Record]) -> list[Record]:
    """Columns that are not read keep their headers."""
    layout = Layout.of(source, records)
    _require_columns(source, records, layout)
    timed = [header for header, column in layout.column_of.items() if column in IN_SECONDS]
    mark = values.decimal_mark(record.cells.get(header) for record in records for header in timed)
    found = [(record, cells) for record in records for cells in _converted(source, record, layout, mark)]
    _settle_durations(source, layout, [cells for _, cells in found])
    if source.hints.needs_times:
        _check_unread_columns(source, layout, found)
    if read_as := [
        f"{h!r} as {layout.column_of[h]}" for h in layout.guessed if layout.column_of[h] in columns.NAMEABLE
    ]:
        warn(f"{_kind_of_file(source)}: reading {', '.join(read_as)}.")
    if not layout.is_native:
        _as_a_tool_means_them([cells for _, cells in found])
    return [
        replace(record, cells=cells, split=record.split or _split(record, layout), may_recur=not layout.is_native)
        for record, cells in found
    ]


def _kind_of_file(source: Source) -> str:
    """One warning serves a whole folder."""
    return "In the label files" if source.is_one_of_several else source.name


def _split(record: Record, layout: Layout) -> str | None:
    cell = record.cells.get(header) if (header := layout.header_of("split")) else None
    return None if values.is_empty(cell) else str(cell).strip()


def _require_columns(source: Source, records: list[Record], layout: Layout) -> None:
    missing = [column for column in columns.REQUIRED if not layout.header_of(column)]
    if missing == ["video"] and source.is_one_of_several:
        warn(f"{_kind_of_file(source)}: no column names the video, so each file's name does.")
    elif missing:
        headers = listing(list(dict.fromkeys(header for record in records for header in record.cells)))
        how = HOW_TO_NAME.format(column=missing[0])
        if source.document is not None:
            raise InputError(
                f"{source.name} is valid JSON, but of no known layout: it has no key for the {missing[0]}. "
                f"Its keys are {headers}. If one is that, name it with {how}."
            )
        raise records[0].error(f"there is no {' and no '.join(missing)} column (found: {headers}). Name it with {how}.")


def _converted(source: Source, record: Record, layout: Layout, mark: str) -> Iterator[Cells]:
    """A cell that lists several spans gives a row for each."""
    columns.refuse_repeats(record.cells, f"{record.file}, {record.place}")
    headers = {layout.column_of[header]: header for header in record.cells if header in layout.column_of}
    number = partial(values.number, decimal_mark=mark)
    own_fps = read_cell(record, headers["fps"], number) if "fps" in headers else None

    def parser(header: str) -> Any:
        unit = columns.unit(header) or source.hints.time_unit or "s"
        return partial(
            values.seconds, decimal_mark=mark, unit=unit, fps=source.hints.fps or own_fps or source.hints.frame_rate
        )

    def spans(cell: object) -> list[tuple[float, ...]]:
        if not (found := values.pairs(cell)) and not values.is_empty(cell):
            raise ValueError("is not a span. Write [start, end].")
        return [tuple(map(parser(headers[SPAN]), pair)) for pair in found or []]

    cells: Cells = {h: cell for h, cell in record.cells.items() if h not in layout.column_of and not columns.native(h)}
    for column, header in headers.items():
        if column in IN_SECONDS:
            cells[column] = read_cell(record, header, parser(header))
        elif column in columns.OF_PSEUDO_LABELS:
            cells[column] = read_cell(record, header, number)
        elif column != SPAN:
            cells[column if column in columns.NATIVE else header] = record.cells[header]
    if not layout.header_of("video"):
        cells["video"] = video_id(source.name)
    if "duration" not in headers and own_fps and "frames" in headers:
        cells["duration"] = (read_cell(record, headers["frames"], number) or 0) / own_fps or None
    if (length := cells.pop(LENGTH, None) if LENGTH in headers else None) is not None and cells.get(
        "start"
    ) is not None:
        cells["end"] = cells["start"] + length
    listed = read_cell(record, headers[SPAN], spans) if SPAN in headers else []
    yield from [cells | {"start": start, "end": end} for start, end in listed if start or end] or [cells]


def _settle_durations(source: Source, layout: Layout, table: list[Cells]) -> None:
    """Another tool's `duration` may be the moment's, and a video's may be in seconds where the other times are not."""
    header, rows = layout.header_of("duration"), [cells for cells in table if cells.get("duration") is not None]
    if not header or not rows:
        return
    if header not in source.hints.columns.values():
        lacks_end = layout.header_of("start") and not any(map(layout.header_of, ("end", LENGTH)))
        last = {str(cells.get("video")): cells["duration"] for cells in rows}
        if lacks_end and any(cells["duration"] != last[str(cells.get("video"))] for cells in rows):
            warn(f"{_kind_of_file(source)}: {header!r} varies within a video, so it is read as each moment's length.")
            for cells in rows:
                length = cells.pop("duration")
                cells["end"] = None if cells.get("start") is None else cells["start"] + length
            return
        spanned = [cells for cells in rows if cells.get("start") and cells.get("end") is not None]
        is_ours = layout.is_native and columns.native(header)  # That mistake is refused, with its cause.
        if spanned and not is_ours and all(is_length_of_span(c["duration"], c["start"], c["end"]) for c in spanned):
            warn(f"{_kind_of_file(source)}: {header!r} is each moment's length, not the video's, so it is not used.")
            for cells in rows:
                del cells["duration"]
            return
    a_second = {"ms": 1000, "frames": source.hints.fps}.get(source.hints.time_unit or "s")
    ends = [(max(cells.get(column) or 0 for column in columns.LABELS), cells["duration"]) for cells in rows]
    if (
        a_second
        and not columns.unit(header)
        and 2 * sum(end > 2 * duration for end, duration in ends) > sum(end > 0 for end, _ in ends)
    ):
        warn(f"{_kind_of_file(source)}: {header!r} is too short for that unit, so it is read in seconds.")
        for cells in rows:
            cells["duration"] *= a_second


def _as_a_tool_means_them(table: list[Cells]) -> None:
    """A span of no length is a click. A file's path becomes its video's id, unless two would then share one."""
    media = {cells["video"] for cells in table if isinstance(cells.get("video"), str)}
    ids = {each: video_id(each.strip()) if names_a_video_file(each) else each.strip() for each in media}
    is_distinct = len(set(ids.values())) == len({each.strip() for each in media})
    for cells in table:
        if is_distinct and isinstance(cells.get("video"), str):
            cells["video"] = ids[cells["video"]]
        if cells.get("start") and cells["start"] == cells.get("end") and cells.get("glance") is None:
            cells |= {"glance": cells["start"], "start": None, "end": None}


def _check_unread_columns(source: Source, layout: Layout, found: list[tuple[Record, Cells]]) -> None:
    """A file never loses its times in silence. What looks like them is an error where it leaves a row unlabelled."""
    has_labels = any(map(layout.header_of, (*columns.LABELS, SPAN)))
    doubts: dict[str, str] = {}
    for record, cells in found:
        is_unlabelled = all(cells.get(column) is None for column in columns.LABELS)
        for header, cell in record.cells.items():
            if header in layout.column_of or values.is_empty(cell):
                continue
            meaning = columns.meaning(header)
            column = meaning.column if meaning else columns.resembled(header)
            if not column and not has_labels and isinstance(cell, list) and values.pairs(cell):
                column = SPAN
            is_label = column in (*columns.LABELS, SPAN)
            if column and not meaning and not layout.header_of(column):
                if is_label and is_unlabelled:
                    raise record.error(
                        f"{header!r} is not a known column, so this row would have no label. Did you mean {column}? "
                        f"Then rename it, or name it with {HOW_TO_NAME.format(column=column)}. If not, remove it."
                    )
                doubts[header] = f"the column {header!r} is ignored. If it means {column}, rename it"
            elif is_unlabelled and (is_label or (not has_labels and not column and header and values.is_time(cell))):
                doubts[header] = f"rows have no label, though {header!r} may hold times. If so, name it with --column"
    for doubt in doubts.values():
        warn(f"{_kind_of_file(source)}: {doubt}.")
