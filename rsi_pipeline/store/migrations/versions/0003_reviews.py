"""Reviews, their queue, studies of the judges, and people's decisions on issues"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    keys = {"decisions": ["issue_id"], "queue": ["trace_id", "dimension"], "studies": ["kind"]}
    for table, key in keys.items():
        op.create_table(
            table,
            *(sa.Column(name, sa.Text(), primary_key=True) for name in ("agent", *key)),
            sa.Column("body", sa.JSON(), nullable=False),
        )
    op.create_table(
        "reviews",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
    )
    op.create_index("traces_by_subject", "traces", ["agent", "subject"])
