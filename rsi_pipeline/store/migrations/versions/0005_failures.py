"""Failures, the counts of watched runs, clusters, and what was decided about them"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    def table(name: str, *more: sa.Column, **required: type[sa.types.TypeEngine]) -> None:
        keys = (sa.Column(key, sa.Text(), primary_key=True) for key in ("agent", "id"))
        columns = (sa.Column(key, kind(), nullable=False) for key, kind in required.items())
        op.create_table(name, *keys, *columns, *more)

    labels = (sa.Column(name, sa.Text()) for name in ("cause", "corrected", "cluster"))
    table("failures", *labels, at=sa.Float, process=sa.Text, subject=sa.Text, body=sa.JSON)
    op.create_index("failures_by_cluster", "failures", ["agent", "cluster", "at"])
    op.create_index("failures_by_time", "failures", ["agent", "at"])
    table("tallies", at=sa.Float, site=sa.Text, runs=sa.Integer)
    op.create_index("tallies_by_time", "tallies", ["agent", "at"])
    table("clusters", body=sa.JSON)
    table("actions", at=sa.Float, body=sa.JSON)
