from collections.abc import Callable, Collection, Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, TypeVar

from sqlalchemy import Dialect, Table

from wakeful.store.prepared import Conversions, by_column, is_empty
from wakeful.store.topics import Queries

T = TypeVar("T")


class Mapper(Generic[T]):
    """Between a dataclass and the table with the same names. A private attribute's column has no underscore."""

    def __init__(self, kind: type[T], table: Table) -> None:
        self._kind, self._table = kind, table
        self._encodings: dict[tuple[tuple[str, ...], str], tuple[Callable[[T], Any], Conversions]] = {}
        attributes = {field.name.lstrip("_"): field.name for field in fields(kind)}  # type: ignore[arg-type]
        self._attributes = {column.name: attributes[column.name] for column in table.c if column.name in attributes}
        self.columns = [table.c[name] for name in self._attributes]

    def values(self, record: T, columns: Iterable[str] | None = None) -> dict[str, Any]:
        return {column: getattr(record, self._attributes[column]) for column in columns or self._attributes}

    def insert(self, tx: Queries, records: Collection[T]) -> None:
        """The database numbers the rows, where the table has a `seq`."""
        self._write(tx, None, tuple(name for name in self._attributes if name != "seq"), records)

    def update(self, tx: Queries, records: Collection[T], columns: tuple[str, ...]) -> None:
        key = next(name for name in ("seq", "id") if name in self._attributes)
        self._write(tx, key, (*columns, key), records)

    def _write(self, tx: Queries, key: str | None, columns: tuple[str, ...], records: Collection[T]) -> None:
        if records:
            values, conversions = self._encoding(columns, tx._connection.dialect)
            data = dict(zip(columns, by_column(map(values, records), conversions), strict=True))
            data = {name: column for name, column in data.items() if key or not is_empty(column)}
            rows = list(zip(*data.values(), strict=True))
            tx._database.write_rows(tx._connection, self._table.name, tuple(data), rows, key=key)

    def _encoding(self, columns: tuple[str, ...], dialect: Dialect) -> tuple[Callable[[T], Any], Conversions]:
        if (columns, dialect.name) not in self._encodings:
            found = (self._table.c[name].type.dialect_impl(dialect).bind_processor(dialect) for name in columns)
            conversions = [(place, each) for place, each in enumerate(found) if each]
            self._encodings[columns, dialect.name] = (
                attrgetter(*(self._attributes[name] for name in columns)),
                conversions,
            )
        return self._encodings[columns, dialect.name]

    def records(self, rows: Iterable[Iterable[Any]]) -> list[T]:
        """From rows that have `columns`."""
        records, names = [], tuple(self._attributes.values())
        for row in rows:
            # A third of what `__init__` costs with so many fields. Those with no column have their class's default.
            records.append(record := object.__new__(self._kind))
            vars(record).update(zip(names, row, strict=True))
        return records
