"""A raw video to features, a batch of frames at a time."""

from itertools import islice

import numpy as np

from whenabouts.core.arrays import Vectors
from whenabouts.core.errors import InputError
from whenabouts.core.progress import ProgressLog
from whenabouts.encoders.image_text import ImageTextEncoder
from whenabouts.features.footage import Footage
from whenabouts.io.location import Location

FRAMES_A_BATCH = {"cpu": 8, "cuda": 128}
Encoded = tuple[Vectors, float] | InputError


def encode_footage(file: Location, encoder: ImageTextEncoder, step_seconds: float) -> tuple[Vectors, float]:
    """(steps, width) features, and the duration in seconds."""
    footage, progress = Footage(file), ProgressLog()
    images, encoded = footage.steps(step_seconds), []
    while batch := list(islice(images, FRAMES_A_BATCH[encoder.device.type])):
        encoded.append(encoder.frames(batch).astype(np.float16))
        progress.report("Encoding %s: %.0f s done", file.name, footage.duration)
    return np.concatenate(encoded), round(footage.duration, 6)


def encoded_or_problem(file: Location, encoder: ImageTextEncoder, step_seconds: float) -> Encoded:
    """One bad video does not stop the rest."""
    try:
        return encode_footage(file, encoder, step_seconds)
    except InputError as error:
        return error
