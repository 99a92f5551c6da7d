"""The NumPy types that every package shares."""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.floating]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
