"""Users' feedback, which may come before or after its trace"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    keys = ("agent", "trace_id", "name", "span")
    op.create_table(
        "feedback",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in keys),
        sa.Column("thumb", sa.Integer()),
        sa.Column("number", sa.Float()),
        sa.Column("arrived", sa.Float(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
    )
