"""Logs a trained model as an MLflow model, which can be registered, served and loaded without this package."""

import hashlib
import json
import tempfile
import zipfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlflow.entities import LoggedModelOutput
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

import whenabouts
from whenabouts.features.origin import described
from whenabouts.io.location import Location
from whenabouts.storage.saved_model import FILES, WEIGHTS, SavedModel
from whenabouts.tracking.summary import DESCRIPTION, MAX_TAG_CHARACTERS, as_block

NAME = "model"  # MLflow resolves runs:/RUN_ID/model to the run's logged model of this name.
# The packages that a logged model requires. A test compares them with what its code imports.
NEEDED = [
    *("filelock", "h5py", "huggingface-hub", "joblib", "numpy", "pandas", "pillow", "platformdirs", "pyarrow"),
    *("diskcache", "pydantic", "safetensors", "scipy", "sentence-transformers", "torch", "transformers"),
    *("lazy-loader", "numba", "rich", "ruamel.yaml"),
]
SIGNATURE = ModelSignature(
    # MLflow refuses a whole number for a double.
    Schema(
        [ColSpec("string", "query"), ColSpec(AnyType(), "duration"), ColSpec(Array(Array(DataType.double)), "features")]
    ),
    Schema([ColSpec("double", name) for name in ("start", "end", "score")]),
)
LOADER = Path(__file__).with_name("whenabouts_loader.py")
WEIGHTS_TAG = "whenabouts.weights"
EXAMPLE_SENTENCE = "someone opens the door"


def log_model(client: Any, experiment_id: str, run_id: str, folder: Location, tags: dict[str, str], about: str) -> str:
    """Uploads the folder's model, and returns its id. `about` is Markdown for the model's page."""
    saved = SavedModel.read(folder)
    note = f"{usage(saved)}\n\n{about}"[:MAX_TAG_CHARACTERS]
    tags = tags | {DESCRIPTION: note, WEIGHTS_TAG: weights_digest(folder)}
    logged = client.create_logged_model(experiment_id, NAME, run_id, tags)
    with tempfile.TemporaryDirectory(prefix="whenabouts-") as scratch:
        record = Model(artifact_path=logged.artifact_location, run_id=run_id, model_id=logged.model_id)
        client.log_model_artifacts(logged.model_id, _package(folder, saved, record, Path(scratch)))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
    return logged.model_id


def prepare_logging() -> None:
    """Has MLflow list the installed packages now. That takes most of the time of a process's first `log_model`."""
    with suppress(ImportError):
        from mlflow.utils.requirements_utils import warn_dependency_requirement_mismatches

        warn_dependency_requirement_mismatches(["numpy"])


def weights_digest(folder: Location) -> str:
    return hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()[:24]


def register(client: Any, name: str, model_id: str) -> None:
    """Adds the model as a new version, unless it is one already."""
    model = client.get_logged_model(model_id)
    try:
        client.create_registered_model(name, description="Finds the moment in a video that a sentence describes.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    if all(
        (each.name, each.source) != (name, f"models:/{model_id}")
        for each in client.search_model_versions(f"run_id = '{model.source_run_id}'")
    ):
        about = model.tags.get(DESCRIPTION, "").replace("models:/NAME/VERSION", f"models:/{name}/latest")
        client.create_model_version(
            name, f"models:/{model_id}", model.source_run_id, description=about, model_id=model_id
        )


def usage(saved: SavedModel) -> str:
    """Returns Markdown that says how to call the model."""
    width, step = saved.facts.video_width, saved.timing.step_seconds
    source = (
        described(saved.origins)
        if any(saved.origins)
        else f"of the kind that it was trained on, from {' and '.join(saved.streams) or 'data.features'}"
    )
    timing = f"one for each {step:g} s" if step else "which share the duration evenly"
    row = {"query": EXAMPLE_SENTENCE, "duration": 30, "features": "FEATURES"}
    request = json.dumps({"dataframe_records": [row]}).replace('"FEATURES"', "[[0.1, ...], ...]")
    lines = [
        "query     the sentence",
        "duration  the video's length, in seconds",
        f"features  a list of vectors of {width} numbers, {timing}:",
        f"          {source}",
        "",
        "mlflow models serve -m models:/NAME/VERSION -p 5001",
        "curl 127.0.0.1:5001/invocations --json \\",
        f"  '{request}'",
    ]
    return (
        f"For each row it gives the best moment's `start` and `end` in seconds, and its `score`.\n\n{as_block(lines)}"
    )


def _package(folder: Location, saved: SavedModel, record: Model, scratch: Path) -> str:
    from mlflow import pyfunc

    data, packaged, width = scratch / "run", scratch / NAME, saved.facts.video_width
    data.mkdir()
    for name in FILES:
        if (folder / name).exists():
            (data / name).write_bytes((folder / name).read_bytes())
    needed = NEEDED + ["sentencepiece"] * any(saved.origins)
    pyfunc.save_model(
        str(packaged),
        loader_module=LOADER.stem,
        data_path=str(data),
        code_paths=[str(LOADER), str(_zipped_package(scratch))],
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needed],
        mlflow_model=record,
        signature=SIGNATURE,
        input_example=_example(width, saved.timing.step_seconds or 1.0),
        metadata={"feature_width": width, "step_seconds": saved.timing.step_seconds, "time_unit": "seconds"},
    )
    for compiled in packaged.rglob("*.pyc"):
        compiled.unlink()
    return str(packaged)


def _zipped_package(folder: Path) -> Path:
    package, file = Path(whenabouts.__file__).parent, folder / "whenabouts.zip"
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for source in [*sorted(package.rglob("*.py")), package / "__init__.pyi"]:
            archive.write(source, source.relative_to(package.parent))
    return file


def _example(width: int, step_seconds: float) -> Any:
    """Returns an input of made-up numbers, since real ones would be a user's features."""
    import pandas as pd

    features = [[(step + channel) % 4 / 4 for channel in range(width)] for step in range(4)]
    return pd.DataFrame([{"query": EXAMPLE_SENTENCE, "duration": 4 * step_seconds, "features": features}])
