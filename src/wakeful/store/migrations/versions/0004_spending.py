"""Spending, the notices that are given once, gates and chains."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table, name in [
        ("jobs", "after"),
        ("jobs", "gate_digest"),
        ("jobs", "payer"),
        ("runs", "payer"),
        ("runs", "asking"),
    ]:
        op.add_column(table, sa.Column(name, sa.Text()))
    op.add_column("runs", sa.Column("booked", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("owner", sa.Text(), nullable=False, server_default=""))
    for name in ("profile", "handed_by"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    queued, line = sa.text("status = 'queued'"), ["queue", "agent", "catch_up", "owner", "not_before", "seq"]
    op.create_index("runs_line_by_owner", "runs", line, sqlite_where=queued, postgresql_where=queued)
    op.create_table(
        "commits",
        sa.Column("writer", sa.Text(), primary_key=True),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
    )
    where = sa.column("after").is_not(None)
    op.create_index("jobs_by_after", "jobs", ["after"], sqlite_where=where, postgresql_where=where)
    counts = ("runs", "requests", "input_tokens", "output_tokens", "unpriced", "unanswered")
    op.create_table(
        "spending",
        sa.Column("account", sa.Text(), primary_key=True),
        sa.Column("slot", sa.BigInteger(), primary_key=True),
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("model", "owner")),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("known_cost", sa.Float(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in counts),
    )
    op.create_index("spending_by_slot", "spending", ["slot"])
    op.create_table(
        "told", sa.Column("key", sa.Text(), primary_key=True), sa.Column("at", sa.BigInteger(), nullable=False)
    )
