"""A report, written to a file and added to the record."""

from collections.abc import Sequence

from whenabouts.campaign.folder import CampaignFolder
from whenabouts.errors import InputError
from whenabouts.folder import RunFolder
from whenabouts.outputs import OutputFile
from whenabouts.progress import log
from whenabouts.reports.page import render
from whenabouts.storage import Location, PathLike, listed
from whenabouts.tracking.store import Store, TrackingError


def report(runs: PathLike | Sequence[PathLike], out: PathLike) -> None:
    """Writes one self-contained HTML page about a run, several runs or a campaign, and logs it to their MLflow runs."""
    folders, file = [Location.of(run) for run in listed(runs)], Location.of(out)
    if not folders or not file.name.lower().endswith((".html", ".htm")):
        raise InputError("Give at least one run folder, and an --out that ends in .html.")
    inputs = (each for folder in folders for each in RunFolder(folder).inputs())
    OutputFile.of(out, inputs).write(render(folders).encode())
    from whenabouts.tracking.record import attach

    for folder in folders:
        if state := CampaignFolder(folder).state():
            uri = state["settings"]["tracking.uri"]
        else:
            state, uri = RunFolder(folder).state(), RunFolder(folder).settings().tracking.uri
        try:
            attach(Store(uri), state["mlflow_run_id"], file)
        except TrackingError as error:
            log.warning("The report is written, but is not in the record of %s. %s", folder.name, error)
