"""Which video file has which id, and where `extract` has put its features."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from whenabouts.core.arrays import Vectors
from whenabouts.core.errors import InputError
from whenabouts.core.progress import log
from whenabouts.core.rows import VIDEO_EXTENSIONS
from whenabouts.features.footage import Footage
from whenabouts.features.origin import RECORDS, Extracted, Origin
from whenabouts.features.source import Features
from whenabouts.features.stills import Stills, number_of
from whenabouts.features.timing import Timing
from whenabouts.io.cache import cache_folder, digest
from whenabouts.io.location import Location, PathLike
from whenabouts.io.outputs import is_same_file


def video_id(file: Location) -> str:
    return unicodedata.normalize("NFC", PurePath(file.name).stem)


def video_files(where: Location) -> dict[str, Location]:
    """By video id, which is the file's name without its extension."""
    return {video: each.file for video, each in footage_in(where).items()}


def footage_in(where: Location, fps: float | None = None) -> dict[str, Footage]:
    """With `fps`, each folder of numbered pictures is a video too, whose id is the folder's name."""
    if not where.exists():
        raise InputError(f"{where} does not exist. Give a folder of videos.")
    infos = where.files(recursive=True) if where.is_folder() else []
    paths = [i.path for i in infos if i.extension.lower() in VIDEO_EXTENSIONS and not i.base_name.startswith("._")]
    files = [Location(where.filesystem, path) for path in paths] if where.is_folder() else [where]
    found = [(video_id(file), Footage(file)) for file in files]
    pictures = Counter(
        Location(where.filesystem, i.path).parent.path for i in infos if number_of(i.base_name) is not None
    )
    folders = [Location(where.filesystem, path) for path, count in pictures.items() if count > 1]
    if fps:
        found += [(unicodedata.normalize("NFC", folder.name), Stills(folder, fps)) for folder in folders]
    elif folders:
        advice = f"{folders[0]} holds numbered pictures. `extract --fps` reads such a folder as a video, at that rate."
        if not found:
            raise InputError(advice)
        log.info("%s", advice)
    if not found:
        raise InputError(f"{where} holds no file that ends in {', '.join(VIDEO_EXTENSIONS)}.")
    videos: dict[str, Footage] = {}
    for video, footage in found:
        if videos.setdefault(video, footage) is not footage:
            raise InputError(f"{videos[video].file} and {footage.file} would both be video {video}. Rename one.")
    return videos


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
