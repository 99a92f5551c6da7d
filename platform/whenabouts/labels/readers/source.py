"""What every format is given, and what it gives back."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

from whenabouts.core.errors import InputError
from whenabouts.io.location import Location, PathLike

MOST_BYTES = 2**30


@dataclass(frozen=True)
class Hints:
    """What a labelling tool's export leaves unsaid."""

    fps: float | None = None
    fields: tuple[str, ...] = ()
    """The ELAN tiers or VIA attributes that hold the sentences."""
    glances: bool = False
    """Whether ELAN's intervals lie inside their moments, and are not their exact spans."""


@dataclass(frozen=True)
class Source:
    """A file, read once and shown to each format in turn."""

    name: str
    content: bytes
    hints: Hints

    @classmethod
    def of(cls, path: PathLike | Location, hints: Hints | None = None) -> Self:
        location = Location.of(path)
        return cls(str(location), location.read_bytes(MOST_BYTES), hints or Hints())

    @cached_property
    def document(self) -> Any:
        """The file as one JSON value, or None if it is not one."""
        try:
            return json.loads(self.text) if self.text.lstrip()[:1] in ("{", "[") else None
        except (ValueError, RecursionError):
            return None

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that hold something, with their numbers. A sentence may hold U+2028, which ends no line here."""
        numbered = enumerate(re.split(r"\r\n?|\n", self.text), start=1)
        return ((number, line) for number, line in numbered if line.strip())

    @contextmanager
    def expecting(self, place: str, shape: str) -> Iterator[None]:
        """Names the entry whose structure a reader trips over."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
            raise InputError(f"{self.name}, {place}: expected {shape} ({error!r:.120}).") from error

    @cached_property
    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.content.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{self.name}, line {line}: this is not UTF-8 text. "
                'Save the file as UTF-8; in a spreadsheet, choose "CSV UTF-8".'
            ) from error


@dataclass(frozen=True, slots=True)
class Record:
    """One entry of a file, not yet checked."""

    file: str
    place: str  # Where a person would look for it, as in "line 7".
    cells: Mapping[str, object]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}, {self.place}: {problem}")


class Format(Protocol):
    """A module that reads one kind of file."""

    def recognises(self, source: Source) -> bool:
        """Whether the content is of this kind. File names are not to be trusted."""

    def records(self, source: Source) -> Iterator[Record]:
        """The file's entries, under the native column names and in seconds."""
