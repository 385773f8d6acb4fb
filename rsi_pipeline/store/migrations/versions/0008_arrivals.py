"""When each trace was stored, so that the gate knows which ones a search cannot have seen"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # SQLite reads through a trace's body to reach a later column, so the body stays last.
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    with op.batch_alter_table(
        "traces",
        recreate="always" if is_sqlite else "never",
        partial_reordering=[("size", "arrived", "body")],
    ) as table:
        table.add_column(sa.Column("arrived", sa.Float(), nullable=False, server_default="0"))
    op.create_index("traces_by_arrival", "traces", ["agent", "arrived"])
