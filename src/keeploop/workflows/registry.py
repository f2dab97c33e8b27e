"""Finds a campaign's workflow. A command imports only the one that it uses."""

import importlib
from pathlib import Path

from keeploop.engine.campaign import Campaign
from keeploop.engine.repository import CampaignRepository
from keeploop.model.spec import WorkflowName
from keeploop.reporting.presenter import Presenter
from keeploop.workflows.definition import Workflow


def get_workflow(name: WorkflowName) -> Workflow:
    """Return `WORKFLOW` from the `workflow` module of the package `name`."""
    workflow: Workflow = importlib.import_module(f"keeploop.workflows.{name}.workflow").WORKFLOW
    return workflow


def create_presenter(campaign: Campaign) -> Presenter:
    """Return the presenter of `campaign`'s workflow."""
    return get_workflow(campaign.spec.workflow).create_presenter(campaign)


def open_repository(path: Path | None = None) -> CampaignRepository:
    """Return the campaigns of the repository that contains `path`, by default the working directory."""
    return CampaignRepository((path or Path.cwd()).resolve(), get_workflow)
