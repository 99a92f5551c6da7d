"""A trained model on disk, and its answers. Nothing here starts Ray or MLflow."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import safetensors.torch
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from torch import Tensor

from whenabouts.data.batches import Loader
from whenabouts.data.corpus import Corpus, with_durations
from whenabouts.data.features import Features
from whenabouts.data.predictions import write_predictions
from whenabouts.data.readers import read_rows
from whenabouts.data.rows import Prediction, Row, by_query
from whenabouts.data.text import text_encoder
from whenabouts.data.timing import Timing
from whenabouts.engine.judge import in_seconds
from whenabouts.errors import InputError
from whenabouts.models import Facts, Model, ModelSettings, build_model, model_class
from whenabouts.models.inference import RANKED_SPANS, ranked_spans
from whenabouts.storage import Location, PathLike

FORMAT_VERSION = 1
CARD, WEIGHTS = "model.json", "model.safetensors"


@dataclass(frozen=True)
class SavedModel:
    """All that prediction needs: JSON and safetensors, never a pickle."""

    settings: ModelSettings
    facts: Facts
    text_encoder: str
    timing: Timing
    weights: dict[str, Tensor]

    def write(self, folder: Location) -> None:
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(self.weights))
        card = {"model": self.settings.model_dump(), "facts": asdict(self.facts), "timing": asdict(self.timing)}
        (folder / CARD).write_json({"format_version": FORMAT_VERSION, "text_encoder": self.text_encoder, **card})

    @classmethod
    def read(cls, folder: Location) -> "SavedModel":
        if not (folder / CARD).exists():
            raise InputError(f"{folder} holds no trained model ({CARD} is missing). Is it a finished run?")
        card = (folder / CARD).read_json()
        try:
            if card["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder / CARD} has format {card['format_version']}. Upgrade Whenabouts to read it.")
            settings = model_class(card["model"]["name"]).Settings(**card["model"])
            facts = TypeAdapter(Facts).validate_python(card["facts"])
            weights = safetensors.torch.load((folder / WEIGHTS).read_bytes())
            return cls(settings, facts, card["text_encoder"], Timing(**card["timing"]), weights)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{folder / CARD} is damaged: {error!r:.200}") from error
        except SafetensorError as error:
            raise InputError(f"{folder / WEIGHTS} is damaged: {error}") from error

    def build(self) -> Model[Any]:
        model = build_model(self.settings, self.facts)
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(f"{WEIGHTS} does not fit the model that {CARD} describes: {error!s:.300}") from error
        return model.eval()


class Predictor:
    """The model of a finished run, loaded once."""

    def __init__(self, run: PathLike, *, device: str | None = None) -> None:
        self._saved = SavedModel.read(Location.of(run))
        self._device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self._model = self._saved.build().to(self._device)
        self._text = text_encoder(self._saved.text_encoder)

    def predict(self, rows: list[Row], features: PathLike, *, top_k: int = RANKED_SPANS) -> list[Prediction]:
        """Ranked spans for each query among `rows`. Their labels are not read."""
        source, settings = Features(features, self._saved.timing), self._saved.settings
        questions = [group[0] for group in by_query(with_durations(rows, source))]
        corpus = Corpus.of(questions, source, self._text, settings)
        if corpus.videos.width != self._saved.facts.video_width:
            raise InputError(
                f"The features in {source.name} are {corpus.videos.width} wide, "
                f"but the model was trained on features {self._saved.facts.video_width} wide."
            )
        loader = Loader(corpus, self._device, blind=settings.blind)
        return as_predictions(
            ranked_spans(self._model, loader, corpus.split(questions), top_k, shared=False), questions
        )


def predict(
    run: PathLike, queries: PathLike, features: PathLike, out: PathLike | None = None, *, top_k: int = RANKED_SPANS
) -> list[Prediction]:
    """Ranked spans for each query in a label file, also written to `out` if given."""
    rows = read_rows(queries)
    predictions = Predictor(run).predict(rows, features, top_k=top_k)
    if out is not None:
        write_predictions(predictions, out)
    return predictions


def as_predictions(ranked_QK3: Tensor, questions: list[Row]) -> list[Prediction]:
    return [
        Prediction(row.id, row.video, row.query, tuple(tuple(span) for span in spans if not math.isnan(span[0])))
        for row, spans in zip(questions, in_seconds(ranked_QK3, questions).tolist(), strict=True)
    ]
