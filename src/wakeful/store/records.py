from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Generic, TypeVar

from sqlalchemy import Table

T = TypeVar("T")


class Mapper(Generic[T]):
    """Between a dataclass and the table with the same names. A private attribute's column has no underscore."""

    def __init__(self, kind: type[T], table: Table) -> None:
        self._kind = kind
        attributes = {field.name.lstrip("_"): field.name for field in fields(kind)}  # type: ignore[arg-type]
        self._attributes = {column.name: attributes[column.name] for column in table.c if column.name in attributes}
        self.columns = [table.c[name] for name in self._attributes]

    def values(self, record: T, columns: Iterable[str] | None = None) -> dict[str, Any]:
        return {column: getattr(record, self._attributes[column]) for column in columns or self._attributes}

    def records(self, rows: Iterable[Iterable[Any]]) -> list[T]:
        """From rows that have `columns`."""
        return [self._kind(**dict(zip(self._attributes.values(), row, strict=True))) for row in rows]
