"""What many traces repeat, such as a prompt or a conversation's earlier turns, is stored once"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "pieces",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("agent", "id")),
        sa.Column("parent", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
    )
