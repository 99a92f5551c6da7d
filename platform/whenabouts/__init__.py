"""Train models that find the moment of a video that a sentence describes, from labels that cost little.

The names here are the public interface. Each is imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whenabouts.api.campaigns import tune as tune
    from whenabouts.api.checking import check_data as check_data
    from whenabouts.api.demonstration import demo as demo
    from whenabouts.api.extraction import extract as extract
    from whenabouts.api.importing import import_labels as import_labels
    from whenabouts.api.prediction import predict as predict
    from whenabouts.api.reporting import report as report
    from whenabouts.api.training import train as train
    from whenabouts.cluster.submit import submit as submit
    from whenabouts.data.batches import Inputs as Inputs
    from whenabouts.data.readers import read_rows as read_rows
    from whenabouts.data.rows import Prediction as Prediction
    from whenabouts.data.rows import Row as Row
    from whenabouts.errors import InputError as InputError
    from whenabouts.errors import WhenaboutsError as WhenaboutsError
    from whenabouts.evaluation import evaluate as evaluate
    from whenabouts.models.base import Facts as Facts
    from whenabouts.models.base import Model as Model
    from whenabouts.models.base import ModelSettings as ModelSettings
    from whenabouts.predictor import Predictor as Predictor
    from whenabouts.predictor import Video as Video
    from whenabouts.suggestion import suggest as suggest
    from whenabouts.tracking.ui import ui as ui

__version__ = "0.1.0"

_HOMES = {
    "demo": "api.demonstration",
    "train": "api.training",
    "tune": "api.campaigns",
    "submit": "cluster.submit",
    "extract": "api.extraction",
    "import_labels": "api.importing",
    "check_data": "api.checking",
    "Video": "predictor",
    "predict": "api.prediction",
    "evaluate": "evaluation",
    "report": "api.reporting",
    "suggest": "suggestion",
    "ui": "tracking.ui",
    "Predictor": "predictor",
    "Model": "models.base",
    "ModelSettings": "models.base",
    "Facts": "models.base",
    "Inputs": "data.batches",
    "read_rows": "data.readers",
    "Row": "data.rows",
    "Prediction": "data.rows",
    "WhenaboutsError": "errors",
    "InputError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'whenabouts' has no attribute {name!r}")
    return getattr(import_module(f"whenabouts.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
