"""The module that MLflow imports from a logged model. The package lies zipped beside it, as one file to upload."""

import sys
from pathlib import Path
from typing import Any


def _load_pyfunc(path: str) -> Any:
    sys.path.insert(0, str(Path(__file__).with_name("whenabouts.zip")))
    from whenabouts.tracking.served import _load_pyfunc as load

    return load(path)
