"""Runs a command as a Ray job. The code, the job file and the search space travel with it, and the data does not."""

import asyncio
import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from whenabouts.campaign.plan import Plan
from whenabouts.cluster.resources import refuse_shared_gpu
from whenabouts.cluster.start import environment, own_code
from whenabouts.errors import InputError, WhenaboutsError
from whenabouts.progress import log
from whenabouts.settings import Settings, given_settings, resolve
from whenabouts.storage import is_uri, without_secrets
from whenabouts.words import job_and_overrides

COMMANDS = ("train", "tune", "extract")
JOB_PACKAGE = "whenabouts_job"
PASSED_ON = ("MLFLOW_TRACKING_URI",)


def submit(address: str, command: Sequence[str], *, detach: bool = False, env: Mapping[str, str] | None = None) -> int:
    """Runs `whenabouts COMMAND` on the cluster whose dashboard is at `address`, and returns the job's exit status.

    The job's log goes to standard output. With `detach`, only the job's id does, and the status is 0.
    A cluster that asks for a token gets `RAY_AUTH_TOKEN`. `env` adds environment variables to the job.
    """
    if not address.startswith(("http://", "https://")):
        raise InputError(f"--address {address} is not a Ray dashboard's URL, such as http://127.0.0.1:8265.")
    with tempfile.TemporaryDirectory(prefix="whenabouts-") as parcel:
        # Not as `working_dir`: each new node that shares the head's disk deletes that, under the running processes.
        job_files = _package(Path(parcel, JOB_PACKAGE))
        words, settings = _packed(command, job_files)
        modules = [job_files, *(_as_folder(Path(code), Path(parcel)) for code in own_code(settings))]
        variables = {name: os.environ[name] for name in PASSED_ON if name in os.environ} | dict(env or {})
        runtime = {"py_modules": list(map(str, modules)), "env_vars": variables | {"PYTHONUNBUFFERED": "1"}}
        # This Python if the cluster has it too, as on a shared disk, where `python` may well be another.
        python = f'"$(command -v {shlex.quote(sys.executable)} || echo python)"'
        unpacked = f"{python} -c 'import {JOB_PACKAGE} as job; print(*job.__path__)'"
        with _client(address) as client:
            entrypoint = f'cd "$({unpacked})" && exec {python} -m whenabouts {shlex.join(words)}'
            job = client.submit_job(entrypoint=entrypoint, runtime_env=runtime)
            where = without_secrets(address)
            log.info("Submitted job %s. `ray job logs|status|stop --address %s %s` reach it.", job, where, job)
            if detach:
                print(job)
                return 0
            return asyncio.run(_follow(client, job))


def _package(folder: Path, source: bytes = b"") -> Path:
    folder.mkdir()
    (folder / "__init__.py").write_bytes(source)
    return folder


def _as_folder(code: Path, parcel: Path) -> Path:
    """The Jobs API takes only folders as `py_modules`, so a module travels as a package of the same name."""
    return code if code.is_dir() else _package(parcel / code.stem, code.read_bytes())


def _packed(command: Sequence[str], parcel: Path) -> tuple[list[str], list[Settings]]:
    """The command as the cluster should run it, and the settings in it, checked here."""
    if not command or command[0] not in COMMANDS:
        raise InputError(f"After `--`, give one of the commands {', '.join(COMMANDS)}, with its arguments.")
    words, options, rest = [], {}, iter(command[1:])
    for word in rest:
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            options[name] = value if equals else next(rest, "")
        else:
            words.append(word)
    if not options.get("--out") or not words:
        raise InputError(f"`{command[0]}` needs its arguments and --out. See `whenabouts {command[0]} --help`.")
    options["--out"] = _absolute(options["--out"])

    files: dict[str, Any] = {}
    settings = []
    if command[0] == "train":
        files["job.yaml"] = given_settings(*job_and_overrides(words))
        settings = [resolve(files["job.yaml"])]
    elif command[0] == "tune":
        plan = Plan.of(words[0], *job_and_overrides(words[1:]))
        files = {"space.yaml": plan.space.model_dump(exclude={"settings"}), "job.yaml": plan.given}
        settings = plan.probes()
    if settings and settings[0].cluster.gpu:
        refuse_shared_gpu(settings[0].cluster)
    for name, content in files.items():
        (parcel / name).write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
    arguments = list(files) or [_absolute(word) for word in words]
    return [command[0], *arguments, *(f"{name}={value}" for name, value in options.items())], settings


def _absolute(path: str) -> str:
    """A job's own working directory is deleted after it."""
    return path if is_uri(path) else os.path.abspath(os.path.expanduser(path))


@contextmanager
def _client(address: str) -> Iterator[Any]:
    token = {"RAY_AUTH_MODE": "token"} if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys() else {}
    with environment(token | {"RAY_API_SERVER_ADDRESS": address}):  # Else the environment would overrule `address`.
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        for chatty in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray.dashboard.modules.job.sdk"):
            logging.getLogger(chatty).setLevel(logging.ERROR)
        where = without_secrets(address)
        try:
            yield JobSubmissionClient(address)
        except AuthenticationError as error:
            raise InputError(f"The Ray cluster at {where} wants its token. Put that in RAY_AUTH_TOKEN.") from error
        except (OSError, RuntimeError) as error:
            raise WhenaboutsError(f"Cannot reach Ray's job server at {where}: {error!s:.300}") from error


async def _follow(client: Any, job: str) -> int:
    """A proxy may close the stream of a long job. A new one starts from the top, so what was shown is passed over."""
    shown = 0

    def show(text: str, position: int) -> int:
        print(text[max(0, shown - position) :], end="", flush=True)
        return max(shown, position + len(text))

    while not (info := client.get_job_info(job)).status.is_terminal():
        position = 0
        with suppress(RuntimeError):  # If the server itself is gone, the next request says so.
            async for text in client.tail_job_logs(job):
                shown, position = show(text, position), position + len(text)
        await asyncio.sleep(0.2)
    show(client.get_job_logs(job), 0)
    if info.status == "SUCCEEDED":
        return 0
    log.warning("Job %s ended as %s: %s", job, info.status.value, (info.message or "").partition("\n")[0])
    return info.driver_exit_code if (info.driver_exit_code or 0) > 0 else 1
