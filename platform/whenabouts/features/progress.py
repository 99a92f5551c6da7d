"""How far an extraction is, and how long it has left."""

import time
from contextlib import suppress
from datetime import timedelta

from whenabouts.core.errors import InputError
from whenabouts.core.progress import ProgressLog, log
from whenabouts.features.footage import Footage

MEASURED_VIDEOS = 100


class ExtractionProgress:
    """In seconds of video. Some videos' headers are read, and the lengths of the others follow from their sizes."""

    def __init__(self, videos: dict[str, Footage]) -> None:
        stated: dict[str, float] = {}
        for video in list(videos)[:: -(-len(videos) // MEASURED_VIDEOS)]:
            with suppress(InputError):
                stated[video] = videos[video].stated_duration() or 0.0
        seconds_a_byte = sum(stated.values()) / max(1, sum(videos[video].size for video in stated))
        self._seconds = {video: stated.get(video) or seconds_a_byte * each.size for video, each in videos.items()}
        self._done = dict.fromkeys(videos, 0.0)
        self._first: tuple[float, float] | None = None
        self._finished, self._log = 0, ProgressLog()
        log.info("Extracting %d videos, about %s in all", len(videos), _clock(sum(self._seconds.values())))

    def advance(self, video: str, seconds: float) -> None:
        self._done[video] = max(self._done[video], min(seconds, self._seconds[video]))
        self._first = self._first or (time.monotonic(), sum(self._done.values()))  # Start-up is no part of the rate.
        self.report()

    def report(self) -> None:
        """It says nothing if it has just spoken."""
        self._log.report("%s", self if self._first else "The workers are loading the encoder")

    def finish(self, video: str, *, has_failed: bool) -> None:
        self._seconds[video] = self._done[video] = self._done[video] if has_failed else self._seconds[video]
        self._finished += 1
        log.info("[%d/%d] %s%s. %s", self._finished, len(self._done), video, " failed" * has_failed, self)
        self._log = ProgressLog()

    def __str__(self) -> str:
        done, total = sum(self._done.values()), sum(self._seconds.values())
        share = f"{done / total if total else 1:.0%} done"
        if self._first is None or done <= self._first[1]:
            return share
        rate = (done - self._first[1]) / (time.monotonic() - self._first[0])
        return f"{share}, about {_clock((total - done) / rate)} left"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
