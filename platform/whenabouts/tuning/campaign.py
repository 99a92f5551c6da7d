"""Draws a campaign's trials on the driver, and records what they report in the folder and in MLflow."""

from collections import Counter
from pathlib import Path
from typing import Any

import ray

from whenabouts.cluster.actors import call, start_actor
from whenabouts.cluster.shared import SharedData
from whenabouts.core.errors import InputError, WhenaboutsError
from whenabouts.core.flat import flatten
from whenabouts.core.progress import ProgressLog, log
from whenabouts.engine.history import Epoch
from whenabouts.runs.data import check_method
from whenabouts.runs.fit import Outcome
from whenabouts.runs.folder import RunFolder
from whenabouts.runs.settings import Settings
from whenabouts.runs.verdict import Verdict
from whenabouts.storage.run_folder import mean_metrics
from whenabouts.tuning.early_stopping import EarlyStopper
from whenabouts.tuning.folder import IMPORTANCES, SHOWN_METRICS, STUDY, CampaignFolder, Trial, objective_of
from whenabouts.tuning.links import TrialLinks
from whenabouts.tuning.plan import Plan, check_objective
from whenabouts.tuning.space import BEST_OF
from whenabouts.tuning.studies import Studies
from whenabouts.tuning.tracker import CampaignTracker
from whenabouts.tuning.trial import EarlyStop, SeedRun, TrialCallbacks, TrialEvent, curve_name


