"""Each trace's input as a digest, so that equal ones count once, and its size"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op
from more_itertools import chunked

from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.subjects import question_of

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # SQLite reads through a trace's body to reach a later column, so the body goes last.
    with op.batch_alter_table(
        "traces",
        recreate="always" if op.get_bind().dialect.name == "sqlite" else "never",
        partial_reordering=[("observed", "sample_rate", "expired", "question", "size", "body")],
    ) as table:
        table.add_column(sa.Column("question", sa.Text(), nullable=False, server_default=""))
        table.add_column(sa.Column("size", sa.Integer(), nullable=False, server_default="0"))
    names: Any = map(sa.column, ("agent", "id", "expired", "question", "size"))
    traces, db = sa.table("traces", sa.column("body", sa.JSON), *names), op.get_bind()
    for (agent,) in db.execute(sa.select(traces.c.agent).distinct()).all():
        own = traces.c.agent == agent
        change = traces.update().where(own, traces.c.id == sa.bindparam("key"))
        for ids in chunked(db.scalars(sa.select(traces.c.id).where(own)).all(), 100):
            rows = [
                {
                    "key": row.id,
                    "question": row.id if row.expired else question_of(Trace(**row.body)),
                    "size": len(json.dumps(row.body)),
                }
                for row in db.execute(traces.select().where(own, traces.c.id.in_(ids)))
            ]
            db.execute(change, rows)
    op.create_index("traces_by_question", "traces", ["agent", "question", "heldout"])
    op.execute("DELETE FROM summaries")  # they counted rows; the next reader makes them again
