"""What labels and features hold, and what would stop a run, before any training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from whenabouts.core.errors import InputError, some_of
from whenabouts.core.progress import collecting_notes, tracked
from whenabouts.core.rows import Row, by_query
from whenabouts.features.source import Features
from whenabouts.features.timing import Timing
from whenabouts.io.location import PathLike
from whenabouts.labels.loading import load_labels, warn_of_pseudo_labels
from whenabouts.labels.plausibility import differs
from whenabouts.labels.readers.source import Hints

STEP_SLACK = 2.0


def check_data(
    labels: PathLike,
    features: PathLike | Sequence[PathLike] | None = None,
    *,
    durations: Sequence[PathLike] = (),
    fps: float | None = None,
    step_seconds: float | None = None,
    window_seconds: float | None = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
) -> dict[str, Any]:
    """Counts the rows by kind, and lists `repairs`, `warnings`, and the `problems` that would stop a run."""
    report: dict[str, Any] = {}
    problems: list[str] = []

    def with_video_durations(rows: list[Row]) -> list[Row]:
        lengths = {row.video: row.duration for row in rows} | {row.video: row.duration for row in rows if row.duration}
        if features:
            source = Features(features, Timing(step_seconds, window_seconds))
            report["feature_width"] = _check_features(source, lengths, problems, warnings)
        elif unknown := [video for video, duration in lengths.items() if duration is None]:
            warnings.append(f"Video {some_of(unknown)} has no duration. It must then come from the features.")
        return [row if row.duration else replace(row, duration=lengths[row.video]) for row in rows]

    with collecting_notes(quietly=True) as warnings:
        loaded = load_labels(
            labels, Hints(fps, columns=columns or {}, time_unit=time_unit), durations, with_video_durations
        )
        warn_of_pseudo_labels(loaded)
    rows, kinds = loaded.rows, Counter(map(_kind, loaded.rows))
    counts = {"rows": len(rows), "queries": len(by_query(rows)), "videos": len({row.video for row in rows})}
    counts |= {kind: kinds[kind] for kind in ("exact", "clips", "clicks", "unlabelled")}
    return counts | report | {"repairs": dict(loaded.repairs), "warnings": warnings, "problems": problems}


def _kind(row: Row) -> str:
    if row.span:
        return "exact"
    return "unlabelled" if row.clip is None else "clips" if row.clip[1] > row.clip[0] else "clicks"


def _check_features(
    features: Features, lengths: dict[str, float | None], problems: list[str], warnings: list[str]
) -> int | None:
    """Reads every video's features, fills in the durations that they carry, and returns their usual width."""
    shapes: dict[str, tuple[int, ...]] = {}
    for video in tracked(list(lengths), "Reading features"):
        try:
            features.require([video])
            shapes[video] = features.read(video).shape
            lengths[video] = lengths[video] or features.duration(video)
        except InputError as error:
            problems.append(str(error))
    if not shapes:
        return None
    width = Counter(shape[1] for shape in shapes.values()).most_common(1)[0][0]
    timed = {video: (shape[0], duration) for video, shape in shapes.items() if (duration := lengths[video])}
    problems += [f"Video {v} is {s[1]} wide, but most are {width} wide." for v, s in shapes.items() if s[1] != width]
    problems += [f"Video {v} has no duration. Add a column, or give a step length." for v in shapes if v not in timed]
    if len({steps for steps, _ in timed.values()}) > 1 or features.timing.step_seconds:  # Else all were resampled.
        warnings += _odd_step_counts(timed, features.timing)
    return width


def _odd_step_counts(timed: dict[str, tuple[int, float]], timing: Timing) -> list[str]:
    """Without a step length, the usual one among these videos stands in."""
    step = timing.step_seconds or median(duration / steps for steps, duration in timed.values())
    warnings = []
    for video, (steps, duration) in timed.items():
        covered = timing.duration(steps) or steps * step
        if differs(covered, duration, STEP_SLACK * step):
            warnings.append(
                f"Video {video} has {steps} steps, which at {step:.3g} s a step cover {covered:.1f} s, "
                f"but its duration is {duration:.1f} s."
            )
    return warnings
