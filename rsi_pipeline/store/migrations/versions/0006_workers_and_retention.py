"""Summaries by week, budgets and rate limits that workers share, and what retention needs"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    def table(name: str, *keys: sa.Column, **required: type[sa.types.TypeEngine]) -> None:
        columns = (sa.Column(key, kind(), nullable=False) for key, kind in required.items())
        op.create_table(name, *keys, *columns)

    def key(name: str, kind: type[sa.types.TypeEngine] = sa.Text) -> sa.Column:
        return sa.Column(name, kind(), primary_key=True)

    table("weeks", key("agent"), key("week", sa.Date), version=sa.Integer)
    op.execute("INSERT INTO weeks SELECT DISTINCT agent, week, 1 FROM traces")
    table("summaries", key("agent"), key("name"), inputs=sa.Text, body=sa.JSON)
    table("budgets", key("agent"), key("run"), calls=sa.Float, tokens=sa.Float, dollars=sa.Float)
    table("paces", key("model"), next_turn=sa.Float, paused_until=sa.Float)
    op.add_column(
        "traces", sa.Column("expired", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("replies", sa.Column("at", sa.Float(), nullable=False, server_default="0"))
