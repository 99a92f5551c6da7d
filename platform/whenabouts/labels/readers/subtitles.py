"""SRT and WebVTT. The video is the file's own name."""

import html
import io
import json
import re
from collections.abc import Iterator

import webvtt

from whenabouts.core.errors import InputError
from whenabouts.core.rows import plain_id
from whenabouts.labels.readers import values
from whenabouts.labels.readers.source import Record, Source
from whenabouts.labels.readers.tools import moment, video_id, with_text
from whenabouts.labels.regions import MARK, Region, restored

_OPENING = re.compile(r"\s*(WEBVTT|\d+\s+\d[\d:.,]+\s*-->)")
_TIMING = re.compile(r"\s*\d+:\S*\s*-+>")
_STYLING = re.compile(r"</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}")


def recognises(source: Source) -> bool:
    return bool(_OPENING.match(source.text))


def records(source: Source) -> Iterator[Record]:
    text = re.sub(r"[ \t]*(\r\n?|\n)", "\n", source.text.lstrip())
    try:
        file = webvtt.from_buffer(io.StringIO(text), format="vtt" if text.startswith("WEBVTT") else "srt")
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise InputError(f"{source.name} is not whole SRT or WebVTT: {error}.") from error
    if unread := sum(bool(_TIMING.match(line)) for _, line in source.lines()) - len(file.captions):
        raise InputError(
            f"{source.name}: {abs(unread)} cues cannot be read. Times are like 00:01:05,200 --> 00:01:07,000."
        )
    cues = [
        Region(
            cue.identifier or str(number),
            None,
            values.number(cue.start) or 0.0,
            values.number(cue.end) or 0.0,
            _words(cue.raw_text),
        )
        for number, cue in enumerate(file.captions, start=1)
    ]
    if notes := [note for note in file.header_comments + file.footer_comments if note.startswith(f"{MARK} ")]:
        with source.expecting(f"the note `{MARK}`", "the rows that `data export` wrote there"):
            originals = json.loads(notes[0].removeprefix(MARK))
        found = list(restored(source, originals, cues, accepted=False))
    else:
        video = plain_id(video_id(source.name))
        found = [
            Record(source.name, f"cue {cue.key}", {"video": video, "query": cue.text} | moment(cue.start, cue.end))
            for cue in cues
        ]
    yield from with_text(source, found)


def _words(cue: str) -> str:
    return " ".join(html.unescape(_STYLING.sub("", cue)).split())
