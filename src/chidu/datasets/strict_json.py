"""A JSON decoder that keeps numbers as typed and refuses to drop a repeated key."""

import json
from collections import Counter

from chidu.datasets.problems import BadInputError, excerpt
from chidu.datasets.values import number_as_typed


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        first = next(value for name, value in pairs if name == key)
        raise BadInputError(f"the key {excerpt(key)} appears twice in one object, first with {excerpt(first)}")
    return members


DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=number_as_typed,
    parse_float=number_as_typed,
    parse_constant=lambda name: "" if name == "NaN" else name,  # NaN is how a blank cell leaves pandas.
    strict=False,
)
