"""Rows as the regions that a labelling tool shows, and back.

A tool keeps only times and text, so an exported file also carries its rows whole. A region that comes back unchanged
gives its row exactly, with the id, the click and the confidence that the tool had no place for.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from whenabouts.core.rows import Row
from whenabouts.labels.readers.source import Record, Source

Kind = Literal["span", "clip", "click"]
Originals = dict[str, dict[str, Any]]
"""For each region's key: its `row`, its `rank` among all rows, and the `region` as it was written."""

MARK = "whenabouts"
UNMOVED_SECONDS = 0.002


@dataclass(frozen=True)
class Region:
    key: str
    kind: Kind | None
    """None where the tool does not say."""
    start: float
    end: float
    text: str

    @property
    def cells(self) -> dict[str, float | None]:
        if self.kind == "click" or self.start == self.end:
            return {"glance": self.start, "glance_end": None}
        names = ("glance", "glance_end") if self.kind == "clip" else ("start", "end")
        return dict(zip(names, (self.start, self.end), strict=True))

    def in_milliseconds(self, click_seconds: float) -> "Region":
        """For a tool that has no points, and so shows a click as an interval that starts there."""
        end = self.start + click_seconds if self.kind == "click" else max(self.end, self.start + 0.002)
        return replace(self, start=round(self.start, 3), end=round(end, 3))


def regions_of(
    ranked: Iterable[tuple[int, Row]], as_written: Callable[[Region], Region]
) -> tuple[list[Region], Originals]:
    """`as_written` rounds a region's times as the tool's file will. A row with nothing to show has no region."""
    regions, originals = [], {}
    for rank, row in ranked:
        key, text = f"a{rank + 1}", " ".join("".join(c if c.isprintable() else " " for c in row.query).split())
        originals[key] = {"rank": rank, "row": {k: v for k, v in asdict(row).items() if v is not None}}
        is_span = row.span is not None and max(row.span[0], 0) < row.span[1]
        if times := row.span if is_span else row.clip:
            kind: Kind = "span" if is_span else "clip" if times[1] > times[0] else "click"
            regions.append(as_written(Region(key, kind, max(times[0], 0.0), max(times[1], 0.0), text)))
            originals[key]["region"] = asdict(regions[-1])
    return regions, originals


def restored(source: Source, originals: Originals, regions: list[Region], *, accepted: bool) -> Iterator[Record]:
    """The rows of one video. With `accepted`, a person has approved even the regions that they did not move."""
    with source.expecting(f"its `{MARK}` entry", "the rows that `data export` wrote there"):
        first = next(iter(originals.values()))["row"]
        new = {"video": first["video"], "duration": first.get("duration")}
        unlabelled = {key: each for key, each in originals.items() if "region" not in each}
        shown = {key: Region(**each["region"]) for key, each in originals.items() if "region" in each}
        by_content = {(each.text, each.start, each.end): key for key, each in shown.items()}  # An editor may renumber.
        for region in regions:
            place, content = f"region {region.key}", (region.text, region.start, region.end)
            key = region.key if region.key in shown else by_content.get(content)
            if key in shown:
                cells = originals[key]["row"] | _changes(originals[key]["row"], shown[key], region, accepted)
                if shown[key].text.split() != region.text.split():
                    cells |= {"query": region.text, "id": None}
                yield Record(source.name, place, cells, rank=originals[key]["rank"])
                continue
            blank = next((key for key, each in unlabelled.items() if each["row"]["query"] == region.text), None)
            base: dict[str, Any] = unlabelled.pop(blank) if blank else {"row": new | {"query": region.text}}
            yield Record(source.name, place, base["row"] | region.cells, rank=base.get("rank"))
        yield from (Record(source.name, key, each["row"], rank=each["rank"]) for key, each in unlabelled.items())


def _changes(row: dict[str, Any], written: Region, now: Region, accepted: bool) -> dict[str, float | None]:
    kind = now.kind or written.kind
    if kind == written.kind == "click" and now.end - now.start > 2 * (written.end - written.start) + UNMOVED_SECONDS:
        kind = "span"  # It was stretched over its moment.
    is_moved = max(abs(now.start - written.start), abs(now.end - written.end)) > UNMOVED_SECONDS
    changes = replace(now, kind=kind).cells if is_moved or kind != written.kind else {}
    if changes and written.kind == "span":
        changes = {"start": None, "end": None} | changes
    return changes | ({"confidence": 1.0} if "confidence" in row and (changes or accepted) else {})
