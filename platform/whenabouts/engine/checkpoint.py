"""A stage's whole state after an epoch, as one safetensors file."""

import json
import zlib
from dataclasses import dataclass, field

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

State = dict[str, Tensor]
PARTS = ("stage", "best", "optimiser")
REMEDY = "Delete it and run the same command again: that stage starts over."


@dataclass(frozen=True)
class Epoch:
    stage: str
    number: int
    """From 1 to `epochs`, within the stage."""
    epochs: int
    figures: dict[str, float]
    """`loss.TERM`, `val.SCORE`, `pseudo_labels.SCORE`, `seconds` and the stage's own."""
    merit: float | None
    """What the best epoch is chosen by. With no validation labels there is none, and the last epoch is kept."""

    def __str__(self) -> str:
        loss = sum(value for name, value in self.figures.items() if name.startswith("loss."))
        shown = [name for name in ("pseudo_labels.mIoU", "val.mIoU", "val.click_lift") if name in self.figures]
        scores = "".join(f"  {name} {self.figures[name]:.1f}" for name in shown)
        return f"{self.stage} {self.number}/{self.epochs}  loss {loss:.3f}{scores}  {self.figures['seconds']:.1f} s"


def file_name(stage: str) -> str:
    return f"{stage}.safetensors"


def snapshot(state: State) -> State:
    return {name: value.detach().to("cpu", copy=True).contiguous() for name, value in state.items()}


@dataclass
class Checkpoint:
    """The sampler and the random state need no entry: each epoch derives them from the seed and its own number."""

    stage: State = field(default_factory=dict)
    best: State = field(default_factory=dict)
    optimiser: State = field(default_factory=dict)
    history: list[Epoch] = field(default_factory=list)

    def to_bytes(self) -> bytes:
        tensors = {f"{part}/{name}": value for part in PARTS for name, value in getattr(self, part).items()}
        history = json.dumps([vars(epoch) for epoch in self.history]).encode()
        tensors["history"] = torch.frombuffer(bytearray(history), dtype=torch.uint8)
        return safetensors.torch.save(tensors | {"checksum": torch.tensor(_checksum(tensors))})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        """Raises `ValueError` if the content is damaged. Checkpoints of earlier releases have no checksum."""
        try:
            tensors = safetensors.torch.load(content)
            if "checksum" in tensors and int(tensors.pop("checksum")) != _checksum(tensors):
                raise ValueError("its checksum is wrong")
            history = json.loads(tensors.pop("history").numpy().tobytes())
            parts: dict[str, State] = {part: {} for part in PARTS}
            for key, value in tensors.items():
                part, _, name = key.partition("/")
                parts[part][name] = value
            return cls(**parts, history=[Epoch(**epoch) for epoch in history])
        except (SafetensorError, KeyError, TypeError) as error:
            raise ValueError("it is cut off, or is not a checkpoint") from error


def _checksum(tensors: State) -> int:
    checksum = 0
    for name, value in sorted(tensors.items()):
        checksum = zlib.crc32(value.flatten().view(torch.uint8).numpy().data, zlib.crc32(name.encode(), checksum))
    return checksum
