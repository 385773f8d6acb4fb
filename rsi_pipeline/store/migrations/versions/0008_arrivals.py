"""When each trace was stored, so that the gate knows which ones a search cannot have seen"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("traces", sa.Column("arrived", sa.Float(), nullable=False, server_default="0"))
    op.create_index("traces_by_arrival", "traces", ["agent", "arrived"])
