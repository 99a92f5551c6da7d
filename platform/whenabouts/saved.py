"""A trained model on disk: JSON and safetensors, never a pickle."""

from dataclasses import asdict, dataclass
from typing import Any

import safetensors.torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from torch import Tensor

from whenabouts.data.origin import Origin
from whenabouts.data.timing import Timing
from whenabouts.errors import InputError
from whenabouts.models import Facts, Model, ModelSettings, build_model, model_class
from whenabouts.storage import Location
from whenabouts.versions import read_versioned, write_versioned

CARD, WEIGHTS = "model.json", "model.safetensors"


@dataclass(frozen=True)
class SavedModel:
    """All that prediction needs."""

    settings: ModelSettings
    facts: Facts
    text_encoder: str
    timing: Timing
    origin: Origin | None
    weights: dict[str, Tensor]

    def write(self, folder: Location) -> None:
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(self.weights))
        card = {
            "text_encoder": self.text_encoder,
            "model": self.settings.model_dump(),
            "facts": asdict(self.facts),
            "timing": asdict(self.timing),
            "features": asdict(self.origin) if self.origin else None,
        }
        write_versioned(folder / CARD, card)

    @classmethod
    def read(cls, folder: Location) -> "SavedModel":
        if not (folder / CARD).exists():
            raise InputError(f"{folder} holds no trained model ({CARD} is missing). Is it a finished run?")
        card = read_versioned(folder / CARD)
        try:
            settings = model_class(card["model"]["name"]).Settings(**card["model"])
            facts = TypeAdapter(Facts).validate_python(card["facts"])
            weights = safetensors.torch.load((folder / WEIGHTS).read_bytes())
            origin = card["features"] and Origin(**card["features"])
            return cls(settings, facts, card["text_encoder"], Timing(**card["timing"]), origin, weights)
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
