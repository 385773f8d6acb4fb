"""Scores of the traces that the screen picked, which are no part of a week's random sample"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column(
        "scores", sa.Column("screened", sa.Boolean(), nullable=False, server_default=sa.false())
    )
