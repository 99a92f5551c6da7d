"""What is done to a video's features once, before any model sees them."""

from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from whenabouts.core.arrays import Vectors
from whenabouts.core.strict_settings import StrictSettings
from whenabouts.features.timing import Timing, resample


class Preparation(StrictSettings):
    min_steps: PositiveInt = 1
    """A video with fewer time steps is stretched to this many."""
    max_steps: PositiveInt = 1024
    """The resolution: a video with more time steps is averaged down to this many."""
    centre: bool = True
    """Subtracts each video's own mean and scales the rest. That removes most of the scene, and leaves what changes."""

    @model_validator(mode="after")
    def _steps_in_order(self) -> Self:
        if self.min_steps > self.max_steps:
            raise ValueError(f"min_steps ({self.min_steps}) is above max_steps ({self.max_steps})")
        return self

    @property
    def recipe(self) -> list[object]:
        return [self.min_steps, self.max_steps, self.centre]

    def prepared(self, features_TD: Vectors, timing: Timing, duration: float) -> Vectors:
        features_TD = resample(features_TD, timing, duration, self.min_steps, self.max_steps)
        if not self.centre:
            return features_TD
        change_TD = features_TD - features_TD.mean(axis=0, dtype=np.float64)
        return change_TD / (change_TD.std() + 1e-5)
