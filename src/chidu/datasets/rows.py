"""What every format's reader hands over."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from chidu.datasets.problems import BadInputError, excerpt, listing
from chidu.datasets.values import to_text


class Row(NamedTuple):
    place: str
    """Where the user finds it, such as "row 7"."""
    values: dict[str, object]


Rows = Callable[[], Iterable[Row]]
"""Rows are gone through twice: once to learn the columns, and once to make cases."""


def row_from_object(place: str, item: object) -> Row:
    try:
        if not isinstance(item, Mapping):
            raise BadInputError(f'expected an object such as {{"question": "…"}} but found {excerpt(item)}')
        values = {to_text(key): value for key, value in item.items()}
        if len(values) < len(item):
            raise BadInputError(f"the same key appears twice among {listing(item)}")
    except BadInputError as error:
        raise error.at(place) from None
    return Row(place, values)
