"""The length of each row's video, from its other rows or from its features."""

from dataclasses import replace

import numpy as np

from whenabouts.core.errors import InputError, some_of
from whenabouts.core.progress import warn
from whenabouts.core.rows import Row
from whenabouts.features.source import Features
from whenabouts.labels.plausibility import differs

MEASURED_VIDEOS, MOST_SPREAD = 8, 0.1


def with_durations(rows: list[Row], features: Features) -> list[Row]:
    """Fills in each duration that a row lacks, from the video's other rows or else from its features."""
    features.require(dict.fromkeys(row.video for row in rows))
    known = {row.video: row.duration for row in rows if row.duration is not None}
    check_against_extracted({row.video: known.get(row.video) for row in rows}, features)
    for row in rows:
        if row.video not in known:
            if (duration := features.duration(row.video)) is None:
                raise InputError(f"Video {row.video} has no duration. Add a duration column, or set data.step_seconds.")
            known[row.video] = duration
    return [replace(row, duration=known[row.video]) if row.duration is None else row for row in rows]


def usual_step_seconds(rows: list[Row], features: Features) -> float | None:
    """The seconds of a time step, if a few of the videos agree on it."""
    if features.timing.step_seconds:
        return features.timing.step_seconds
    durations = sorted({(row.duration or 0.0, row.video) for row in rows})
    sample = durations[:: -(-len(durations) // MEASURED_VIDEOS)]
    seconds_V, steps_V = np.array([(duration, len(features.read(video))) for duration, video in sample]).T
    usual = float(np.median(seconds_V / steps_V))
    return usual if (np.abs(seconds_V / usual - steps_V) <= 2 + MOST_SPREAD * steps_V).all() else None


def check_against_extracted(durations: dict[str, float | None], features: Features) -> None:
    """Repeats what `extract` found wrong with these videos, and compares the labels' durations with its own."""
    records = {video: record for video in durations if (record := features.record(video))}
    if faults := [fault for record in records.values() for fault in record.warnings]:
        warn(f"Some videos were not whole when they were extracted: {some_of(faults, 3)}")
    wrong = [
        f"{video} ({duration:g} s, not {record.duration:g} s)"
        for video, record in records.items()
        if (duration := durations[video]) and differs(duration, record.duration)
    ]
    if wrong:
        warn(f"The labels give a duration that the extracted video does not have: {some_of(wrong, 3)}.")
