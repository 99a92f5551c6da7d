"""Joins a Ray cluster, or starts a private Ray that contacts nothing outside this machine."""

import logging
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import whenabouts
from whenabouts.cluster import job_package
from whenabouts.cluster.head import PrivateHead, private_head
from whenabouts.core.cpus import local_cpus
from whenabouts.core.errors import InputError, WhenaboutsError
from whenabouts.core.garbage import collect_rarely
from whenabouts.core.progress import log
from whenabouts.io.uris import without_secrets
from whenabouts.runs.settings import Settings

PACKAGE = Path(whenabouts.__file__).parent

# Each `ray.train.report` waits for a health check, which by default comes every 2 s.
EVERYWHERE = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2"}
# These keep a private Ray on loopback, behind a token, and from reporting its usage.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only, on Linux too.
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "DISABLED",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # One for the process, because Ray keeps the first that it reads.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_worker_prestart": "0",  # Workers started ahead would have the wrong HOME, and go unused.
    # Nothing reads a private Ray's metrics or its record of tasks.
    "RAY_enable_metrics_collection": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_task_events_report_interval_ms": "0",
}


def is_local(address: str | None) -> bool:
    """Tells whether `connected` would start a Ray of its own."""
    return not (address or os.environ.get("RAY_ADDRESS") or _is_connected())


def own_code(runs: Sequence[Settings]) -> list[str]:
    """Returns the paths to upload: this package, and the module or package of each model or method of the user's."""
    paths = [name for run in runs for name in (run.model.name, run.method.name) if ":" in name]
    names = {path.partition(":")[0].partition(".")[0] for path in paths}
    files = [Path(str(sys.modules[name].__file__)) for name in sorted(names)]
    theirs = [file.parent if file.name == "__init__.py" else file for file in files if file.is_file()]
    return list(dict.fromkeys(map(str, [PACKAGE, *theirs])))


@contextmanager
def starting(address: str | None) -> Iterator[None]:
    """Begins to start the private Ray that `connected` would start, beside the block's work. It ends with the block."""
    with _head() if is_local(address) else nullcontext():
        yield


@contextmanager
def connected(address: str | None, runs: Sequence[Settings] = ()) -> Iterator[None]:
    """Connects to Ray for the length of the block. The caller's own connection is used, and left open."""
    if _is_connected():
        yield
        return
    with _private_ray() if is_local(address) else _cluster(address or os.environ["RAY_ADDRESS"], runs):
        yield


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _is_connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def _head() -> AbstractContextManager[PrivateHead]:
    return private_head(local_cpus(), PRIVATE | EVERYWHERE | _import_path())


def _import_path() -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


@contextmanager
def _private_ray() -> Iterator[None]:
    log.info("Starting Ray on this machine")
    with _head() as head, environment(PRIVATE | EVERYWHERE):
        import ray

        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # The caller may have imported Ray before the switch.
        runtime = {
            "env_vars": {"HOME": str(Path.home())} | _import_path(),
            "worker_process_setup_hook": f"{collect_rarely.__module__}.{collect_rarely.__name__}",
        }
        try:
            _init(address=head.address, runtime_env=runtime)
            yield
        finally:
            ray.shutdown()


@contextmanager
def _cluster(address: str, runs: Sequence[Settings]) -> Iterator[None]:
    if "://" in address:
        shown = without_secrets(address)
        raise InputError(f"{shown} is not a Ray head's HOST:PORT. From outside a cluster, use `whenabouts submit`.")
    import ray

    is_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ  # A job has brought its code, and may not add to it.
    log.info("Joining the Ray cluster at %s", address)
    runtime: dict[str, Any] = {"env_vars": dict(EVERYWHERE)} | ({} if is_job else {"py_modules": own_code(runs)})
    if job_package.is_submitted():
        runtime["worker_process_setup_hook"] = f"{job_package.__name__}.set_variables"
    try:
        _init(address=address, runtime_env=runtime)
        yield
    finally:
        ray.shutdown()


def _init(**options: Any) -> None:
    import ray

    # Under `uv run`, Ray would upload the whole working folder, and have each worker install it.
    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise WhenaboutsError(f"Cannot reach Ray at {options['address']}: {error!s:.300}") from error
    if on_sigterm is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts in one of its own, which ends in a stack dump.