class Campaign:
    """The trials of a campaign while it runs. Only the driver's main thread calls it."""

    def __init__(
        self, plan: Plan, folder: CampaignFolder, tracker: CampaignTracker, each: int, scratch: Path, links: TrialLinks
    ) -> None:
        self.plan, self.folder, self.tracker, self.each = plan, folder, tracker, each
        self.cells, self.trials = plan.space.cells(), folder.trials()
        self.studies = Studies(plan, self.trials, scratch / STUDY)
        self.pending, self._files, self._events = links.pending, links.files, links.events
        stops_early = plan.space.asha and plan.space.searched
        self._early_stopper = start_actor(EarlyStopper, plan.space.direction) if stops_early else None
        (folder.location / IMPORTANCES).remove_file()
        self._unfinished = [trial for trial in self.trials if trial.status == "running"]
        self._fingerprints: dict[tuple[int, int], dict[str, str]] = {}
        self._shared: tuple[Any, SharedData] | None = None
        self._progress = ProgressLog()
        if self._early_stopper:
            curves = [
                ((each.cell, name), each.number, scores) for each in self.trials for name, scores in each.curves.items()
            ]
            call(self._early_stopper.remember, curves)

    def next_trial(self) -> int | None:
        """Returns the number of a trial whose seeds are pending, or None when there are no more."""
        while trial := (self._unfinished.pop(0) if self._unfinished else self._draw()):
            try:
                seed_runs = [
                    self._seed_run(trial, settings, run) for settings, run in self._runs(trial) if not run.is_finished
                ]
            except InputError as error:  # Values that are each allowed may not be allowed together.
                self._end(trial, error)
                continue
            if seed_runs:
                call(self.pending.replace, trial.number, list(map(ray.put, seed_runs)))
                return trial.number
            self._end(trial)
        return None

    def handle_events(self) -> None:
        for event in self._events.take_all():
            if not isinstance(event, TrialEvent):
                log.info("%s", event)
            elif self.trials[event.trial].status == "running":  # A retry may repeat an ending that was already sent.
                self._handle(self.trials[event.trial], event)

    def on_process_lost(self, trial: int) -> None:
        if self.trials[trial].status == "running":
            self._end(self.trials[trial], WhenaboutsError("Its process died more often than cluster.retries allows."))

    def summarise(self) -> None:
        for cell in range(len(self.cells)):
            self.folder.write_best(self.plan, self.trials, cell)
        self.folder.write_table(self.plan.space, self.trials)
        importances = {cell.name: self.studies.importances(index) for index, cell in enumerate(self.cells)}
        (self.folder.location / IMPORTANCES).write_json(importances)
        (self.folder.location / STUDY).write_bytes(self.studies.file.read_bytes())

    def _handle(self, trial: Trial, event: TrialEvent) -> None:
        content = event.content
        if isinstance(content, Epoch):
            self._on_epoch(trial, event.seed, content)
        elif isinstance(content, Outcome):
            runs = self._runs(trial)
            settings, run = next(pair for pair in runs if pair[0].seed == event.seed)
            fingerprints = self._fingerprints[trial.number, event.seed]
            run.begin(settings, fingerprints, trial.mlflow_run_id or "", self.folder.migration())
            run.finish(content, event.seconds)
            if run == runs[-1][1]:
                self._end(trial)
        else:
            self._end(trial, content)

    def _on_epoch(self, trial: Trial, seed: int, epoch: Epoch) -> None:
        if self._early_stopper and (score := epoch.metrics.get(self.plan.space.objective)) is not None:
            curve = trial.curves.setdefault(curve_name(seed, epoch), [])
            curve += [score] * (epoch.number - len(curve))
            self.folder.write(trial)
        self.tracker.epoch(trial, seed, epoch)
        self._progress.report("Trial %d, seed %d: %s", trial.number, seed, epoch)

    def _draw(self) -> Trial | None:
        """Draws a new trial. The cells take turns, so a campaign that is cut short has something for each."""
        counts = Counter(trial.cell for trial in self.trials)
        cell = min(range(len(self.cells)), key=counts.__getitem__)
        if counts[cell] >= self.each:
            return None
        self.trials.append(Trial(len(self.trials), cell, self.studies.ask(len(self.trials), cell)))
        self.folder.write(self.trials[-1])
        return self.trials[-1]

    def _runs(self, trial: Trial) -> list[tuple[Settings, RunFolder]]:
        runs = self.plan.runs(self.cells[trial.cell], trial.values)
        return [(settings, self.folder.run(trial.number, settings.seed)) for settings in runs]

    def _seed_run(self, trial: Trial, settings: Settings, run: RunFolder) -> SeedRun:
        dataset = self.plan.dataset(settings)
        check_method(settings, dataset)
        check_objective(self.plan.space.objective, dataset)
        if self._shared is None or self._shared[0] is not dataset:
            self._shared = (dataset, SharedData.of(dataset, self._files))
        self._fingerprints[trial.number, settings.seed] = dataset.fingerprints
        return SeedRun(settings, self._shared[1], self._callbacks(trial, settings, run))

    def _callbacks(self, trial: Trial, settings: Settings, run: RunFolder) -> TrialCallbacks:
        place = (trial.number, trial.cell, settings.seed)
        return TrialCallbacks(
            run.checkpoints, self._files, self._events, *place, self.plan.space.objective, self._early_stopper
        )

    def _end(self, trial: Trial, error: WhenaboutsError | None = None) -> None:
        objective = self.plan.space.objective
        if isinstance(error, EarlyStop):
            trial.status, trial.note = "stopped", str(error)
            trial.scores = [BEST_OF[self.plan.space.direction](list(trial.curves.values())[-1])]
        elif error:
            trial.status, trial.note = "failed", str(error)[:2000]
        else:
            self._score(trial, [run for _, run in self._runs(trial)])
        self.folder.write(trial)
        self.studies.tell(trial)
        for seed_folder in self.folder.runs(trial.number):
            seed_folder.checkpoints.remove_folder()
        self.folder.write_table(self.plan.space, self.trials)
        self.folder.write_best(self.plan, self.trials, trial.cell)
        (self.folder.location / STUDY).write_bytes(self.studies.file.read_bytes())
        self.tracker.end(trial)
        verdict = trial.note.partition("\n")[0] or f"{objective} {trial.objective:.2f}"
        verdict += ", which does not beat its controls" * (trial.beats_controls is False)
        ended = sum(each.status != "running" for each in self.trials)
        log.info("[%d/%d] Trial %d %s: %s", ended, self.each * len(self.cells), trial.number, trial.status, verdict)

    def _score(self, trial: Trial, runs: list[RunFolder]) -> None:
        objective = self.plan.space.objective
        trial.scores = [score for run in runs if (score := objective_of(run, objective)) is not None]
        trial.test_scores = [score for run in runs if (score := flatten(run.result()).get("test.mIoU")) is not None]
        metrics = mean_metrics(results := [run.result() for run in runs])
        trial.intervals = {name: value for name, value in metrics.items() if name.endswith((".mIoU_low", ".mIoU_high"))}
        trial.metrics = {name: metrics[name] for name in SHOWN_METRICS if name in metrics}
        trial.beats_controls = Verdict.of_all(results).beats_controls
        trial.status, trial.note = "finished", ""
        if unscored := [run for run in runs if objective_of(run, objective) is None]:
            # A mean over some of the seeds would not compare with the other trials' means.
            reason = " ".join(unscored[0].result()["notes"])
            trial.status, trial.scores, trial.note = "failed", [], f"It has no {objective}. {reason}"[:2000]
