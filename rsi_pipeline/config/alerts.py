"""Who is told when something needs a person."""

from typing import Literal, get_args

from pydantic import PositiveFloat

from rsi_pipeline.config.settings import Settings, Variable

Event = Literal["run_failed", "run_overdue", "budget_spent", "proposal"]


class Alerts(Settings):
    webhook_env: Variable
    """The environment variable that holds an address to POST to."""
    events: list[Event] = list(get_args(Event))
    overdue_hours: PositiveFloat = 24
    """How long a run may take, and how late a tick may be."""
