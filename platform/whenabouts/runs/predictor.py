"""A trained model's answers. Nothing here starts Ray or MLflow."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from whenabouts.core.errors import InputError
from whenabouts.core.rows import Prediction, Row, by_query
from whenabouts.data.batches import Loader
from whenabouts.data.corpus import Corpus
from whenabouts.data.durations import with_durations
from whenabouts.data.pack import Pack
from whenabouts.encoders.video import encode_footage
from whenabouts.features.source import Features, checked_array
from whenabouts.io.location import Location, PathLike
from whenabouts.labels.readers.values import valid_unicode
from whenabouts.models.inference import RANKED_SPANS, ranked_spans
from whenabouts.runs.saved_model import SavedModel
from whenabouts.scoring.validator import in_seconds


@dataclass(frozen=True)
class Video:
    """A video that a `Predictor` has encoded. Keep it, to ask that predictor about it again."""

    name: str
    duration: float
    _steps: Pack = field(repr=False)


class Predictor:
    """The model of a finished run, loaded once. `text_encoder` says where its encoder is now, if that has moved."""

    def __init__(self, run: PathLike, *, device: str | None = None, text_encoder: PathLike | None = None) -> None:
        self._device = _usable_device(device)
        self._saved = SavedModel.read(Location.of(run))
        self._model = self._saved.build().to(self._device)
        self._text = self._saved.load_text_encoder(os.fspath(text_encoder) if text_encoder else None)
        self._frames = self._saved.load_image_text_encoder(self._device)
        self._image_text = self._frames if self._saved.facts.similarity else None

    def encode(self, file: PathLike) -> Video:
        """Decodes and encodes a video file of any length, as `extract` did for the training videos."""
        if self._frames is None or self._saved.origin is None:
            raise InputError(
                "This model was trained on features that `whenabouts extract` did not make, so it cannot encode a "
                "video. Give it features of the same kind."
            )
        _refuse_surrogates("video", [str(file)])
        location = Location.of(file)
        features_TD, duration = encode_footage(location, self._frames, self._saved.origin.step_seconds)
        return self.from_features(features_TD, duration, name=PurePath(location.name).stem)

    def from_features(self, features: ArrayLike, duration: float, *, name: str = "video") -> Video:
        """A video from a (steps, width) array of the kind that the model was trained on, and its length in seconds."""
        _refuse_surrogates("video", [name])
        try:
            features_TD = checked_array(np.asarray(features))
            if not 0 < duration < math.inf:
                raise ValueError(f"its duration is {duration}")
        except ValueError as error:
            raise InputError(f"{name}: {error}.") from error
        self._refuse_other_width(features_TD.shape[1], name)
        self._saved.settings.warn_if_averaged(name, len(features_TD), self._saved.timing, duration)
        steps_TD = self._saved.settings.prepared(features_TD, self._saved.timing, duration)
        return Video(name, duration, Pack.in_memory([steps_TD]))

    def find(self, video: Video, sentences: str | Sequence[str], *, top_k: int = RANKED_SPANS) -> list[Prediction]:
        """Ranked spans for each sentence."""
        asked = [sentence.strip() for sentence in ([sentences] if isinstance(sentences, str) else sentences)]
        if not asked or not all(asked):
            raise InputError("Give at least one sentence, and no empty one.")
        _refuse_surrogates("sentence", asked)
        queries = sorted(set(asked))
        corpus = Corpus(
            video._steps,
            Pack.in_memory(list(self._text.encode(queries))),
            {video.name: 0},
            {query: index for index, query in enumerate(queries)},
            Pack.in_memory(list(self._image_text.encode(queries))) if self._image_text else None,
        )
        return self._answer(corpus, [Row(str(n), video.name, q, video.duration) for n, q in enumerate(asked)], top_k)

    def predict(
        self, rows: list[Row], features: PathLike | Sequence[PathLike], *, top_k: int = RANKED_SPANS
    ) -> list[Prediction]:
        """Ranked spans for each query among `rows`. Their labels are not read."""
        for column in ("id", "video", "query"):
            _refuse_surrogates(column, (str(getattr(row, column)) for row in rows))
        source = Features(features, self._saved.timing)
        if source.origin != self._saved.origin:
            wanted, found = (origin or "features made elsewhere" for origin in (self._saved.origin, source.origin))
            raise InputError(f"The model was trained on {wanted}, but {source.name} holds {found}.")
        rows_asked = [group[0] for group in by_query(with_durations(rows, source))]
        corpus = Corpus.of(rows_asked, source, self._text, self._image_text, self._saved.settings)
        self._refuse_other_width(corpus.videos.width, source.name)
        return self._answer(corpus, rows_asked, top_k)

    def _answer(self, corpus: Corpus, rows_asked: list[Row], top_k: int) -> list[Prediction]:
        if top_k < 1:
            raise InputError(f"top_k must be at least 1, not {top_k}.")
        for encoder in filter(None, [self._text, self._image_text]):
            encoder.check(list(corpus.sentence_index))
        loader = Loader(corpus, self._device, blind=self._saved.settings.blind)
        ranked_QK3 = ranked_spans(self._model, loader, corpus.split(rows_asked), top_k, shared=False)
        return as_predictions(ranked_QK3, rows_asked)

    def _refuse_other_width(self, width: int, name: str) -> None:
        if width != (wanted := self._saved.facts.video_width):
            raise InputError(f"The features of {name} are {width} wide, but the model's training features {wanted}.")


def _usable_device(name: str | None) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    usable = ["cpu", *(["cuda", *gpus] if gpus else [])]
    wanted = str(name or ("cuda" if gpus else "cpu"))
    if wanted not in (*usable, "cpu:0"):
        raise InputError(f"The device {wanted!r} is absent or not supported. This machine offers {', '.join(usable)}.")
    return torch.device(wanted)


def _refuse_surrogates(kind: str, texts: Iterable[str]) -> None:
    for text in texts:
        try:
            valid_unicode(text)
        except ValueError as error:
            raise InputError(f"The {kind} {text!r:.80} {error}") from None


def as_predictions(ranked_QK3: Tensor, rows_asked: list[Row]) -> list[Prediction]:
    return [
        Prediction(row.id, row.video, row.query, tuple(tuple(span) for span in spans if not math.isnan(span[0])))
        for row, spans in zip(rows_asked, in_seconds(ranked_QK3, rows_asked).tolist(), strict=True)
    ]
