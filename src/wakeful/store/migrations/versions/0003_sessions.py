"""Sessions and their turns, locks, and where a job came from."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table, names in [
        ("jobs", ["session", "made_by", "source"]),
        ("runs", ["session", "lock", "parent", "refusals", "worktree"]),
        ("generations", ["session"]),
    ]:
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text()))
    op.add_column("runs", sa.Column("deferred", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("runs", sa.Column("depth", sa.Integer(), nullable=False, server_default="0"))
    for table, columns in [
        ("jobs", ["session"]),
        ("jobs", ["made_by"]),
        ("jobs", ["source"]),
        ("runs", ["session", "status"]),
        ("runs", ["lock", "status"]),
    ]:
        where = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(f"{table}_by_{columns[0]}", table, columns, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "sessions",
        sa.Column("key", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("created_at", "active_at")),
        sa.Column("outside", sa.Boolean(), nullable=False),
        sa.Column("left_at", sa.BigInteger()),
        sa.Column("resume", sa.Text()),
    )
    op.create_table(
        "turns",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("run_id", "session", "lines")),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
    )
    op.create_index("turns_by_session", "turns", ["session", "seq"])
