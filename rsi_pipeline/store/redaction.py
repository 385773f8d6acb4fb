"""Redaction under the store's key, which spares the team's own texts."""

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline.store.database import Database
from rsi_pipeline.store.keys import seal_of
from rsi_pipeline.store.names import Names


def redactor_of(database: Database, config: AgentConfig, own: list[str] | None = None) -> Redactor:
    return Redactor(
        **config.redact.model_dump(),
        seal=seal_of(database, config.name),
        own=own or [],
        known=Names(database, config.name).known,
    )
