"""The outbox, each target's last answer, when a job's failures were last told of, and each engine's config."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("alerted_at", sa.BigInteger()))
    op.add_column("generations", sa.Column("config", sa.Text()))
    op.create_table(
        "deliveries",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("id", "run_id", "job", "job_id", "kind", "status", "target", "queue", "progress")
        ),
        *(sa.Column(name, sa.Text()) for name in ("reason", "error", "generation", "digest", "text")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("created_at", "queued_at")),
        *(sa.Column(name, sa.BigInteger()) for name in ("next_try_at", "finished_at")),
        sa.Column("tries", sa.Integer(), nullable=False),
    )
    op.create_index("deliveries_by_id", "deliveries", ["id"], unique=True)
    op.create_index("deliveries_by_run", "deliveries", ["run_id"])
    op.create_index("deliveries_by_job", "deliveries", ["job_id", "seq"])
    op.create_index("deliveries_by_status", "deliveries", ["status", "seq"])
    for name, columns, where in [
        ("deliveries_lines", ["target", "status", "seq"], sa.text("status = 'pending'")),
        ("deliveries_heads", ["next_try_at"], sa.text("next_try_at IS NOT NULL")),
    ]:
        op.create_index(name, "deliveries", columns, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "last_answers",
        sa.Column("job_id", sa.Text(), primary_key=True),
        sa.Column("target", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False),
    )
