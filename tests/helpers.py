"""Small ways to run the product, shared by the tests."""

import io
import json
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from copy import copy
from itertools import takewhile
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from forked import Forked, can_fork
from whenabouts.cli import main
from whenabouts.core.collectives import Shard
from whenabouts.core.progress import log
from whenabouts.core.spans import Timeline
from whenabouts.data.batches import Inputs
from whenabouts.engine.callbacks import LocalCallbacks
from whenabouts.engine.loop import loss_terms, seed_everything
from whenabouts.runs.data import new_task, prepare
from whenabouts.runs.fit import fit
from whenabouts.runs.settings import resolve

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
CPU = torch.device("cpu")
QUICK = {"train.epochs": 2, "train.batch_size": 16, "cluster.ray": False}
PROGRAM = [sys.executable, "-m", "whenabouts"]
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
BUDGETS = {
    "mixed": {"labels.exact": 0.05},
    "pfu": {"labels.exact": 0},
    "s4tlg": {"labels.exact": 0.3, "labels.rest": "none"},
    "viga": {"labels.exact": 0},
    "supervised": {"labels.exact": 0.5},
    "window": {"labels.exact": 0.2},
}


def job(method, data):
    return data | {"method.name": method} | BUDGETS[method]


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs the public data in ../shared/{name}")
    return SHARED / name


def may_make_namespaces():
    """Tells whether this user may make network, process and mount namespaces."""
    return subprocess.run(f"{shlex.join(UNSHARE)} true", shell=True, capture_output=True, check=False).returncode == 0


def words(*parts):
    """`key=value` arguments from mappings, of which the later win."""
    merged = {key: value for part in parts for key, value in part.items()}
    return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in merged.items()]


def word_vectors(file, sentences):
    """Writes a narrow GloVe file for these sentences, and returns the setting that makes it the text encoder."""
    rng, known = np.random.default_rng(0), sorted({word for sentence in sentences for word in sentence.split()})
    file.write_text("".join(f"{word} {' '.join(map(str, rng.standard_normal(8)))}\n" for word in known))
    return {"data.text_encoder": str(file)}


def fitted(given, callbacks=None):
    settings = resolve(QUICK | given)
    return fit(settings, prepare(settings), callbacks or LocalCallbacks(), CPU)


def untrained_stages(given):
    """Each stage of a method, ready for its first step. Earlier stages have made their labels, but not trained."""
    settings = resolve(QUICK | given)
    seed_everything(settings.seed, "", 0)
    for stage in settings.method.stages(new_task(settings, prepare(settings), CPU)):
        stage.train().before_epoch(1)
        yield stage
        stage.after_epoch()


def first_rows(stage):
    return stage.batches(np.random.default_rng(0))[0]


def semi_stage(given, **method):
    """S4TLG's second stage, with those of the method's settings."""
    changes = {f"method.{key}": value for key, value in method.items()}
    return list(untrained_stages(given | {"method.name": "s4tlg"} | changes))[-1]


def first_terms(stage):
    return {name: term.item() for name, term in loss_terms(stage, stage, first_rows(stage)).items()}


def random_inputs(steps, words=None, video_width=12, text_width=10, seed=0):
    """One row for each of `steps`, a second a step. A row's values depend only on its place and the seed."""
    words = words or [3] * len(steps)

    def padded(lengths, width, stream):
        generators = [torch.Generator().manual_seed(1000 * seed + 2 * row + stream) for row in range(len(lengths))]
        rows = [torch.randn(count, width, generator=each) for count, each in zip(lengths, generators, strict=True)]
        values = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return values, torch.arange(values.shape[1]) < torch.tensor(lengths)[:, None]

    (video, mask), (text, word_mask) = padded(steps, video_width, 0), padded(words, text_width, 1)
    timeline = Timeline(mask, torch.tensor(steps), torch.tensor(steps).float())
    return Inputs(video, timeline, text, word_mask, text[:, 0], Shard(len(steps)))


def cli(*arguments, check=True, cwd=None):
    """Runs the command line in this process, which saves the seconds that a new one spends on imports."""
    out, err = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.chdir(cwd or Path.cwd())
        patch.setattr(sys, "argv", ["whenabouts", *map(str, arguments)])
        for owner, name in [(sys, "path"), (log, "handlers"), (log, "propagate"), (log, "level")]:
            patch.setattr(owner, name, copy(getattr(owner, name)))
        on_sigterm = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as stop:
            main()
        signal.signal(signal.SIGTERM, on_sigterm)
    assert not stop.value.code or not check, err.getvalue()
    return subprocess.CompletedProcess(arguments, stop.value.code or 0, out.getvalue(), err.getvalue())


def command(*arguments, check=True, **options):
    """Runs the command line to its end, in a process of its own."""
    with tempfile.NamedTemporaryFile("w+") as errors, Process([*PROGRAM, *arguments], errors, **options) as process:
        done = subprocess.CompletedProcess(arguments, process.popen.wait(500), process.output, errors.read())
    assert done.returncode == 0 or not check, done.stderr
    return done


class Process:
    """A program in the background. Ending it ends whatever it started, and nothing else.

    Its standard error is part of `output` unless `stderr` is given. A Python program is forked with its libraries
    already imported, unless it must be `fresh`.
    """

    def __init__(self, arguments, stderr=None, *, fresh=False, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 It lasts as long as this object.
        arguments, options = list(map(str, arguments)), {"stdout": self._log, "stderr": stderr or self._log} | options
        if can_fork(arguments) and not fresh:
            self.popen = Forked(arguments, **options)
        else:
            self.popen = psutil.Popen(arguments, start_new_session=True, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    @property
    def output(self):
        return Path(self._log.name).read_text(errors="replace")

    def is_alive(self):
        assert self.popen.poll() is None, self.output
        return True

    def wait_for(self, text):
        wait_until(lambda: text in self.output or not self.is_alive())

    def family(self):
        return self.popen.children(recursive=True) if self.popen.poll() is None else []

    def named(self, title):
        """Those of its descendants whose command line has `title`."""
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                found += [process] * (title in " ".join(process.cmdline()))
        return found

    def end(self):
        for process in [self.popen, *self.family()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.popen.wait()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def stopped_after_one_shard():
    """Presses Ctrl-C at the first line of progress."""

    def interrupt(record):
        if record.getMessage().startswith("Finished shard"):
            raise KeyboardInterrupt
        return True

    log.addFilter(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        log.removeFilter(interrupt)


def mlflow_client(uri=None):
    from whenabouts.tracking.experiment import Experiment
    from whenabouts.tracking.store import Store

    return Experiment(Store(uri), "whenabouts").client


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def printed_commands(page):
    """Returns the arguments of each `whenabouts` command in a page's code blocks."""
    code = "".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\$ |-m |/bin/|=\S+ |&& )whenabouts (.*)", code, re.MULTILINE)
    return [
        list(takewhile(lambda word: word not in ("|", ">", ">>", "&", "&&"), shlex.split(line, comments=True)))
        for line in lines
    ]


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.05)
    return value
