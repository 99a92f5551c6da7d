"""A folder of raw videos to a folder of features."""

import io
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np

from whenabouts.cluster.start import connected
from whenabouts.core.arrays import Vectors
from whenabouts.core.errors import InputError
from whenabouts.core.progress import log
from whenabouts.encoders.image_text import DEFAULT_IMAGE_ENCODER, ImageTextEncoder
from whenabouts.encoders.video import Encoded, encoded_or_problem
from whenabouts.features.containers import SUFFIXES
from whenabouts.features.extracted import footage_in, remember
from whenabouts.features.footage import Footage
from whenabouts.features.origin import MANIFEST, RECORDS, Extracted, Origin
from whenabouts.features.progress import ExtractionProgress
from whenabouts.features.stills import Stills
from whenabouts.io.location import Location, PathLike
from whenabouts.io.lock import locked
from whenabouts.io.outputs import OutputFile, refuse_replacing
from whenabouts.io.uris import is_uri, without_secrets

Results = Generator[tuple[str, Encoded | str], None, None]


def extract(
    videos: PathLike,
    out: PathLike,
    *,
    encoder: str | None = None,
    step_seconds: float = 1.0,
    workers: int | None = None,
    ray: bool = True,
    fps: float | None = None,
) -> dict[str, list[str]]:
    """Encodes one frame a time step of each video with an image-text model, by default SigLIP, into `out/VIDEO.npy`.

    Returns the videos that were `extracted`, those that were `kept` from an earlier call, the `problems` of files that
    could not be decoded, and `warnings` about damaged ones that could. With `fps`, a folder of numbered stills is a
    video. It runs on `RAY_ADDRESS`, or else on this machine; without `ray`, in this process.
    """
    if not 0.01 <= step_seconds < float("inf"):
        raise InputError(f"The step must be at least 0.01 s, not {step_seconds}.")
    if not ray and (workers or 1) > 1:
        raise InputError("--workers needs Ray. Leave out --no-ray.")
    name = str(Path(encoder).absolute()) if encoder and Path(encoder).is_dir() else encoder or DEFAULT_IMAGE_ENCODER
    files, folder, origin = footage_in(Location.of(videos), fps), Location.of(out), Origin(name, step_seconds)
    _refuse_other_features(folder, origin)
    with locked(folder):
        pending = {video: file for video, file in files.items() if not _is_done(folder, video, file)}
        report = {
            "extracted": [],
            "kept": [video for video in files if video not in pending],
            "problems": [],
            "warnings": [],
        }
        remember(folder)
        if not pending:
            return report
        progress = ExtractionProgress(pending)
        ImageTextEncoder(name).check_name()
        origin.write(folder)
        with closing(
            _on_ray(pending, origin, workers, progress) if ray else _here(pending, origin, progress)
        ) as results:
            for video, result in results:
                progress.finish(video, has_failed=isinstance(result, str))
                if isinstance(result, str):
                    report["problems"].append(result)
                    continue
                footage = pending[video]
                record = Extracted(
                    result.duration, _address(videos, footage.file), footage.size, _rate(footage), result.warnings
                )
                _write(folder, video, result.features_TD, record)
                report["extracted"].append(video)
                report["warnings"] += result.warnings
                for warning in result.warnings:
                    log.warning("%s", warning)
    return report


def _on_ray(videos: dict[str, Footage], origin: Origin, workers: int | None, progress: ExtractionProgress) -> Results:
    with connected(None):
        from whenabouts.cluster.extract import encode_on_ray

        yield from encode_on_ray(videos, origin, workers, progress)


def _here(videos: dict[str, Footage], origin: Origin, progress: ExtractionProgress) -> Results:
    encoder = ImageTextEncoder(origin.encoder)
    for video, footage in videos.items():
        yield video, encoded_or_problem(footage, encoder, origin.step_seconds, partial(progress.advance, video))


def _write(folder: Location, video: str, features_TD: Vectors, record: Extracted) -> None:
    """An array that has no JSON file in `records/` may be the user's own."""
    content, file = io.BytesIO(), folder / f"{video}.npy"
    np.save(content, features_TD)
    (file.write_bytes if Extracted.read(folder, video) else OutputFile(file).write)(content.getvalue())
    record.write(folder, video)


def _refuse_other_features(folder: Location, origin: Origin) -> None:
    if (there := Origin.read(folder)) is None:
        # Arrays from elsewhere would pass for this encoder's, so any of them is in the way.
        refuse_replacing(folder, (MANIFEST, RECORDS, *(f"*.{suffix}" for suffix in SUFFIXES)), "from `extract`")
    elif there != origin:
        raise InputError(f"{folder} holds {there}, not {origin}. Choose another --out.")


def _is_done(folder: Location, video: str, footage: Footage) -> bool:
    record = Extracted.read(folder, video)
    is_same = record is not None and (record.size, record.fps) == (footage.size, _rate(footage))
    return is_same and (folder / f"{video}.npy").exists()


def _rate(footage: Footage) -> float | None:
    return footage.fps if isinstance(footage, Stills) else None


def _address(videos: PathLike, file: Location) -> str:
    """Where a report can find the video again."""
    if not is_uri(str(videos)):
        return file.path
    uri = urlsplit(without_secrets(str(videos)))
    return uri._replace(path=uri.path.rstrip("/") + quote(file.path.removeprefix(Location.of(videos).path))).geturl()
