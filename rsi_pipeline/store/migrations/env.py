"""Run by `Database`, which hands over its connection."""

from alembic import context

from rsi_pipeline.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table="rsi_alembic_version",  # Dagster's tables may share the database
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
