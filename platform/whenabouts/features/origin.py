"""What `extract` writes beside its features: the encoder and step length, and a JSON file for each video."""

from dataclasses import asdict, dataclass
from typing import Self

from pydantic import PositiveFloat, TypeAdapter, ValidationError

from whenabouts.core.errors import InputError
from whenabouts.io.location import Location
from whenabouts.io.versions import read_versioned, write_versioned

MANIFEST, RECORDS = "features.json", "records"


@dataclass(frozen=True)
class Origin:
    """The encoder and the step length that `extract` used."""

    encoder: str
    """An image-text model, by hub name or folder."""
    step_seconds: PositiveFloat

    def __str__(self) -> str:
        return f"features of {self.encoder} at {self.step_seconds:g} s a step"

    @classmethod
    def read(cls, folder: Location) -> Self | None:
        """None for features that were made elsewhere."""
        file = folder / MANIFEST
        content = file.read_json() if folder.is_folder() and file.exists() else None
        if not isinstance(content, dict) or "format_version" not in content:
            return None
        try:
            return TypeAdapter(cls).validate_python(read_versioned(file))
        except ValidationError as error:
            raise InputError(f"{file} is damaged: it must give encoder and step_seconds.") from error

    def write(self, folder: Location) -> None:
        write_versioned(folder / MANIFEST, asdict(self))


@dataclass(frozen=True)
class Extracted:
    """What `extract` notes of one video. Written after a video's features, so it also marks the video as done."""

    duration: PositiveFloat
    source: str
    size: int
    fps: float | None = None
    """Of a folder of stills."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def read(cls, folder: Location, video: str) -> Self | None:
        file = folder / RECORDS / f"{video}.json"
        try:
            return TypeAdapter(cls).validate_json(file.read_bytes()) if file.exists() else None
        except ValidationError as error:
            raise InputError(f"{file} is damaged. Delete it, and extract again.") from error

    def write(self, folder: Location, video: str) -> None:
        (folder / RECORDS / f"{video}.json").write_json(asdict(self))
