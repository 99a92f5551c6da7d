"""Which video file has which id, and where `extract` has put its features."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from whenabouts.core.arrays import Vectors
from whenabouts.core.errors import InputError
from whenabouts.core.rows import VIDEO_EXTENSIONS
from whenabouts.features.origin import RECORDS, Extracted, Origin
from whenabouts.features.source import Features
from whenabouts.features.timing import Timing
from whenabouts.io.cache import cache_folder, digest
from whenabouts.io.location import Location, PathLike
from whenabouts.io.outputs import is_same_file


def video_id(file: Location) -> str:
    return unicodedata.normalize("NFC", PurePath(file.name).stem)


def video_files(where: Location) -> dict[str, Location]:
    """By video id, which is the file's name without its extension."""
    if not where.exists():
        raise InputError(f"{where} does not exist. Give a folder of videos.")
    infos = [where.info()]
    if where.is_folder():
        infos = [i for i in where.files(recursive=True) if i.extension.lower() in VIDEO_EXTENSIONS]
        infos = [info for info in infos if not info.base_name.startswith("._")]
    files: dict[str, Location] = {}
    for info in infos:
        file = Location(where.filesystem, info.path)
        if files.setdefault(video := video_id(file), file) != file:
            raise InputError(f"{files[video]} and {file} would both be video {video}. Rename one.")
    if not files:
        raise InputError(f"{where} holds no file that ends in {', '.join(VIDEO_EXTENSIONS)}.")
    return files


def remember(folder: Location) -> None:
    """Notes in the cache that this folder has extracted features."""
    if folder.is_local:
        Location.of(_notes() / digest(folder.path)).write_json(folder.path)


def already_extracted(file: Location, origin: Origin, folders: Sequence[PathLike]) -> tuple[Vectors, float] | None:
    """The features and the duration, if those folders or the remembered ones hold them for this very file."""
    video = video_id(file)
    for where in [*folders, *_remembered()]:
        with suppress(InputError):  # A folder that is gone or damaged only costs the time to encode.
            folder = Location.of(where)
            record = Extracted.read(folder, video) if Origin.read(folder) == origin else None
            if record and is_same_file(file, record.source) and record.size == file.info().size:
                changed, written = file.info().mtime_ns, (folder / RECORDS / f"{video}.json").info().mtime_ns
                if changed <= written:
                    return Features(where, Timing()).read(video), record.duration
    return None


def _notes() -> Path:
    return cache_folder() / "extracted"


def _remembered() -> list[str]:
    folders = []
    for note in _notes().glob("[!.]*"):
        with suppress(InputError):
            folders.append(str(Location.of(note).read_json()))
    return folders
