"""Raw video to one upright frame a step. Memory does not grow with the video's length."""

from collections.abc import Iterator
from typing import Any

from whenabouts.core.errors import InputError
from whenabouts.io.location import Location

LONGEST_SIDE = 768  # Twice what an encoder takes. A batch of 4K frames would fill gigabytes.
MOST_SECONDS = 36 * 3600
MISSING_SECONDS = 2.0
HELD_SECONDS = 0.2
# A file that is really a playlist could make FFmpeg open other files or addresses.
ONLY_THIS_FILE = {"protocol_whitelist": "none"}


class Footage:
    """A video file, decoded on demand.

    Frames are placed by their timestamps, so a variable frame rate does not shift them.
    """

    def __init__(self, file: Location) -> None:
        self.file, self.duration = file, 0.0
        """The duration is known once every frame has been read."""

    def steps(self, step_seconds: float) -> Iterator[Any]:
        """As a PIL image, the frame on show in the middle of each step. The last step may be shorter."""
        step, shown = 0, None
        for time, frame in self._frames():
            while shown is not None and (step + 0.5) * step_seconds < time:
                yield _upright(shown)
                step += 1
            shown = frame
        if shown is None:
            raise InputError(f"{self.file} has no frame that can be decoded.")
        while step == 0 or (step + 1e-3) * step_seconds < self.duration:
            yield _upright(shown)
            step += 1

    def stated_duration(self) -> float | None:
        """From the header alone."""
        import av

        try:
            with self.file.open() as source, av.open(source, "r", options=ONLY_THIS_FILE) as container:
                return container.duration / av.time_base if container.duration else None
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"{self.file} cannot be decoded: {error.strerror or error}.") from error

    def stills(self, times: list[float]) -> list[Any]:
        """For each time, the first frame from then on, or else the last frame."""
        stills = []
        for wanted in times:
            found = None
            for time, found in self._frames(seek=wanted):  # noqa: B007 The loop looks for this frame.
                if time >= wanted:
                    break
            if found is not None:
                stills.append(_upright(found))
        return stills

    def between(self, start: float, end: float) -> Iterator[tuple[float, Any]]:
        """The decoded frames of that stretch with their times, from the one on show at its start on."""
        shown = None
        for time, frame in self._frames(seek=start):
            if time > start and shown:
                yield max(start, shown[0]), shown[1]
            if time >= end:
                break
            shown = time, frame
        else:
            if shown:
                yield max(start, shown[0]), shown[1]
        if shown and end - shown[0] > HELD_SECONDS:
            yield end, shown[1]

    def _refuse_past_limit(self, seconds: float) -> None:
        if seconds > MOST_SECONDS:
            raise InputError(f"{self.file} runs past the limit of {MOST_SECONDS // 3600} hours. Cut it.")

    def _frames(self, seek: float = 0.0) -> Iterator[tuple[float, Any]]:
        import av

        try:
            with self.file.open() as source, av.open(source, "r", options=ONLY_THIS_FILE) as container:
                if not container.streams.video:
                    raise InputError(f"{self.file} has no video track.")
                stream: Any = container.streams.best("video")
                stream.thread_type = "AUTO"
                origin, self.duration = stream.start_time or 0, 0.0
                usual = 1 / float(stream.average_rate or stream.guessed_rate or 25)
                # Matroska states only the time at which the whole file ends.
                claimed = float((stream.duration or 0) * stream.time_base)
                self._refuse_past_limit(claimed or (container.duration or 0) / av.time_base - origin * stream.time_base)
                if seek:
                    container.seek(origin + int(seek / stream.time_base), stream=stream)
                for frame in container.decode(stream):
                    time = self.duration if frame.pts is None else float((frame.pts - origin) * stream.time_base)
                    self._refuse_past_limit(time)  # A header may be absent or wrong.
                    self.duration = max(self.duration, time + (float(frame.duration * stream.time_base) or usual))
                    yield time, frame
                if not seek and self.duration < claimed - max(MISSING_SECONDS, 0.05 * claimed):
                    raise InputError(f"{self.file} is cut off: it has {self.duration:.1f} s of its {claimed:.1f} s.")
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"{self.file} cannot be decoded: {error.strerror or error}.") from error


def _upright(frame: Any) -> Any:
    """A phone stores its picture as the sensor saw it, with a note of how to turn it."""
    scale = min(1.0, LONGEST_SIDE / max(frame.width, frame.height))
    image = frame.to_image(width=max(1, round(frame.width * scale)), height=max(1, round(frame.height * scale)))
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image
