from collections.abc import Collection, Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, Table, bindparam

from wakeful.store.prepared import Prepared

T = TypeVar("T")


class Mapper(Generic[T]):
    """Between a dataclass and the table with the same names. A private attribute's column has no underscore."""

    def __init__(self, kind: type[T], table: Table) -> None:
        self._kind, self._table = kind, table
        self._writes: dict[tuple[str, ...], Prepared] = {}
        attributes = {field.name.lstrip("_"): field.name for field in fields(kind)}  # type: ignore[arg-type]
        self._attributes = {column.name: attributes[column.name] for column in table.c if column.name in attributes}
        self.columns = [table.c[name] for name in self._attributes]

    def values(self, record: T, columns: Iterable[str] | None = None) -> dict[str, Any]:
        return {column: getattr(record, self._attributes[column]) for column in columns or self._attributes}

    def insert(self, connection: Connection, records: Collection[T]) -> None:
        """The database numbers the rows, where the table has a `seq`."""
        self._write(connection, (), records)

    def update(self, connection: Connection, records: Collection[T], columns: tuple[str, ...]) -> None:
        self._write(connection, columns, records)

    def _write(self, connection: Connection, columns: tuple[str, ...], records: Collection[T]) -> None:
        if columns not in self._writes:
            self._writes[columns] = Prepared(self._statement(columns))
        if records:
            names = self._writes[columns].names(connection)
            values = attrgetter(*(self._attributes[name.removeprefix("its_")] for name in names))
            self._writes[columns].each(connection, map(values, records))

    def _statement(self, columns: tuple[str, ...]) -> Any:
        table = self._table
        its = {column.name: bindparam(f"its_{column.name}", type_=column.type) for column in self.columns}
        if not columns:
            return table.insert().inline().values({name: value for name, value in its.items() if name != "seq"})
        key = next(column for column in [*table.primary_key, table.c.id] if column.name in its)
        return table.update().where(key == its[key.name]).values({name: its[name] for name in columns})

    def records(self, rows: Iterable[Iterable[Any]]) -> list[T]:
        """From rows that have `columns`."""
        kind, names = self._kind, tuple(self._attributes.values())
        return [kind(**dict(zip(names, row, strict=True))) for row in rows]
