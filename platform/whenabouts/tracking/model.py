"""A trained model as an MLflow model, which can be registered, served and loaded without this package."""

import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types.schema import Array, ColSpec, DataType, Schema

import whenabouts
from whenabouts.io.location import Location
from whenabouts.runs.saved_model import FILES, SavedModel

NAME = "model"
NEEDED = "filelock h5py numpy platformdirs pyarrow pydantic safetensors sentence-transformers torch"
SIGNATURE = ModelSignature(
    Schema(
        [ColSpec("string", "query"), ColSpec("double", "duration"), ColSpec(Array(Array(DataType.double)), "features")]
    ),
    Schema([ColSpec("double", name) for name in ("start", "end", "score")]),
)


def log_model(client: Any, experiment_id: str, run_id: str, folder: Location) -> None:
    from mlflow import pyfunc

    with tempfile.TemporaryDirectory(prefix="whenabouts-") as scratch:
        data, packaged = Path(scratch, "run"), Path(scratch, NAME)
        data.mkdir()
        saved = SavedModel.read(folder)
        for name in FILES:
            if (folder / name).exists():
                (data / name).write_bytes((folder / name).read_bytes())
        extra = ["sentencepiece"] if saved.facts.similarity else []
        logged = client.create_logged_model(experiment_id, NAME, source_run_id=run_id)
        warnings.filterwarnings("ignore", ".*input example", module="mlflow")  # One would hold a user's features.
        pyfunc.save_model(
            str(packaged),
            loader_module="whenabouts.tracking.served",
            data_path=str(data),
            code_paths=[str(Path(whenabouts.__file__).parent)],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in NEEDED.split() + extra],
            mlflow_model=Model(artifact_path=logged.artifact_location, run_id=run_id, model_id=logged.model_id),
            signature=SIGNATURE,
        )
        for compiled in packaged.rglob("*.pyc"):
            compiled.unlink()
        client.log_model_artifacts(logged.model_id, str(packaged))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
