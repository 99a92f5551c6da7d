"""Chooses the page that suits some folders, and fills its template. Every value is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

import whenabouts
from whenabouts.campaign.folder import CampaignFolder
from whenabouts.errors import InputError
from whenabouts.folder import RunFolder
from whenabouts.reports.campaign import campaign_page
from whenabouts.reports.comparison import comparison_page
from whenabouts.reports.run import run_page
from whenabouts.storage import Location


def render(folders: list[Location]) -> str:
    campaigns = [campaign for campaign in map(CampaignFolder, folders) if campaign.state()]
    if campaigns and len(folders) > 1:
        raise InputError(f"{campaigns[0].location} is a campaign, which takes a report of its own.")
    if campaigns:
        kind, content = "campaign", campaign_page(campaigns[0])
    elif len(folders) > 1:
        kind, content = "comparison", comparison_page([RunFolder(folder) for folder in folders])
    else:
        kind, content = "run", run_page(RunFolder(folders[0]))
    templates = Environment(
        loader=PackageLoader("whenabouts.reports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template(f"{kind}.html.jinja").render(content, version=whenabouts.__version__)
