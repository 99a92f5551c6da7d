"""Cuts a stretch out of a video, as an H.264 and AAC file that browsers and players take."""

import io
from fractions import Fraction
from typing import Any

from whenabouts.core.errors import InputError
from whenabouts.features.footage import ONLY_THIS_FILE, Footage
from whenabouts.io.location import Location

TIME_BASE = Fraction(1, 90_000)
SAMPLE_RATE = 48_000


def cut(file: Location, start: float, end: float) -> bytes:
    """It is encoded again, since a copy could start only at a key frame."""
    import av

    content = io.BytesIO()
    with av.open(content, "w", format="mp4") as clip:
        sound = _sound(file, start, end)
        picture: Any = clip.add_stream("libx264", options={"preset": "veryfast"})
        audio: Any = clip.add_stream("aac", rate=SAMPLE_RATE, layout="stereo") if sound else None
        picture.codec_context.time_base, last = TIME_BASE, -1
        for time, frame in Footage(file).between(start, end):
            if last < 0:  # H.264 in its usual colour layout needs even sides.
                picture.width, picture.height = (max(2, side // 2 * 2) for side in (frame.width, frame.height))
                picture.set_display_rotation(frame.rotation)
            shown = frame.reformat(picture.width, picture.height, "yuv420p")
            shown.pts = last = max(last + 1, round((time - start) / TIME_BASE))
            shown.time_base, shown.pict_type, shown.duration = TIME_BASE, 0, 0
            clip.mux(picture.encode(shown))
        if last < 0:
            raise InputError(f"{file} has no frame from {start:g} to {end:g} s.")
        clip.mux(picture.encode())
        for samples in [*sound, None] if sound else []:
            clip.mux(audio.encode(samples))
    return content.getvalue()


def _sound(file: Location, start: float, end: float) -> list[Any]:
    """The audio frames of that stretch, on the picture's clock. Sound that cannot be decoded is left out."""
    import av

    frames: list[Any] = []
    try:
        with file.open() as source, av.open(source, "r", options=ONLY_THIS_FILE) as container:
            if not (container.streams.audio and container.streams.video):
                return []
            picture: Any = container.streams.best("video")
            origin = float((picture.start_time or 0) * picture.time_base)
            container.seek(int((origin + start) * av.time_base))
            for frame in container.decode(audio=0):
                if (time := (frame.time or 0) - origin) >= end:
                    break
                if time >= start:
                    frame.time_base = Fraction(1, frame.sample_rate)
                    frame.pts = round((time - start) * frame.sample_rate)
                    frames.append(frame)
    except (av.FFmpegError, OSError):
        return []
    return frames
