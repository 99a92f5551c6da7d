"""A stage's whole state after an epoch, as one safetensors file."""

import json
from dataclasses import dataclass, field

import safetensors.torch
import torch
from torch import Tensor

from whenabouts.engine.journal import Epoch

State = dict[str, Tensor]
PARTS = ("stage", "best", "optimiser")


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
        return safetensors.torch.save(tensors | {"history": torch.frombuffer(bytearray(history), dtype=torch.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        tensors = safetensors.torch.load(content)
        checkpoint = cls(history=[Epoch(**epoch) for epoch in json.loads(tensors.pop("history").numpy().tobytes())])
        for key, value in tensors.items():
            part, _, name = key.partition("/")
            getattr(checkpoint, part)[name] = value
        return checkpoint
