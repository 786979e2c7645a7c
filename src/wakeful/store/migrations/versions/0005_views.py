"""Indexes for lists of runs by status, and for finding what has just changed."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_index("jobs_by_change", "jobs", ["state_since"])
    unusual = sa.column("status").not_in([sa.literal_column(f"'{word}'") for word in ("queued", "running", "ok")])
    op.create_index("runs_unusual", "runs", ["status", "seq"], sqlite_where=unusual, postgresql_where=unusual)
    ended = sa.column("finished_at").is_not(None)
    op.create_index("deliveries_ended", "deliveries", ["finished_at"], sqlite_where=ended, postgresql_where=ended)
    heads = sa.column("next_try_at").is_not(None)
    op.create_index("deliveries_heads_by_target", "deliveries", ["target"], sqlite_where=heads, postgresql_where=heads)
