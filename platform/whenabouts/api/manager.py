"""The driver's side of a campaign: it draws the trials, and files what they report in the folder and in MLflow."""

from collections import Counter
from pathlib import Path
from typing import Any

from whenabouts.campaign.folder import IMPORTANCES, STUDY, CampaignFolder, Trial, objective_of
from whenabouts.campaign.plan import Plan
from whenabouts.cluster.desk import ask
from whenabouts.cluster.search import Studies
from whenabouts.cluster.train import SharedDataset
from whenabouts.cluster.trial import CampaignDesk, News, Order, Stopped
from whenabouts.engine.checkpoint import Epoch
from whenabouts.errors import InputError, WhenaboutsError
from whenabouts.folder import RunFolder
from whenabouts.progress import log
from whenabouts.run import Outcome, check
from whenabouts.settings import Settings, flatten
from whenabouts.tracking.campaign import CampaignRecord


class Manager:
    def __init__(self, plan: Plan, folder: CampaignFolder, record: CampaignRecord, each: int, scratch: Path) -> None:
        self.plan, self.folder, self.record, self.each = plan, folder, record, each
        self.cells, self.trials = plan.space.cells(), folder.trials()
        self.studies = Studies(plan, self.trials, scratch / STUDY)
        self.desk = CampaignDesk.open(plan.space.objective if plan.space.asha and plan.space.searched else None)
        (folder.location / IMPORTANCES).remove_file()
        self._unfinished = [trial for trial in self.trials if trial.status == "running"]
        self._last: dict[int, list[Epoch]] = {}
        self._fingerprints: dict[tuple[int, int], dict[str, str]] = {}
        self._shared: tuple[Any, SharedDataset] | None = None
        for trial in self.trials:  # ASHA goes on with the rungs that it had.
            for settings, run in self._runs(trial) if trial.status == "finished" else []:
                self.desk.recall.remote(trial.cell, trial.number, settings.seed, run.history())

    def next_trial(self) -> int | None:
        while trial := (self._unfinished.pop(0) if self._unfinished else self._draw()):
            try:
                orders = [
                    self._order(trial, settings, run) for settings, run in self._runs(trial) if not run.is_finished
                ]
            except InputError as error:  # Values that are each allowed may not be allowed together.
                self._end(trial, error)
                continue
            if orders:
                ask(self.desk.enter, trial.number, trial.cell, orders)
                return trial.number
            self._end(trial)
        return None

    def hear(self, news: News) -> None:
        trial, what = self.trials[news.trial], news.what
        if isinstance(what, Epoch):
            self._last[trial.number] = [e for e in self._last.get(trial.number, []) if what.number > 1] + [what]
            self.record.epoch(trial, news.seed, what)
        elif isinstance(what, Outcome):
            runs = self._runs(trial)
            settings, run = next(pair for pair in runs if pair[0].seed == news.seed)
            run.begin(settings, self._fingerprints.pop((trial.number, news.seed)), trial.mlflow_run_id or "")
            run.finish(what, news.seconds)
            if run == runs[-1][1]:
                self._end(trial)
        else:
            self._end(trial, what)

    def lose(self, trial: int) -> None:
        if self.trials[trial].status == "running":
            self._end(self.trials[trial], WhenaboutsError("Its process died more often than cluster.retries allows."))

    def summarise(self) -> None:
        for cell in range(len(self.cells)):
            self.folder.write_best(self.plan, self.trials, cell)
        self.folder.write_table(self.plan.space, self.trials)
        importances = {cell.name: self.studies.importances(index) for index, cell in enumerate(self.cells)}
        (self.folder.location / IMPORTANCES).write_json(importances)
        (self.folder.location / STUDY).write_bytes(self.studies.file.read_bytes())

    def _draw(self) -> Trial | None:
        """The cells take turns, so a campaign that is cut short has something for each."""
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

    def _order(self, trial: Trial, settings: Settings, run: RunFolder) -> Order:
        dataset = self.plan.dataset(settings)
        check(settings, dataset)
        if self._shared is None or self._shared[0] is not dataset:
            self._shared = (dataset, SharedDataset.of(dataset, self.desk))
        self._fingerprints[trial.number, settings.seed] = dataset.fingerprints
        return Order(settings, self._shared[1], run.checkpoints)

    def _end(self, trial: Trial, error: WhenaboutsError | None = None) -> None:
        objective, last = self.plan.space.objective, self._last.pop(trial.number, [])
        if isinstance(error, Stopped):
            trial.status, trial.note = "stopped", str(error)
            trial.scores = [max(epoch.figures[objective] for epoch in last if objective in epoch.figures)]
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
        self.record.end(trial)
        verdict = trial.note.partition("\n")[0] or f"{objective} {trial.objective:.2f}"
        ended = sum(each.status != "running" for each in self.trials)
        log.info("[%d/%d] Trial %d %s: %s", ended, self.each * len(self.cells), trial.number, trial.status, verdict)

    def _score(self, trial: Trial, runs: list[RunFolder]) -> None:
        objective = self.plan.space.objective
        trial.scores = [score for run in runs if (score := objective_of(run, objective)) is not None]
        trial.test_scores = [score for run in runs if (score := flatten(run.result()).get("test.mIoU")) is not None]
        trial.status, trial.note = ("finished", "") if trial.scores else ("failed", f"It has no {objective}.")
