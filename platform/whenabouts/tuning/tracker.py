"""A campaign in MLflow: a parent run, and a child for each trial with its true status."""

from contextlib import suppress
from dataclasses import replace
from statistics import mean
from typing import Self

from whenabouts.core.errors import InputError
from whenabouts.engine.history import Epoch
from whenabouts.io.uris import scrubbed
from whenabouts.runs.settings import flatten
from whenabouts.tracking.run import Experiment, Status, TrackedRun
from whenabouts.tracking.store import Store
from whenabouts.tuning.folder import TRIAL, CampaignFolder, Trial, best
from whenabouts.tuning.plan import Plan

STATUSES: dict[str, Status] = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
OUTCOME = "whenabouts.status"


class CampaignTracker:
    def __init__(self, plan: Plan, folder: CampaignFolder) -> None:
        self.plan, self.folder, self.cells = plan, folder, plan.space.cells()
        tracking = plan.first().tracking
        self.experiment = Experiment(Store(tracking.uri), tracking.experiment)
        self.parent = self.experiment.open(folder.location.name, folder.state().get("mlflow_run_id"))
        self._running: dict[int, TrackedRun] = {}

    def __enter__(self) -> Self:
        self.parent.__enter__()
        self.parent.params(scrubbed(flatten(self.plan.space.model_dump())))
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        for tracked in [*self._running.values(), self.parent]:
            tracked.__exit__(kind, error, traceback)

    def epoch(self, trial: Trial, seed: int, epoch: Epoch) -> None:
        if child := self._child(trial):
            child.epoch(self._named(epoch, seed))

    def end(self, trial: Trial) -> None:
        if not (child := self._child(trial)):
            return
        runs = [run for run in self.folder.runs(trial.number) if run.is_finished]
        for run in runs:
            child.catch_up([self._named(epoch, run.settings().seed) for epoch in run.history()])
        metrics = [run.metrics() for run in runs] if trial.status == "finished" else [{}]
        means = {name: mean(each[name] for each in metrics if name in each) for name in metrics[0]}
        child.tag({OUTCOME: trial.status, "whenabouts.note": trial.note})
        child.notes(list(dict.fromkeys(note for run in runs for note in run.result()["notes"])))
        files = runs[0].own_files() if runs else [self.folder.of_trial(trial.number) / TRIAL]
        child.finish(means | {"objective": trial.objective}, files, STATUSES[trial.status])
        del self._running[trial.number]

    def finish(self, trials: list[Trial]) -> None:
        """Ends the parent run, and completes the children that a kill or a lost server left behind."""
        self.parent.retry_now()
        for trial in trials:
            if (child := self._child(trial)) and child.status != STATUSES[trial.status]:
                self.end(trial)
                self.parent.failure = self.parent.failure or child.failure
        self._running.clear()
        if self.parent.failure is None and (winner := best(trials)):
            self.parent.model(self.folder.runs(winner.number)[0].location)
            metrics = {f"best.{self.plan.space.objective}": winner.objective, "best.trial": winner.number}
            self.parent.notes(self.folder.state().get("notes", []))
            self.parent.finish(metrics, self.folder.own_files())

    def _child(self, trial: Trial) -> TrackedRun | None:
        """None while MLflow is out of reach."""
        if trial.number not in self._running and self.parent.is_worth_trying:
            with self.parent.sending():
                self._running[trial.number] = self._open(trial)
        return self._running.get(trial.number)

    def _open(self, trial: Trial) -> TrackedRun:
        cell = self.cells[trial.cell]
        tags = {"mlflow.parentRunId": self.parent.id, "whenabouts.cell": scrubbed(cell.name)}
        child = self.experiment.open(f"trial-{trial.number}", trial.mlflow_run_id, tags)
        if trial.mlflow_run_id != child.id:
            trial.mlflow_run_id = child.id
            self.folder.write(trial)
        if trial.status == "running":
            child.set_status("RUNNING")
        params = scrubbed(cell.columns | trial.values)
        with suppress(InputError):  # A trial whose values clash has no full settings.
            params |= self.plan.runs(cell, trial.values)[0].flat()
        child.params(params)
        return child

    def _named(self, epoch: Epoch, seed: int) -> Epoch:
        return replace(epoch, stage=f"seed-{seed}/{epoch.stage}") if len(self.plan.space.seeds or ()) > 1 else epoch
