"""Python's garbage collector, set for processes that import PyTorch, Ray and MLflow."""

import atexit
import gc


def collect_rarely() -> None:
    """Those imports make millions of objects and no garbage. Going through them costs seconds, at the exit too."""
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
