"""Spans on their way to a trace, marks such as a pull's cursor, and each trace's sample rate"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "spans",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("agent", "trace_id", "key")),
        sa.Column("arrived", sa.Float(), nullable=False),
        sa.Column("due", sa.Float(), nullable=False),
        sa.Column("settled", sa.Boolean(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("row", sa.Integer()),
        sa.Column("fault", sa.Text()),
        sa.Column("body", sa.JSON(), nullable=False),
    )
    op.create_index("spans_to_settle", "spans", ["agent", "settled"])
    op.create_table(
        "marks",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("agent", "name")),
        sa.Column("body", sa.JSON(), nullable=False),
    )
    op.add_column(
        "traces", sa.Column("sample_rate", sa.Float(), nullable=False, server_default="1")
    )
