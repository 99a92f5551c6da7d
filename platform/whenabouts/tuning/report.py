"""What the page about a campaign shows."""

from typing import Any

from whenabouts.reports import plots
from whenabouts.tuning.folder import IMPORTANCES, CampaignFolder, Trial, best, table
from whenabouts.tuning.space import Range, Space

MOST_CELLS_DRAWN = 8


def campaign_page(folder: CampaignFolder) -> dict[str, Any]:
    space, trials, file = folder.space(), folder.trials(), folder.location / IMPORTANCES
    importances = file.read_json() if file.exists() else {}
    by_cell = {cell.name: [t for t in trials if t.cell == index] for index, cell in enumerate(space.cells())}
    winners = {name: winner for name, rivals in by_cell.items() if (winner := best(rivals))}
    unfinished = [] if file.exists() else ["The campaign has not finished, so it has no importances yet."]
    charts = []
    if len(winners) > 1:
        scores = {name: winner.objective or 0.0 for name, winner in winners.items()}
        charts.append(plots.bars("The best of each cell", space.objective, scores))
    for name, shares in list(importances.items())[:MOST_CELLS_DRAWN]:
        if shares:
            charts.append(plots.bars("Importance" if name == "all" else f"Importance: {name}", "share", shares))
    if space.searched and winners:
        charts += _scatters(space, dict(list(by_cell.items())[:MOST_CELLS_DRAWN]))
    return {
        "title": folder.location.name,
        "objective": space.objective,
        "winners": table(space, list(winners.values())),
        "trials": table(space, trials),
        "charts": charts,
        "gaps": folder.state().get("notes", []) + unfinished,
    }


def _scatters(space: Space, by_cell: dict[str, list[Trial]]) -> list[plots.Chart]:
    """The finished trials' objective, over time and against each range."""
    finished = {name: [t for t in trials if t.status == "finished"] for name, trials in by_cell.items()}

    def against(key: str, *, log_x: bool = False) -> plots.Chart:
        series = {
            name: ([t.values.get(key, t.number) for t in trials], [t.objective or 0.0 for t in trials])
            for name, trials in finished.items()
        }
        return plots.points(f"By {key}", key, space.objective, series, log_x=log_x)

    ranges = {key: dimension for key, dimension in space.searched.items() if isinstance(dimension, Range)}
    return [against("trial"), *(against(key, log_x=dimension.log) for key, dimension in ranges.items())]
