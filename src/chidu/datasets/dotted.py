"""Read LangSmith's nested examples and results as dotted columns, such as `inputs.question`."""

from collections.abc import Collection, Mapping

from chidu.datasets.aliases import field_named, fold
from chidu.datasets.values import parse_object, row_from_object

_NESTED = ("inputs", "outputs", "reference_outputs")
_MAIN_FIELD = {"inputs": "question", "outputs": "answer", "reference": "reference", "referenceoutputs": "reference"}
_AS_EXPECTED = {"answer": "reference", "contexts": "reference_contexts", "context_ids": "relevant_ids"}


def unnest(values: dict[str, object]) -> dict[str, object] | None:
    """Flatten a LangSmith example's objects into dotted columns. Returns None for any other row."""
    inputs = next((value for name, value in values.items() if fold(name) == "inputs"), None)
    if _as_object(inputs) is None:
        return None
    flat: dict[str, object] = {}
    for name, value in values.items():
        members = _as_object(value) if name.lower() in _NESTED else None
        if members is not None:
            flat |= {f"{name}.{key}": member for key, member in row_from_object(name, members).values.items()}
        elif name.lower() not in _NESTED or value not in (None, ""):
            flat[name] = value
    return flat


def _as_object(value: object) -> Mapping[str, object] | None:
    if isinstance(value, str):
        return parse_object(value)
    return value if isinstance(value, Mapping) else None


def main_field(column: str) -> str | None:
    """The field that a dotted column's prefix stands for."""
    prefix, dot, _ = column.partition(".")
    return _MAIN_FIELD.get(fold(prefix)) if dot and len(prefix) < 200 else None


def holds_results(columns: Collection[str]) -> bool:
    """Whether `outputs.<key>` is known to be what an app wrote."""
    return any(map(main_field, columns)) and any(
        main_field(column) == "reference" or fold(column).startswith(("feedback.", "executiontime"))
        for column in columns
    )


def dotted_fields(columns: Collection[str], *, nested: bool) -> dict[str, str]:
    """The field of each dotted column that has one. In an example, `outputs` is the reference."""
    outputs_are_expected = nested and not holds_results(columns)
    sides: dict[str, list[str]] = {}
    for column in columns:
        if side := main_field(column):
            sides.setdefault("reference" if side == "answer" and outputs_are_expected else side, []).append(column)
    fields = {}
    for side, members in sides.items():
        for column in members:
            field = field_named(column.partition(".")[2])
            if field is None and len(members) == 1:
                field = side
            if side != "question" and field in ("question", "id", "history", "metadata"):
                continue  # Chains echo their input.
            if side == "answer" and field == "reference":
                field = "answer"
            if field:
                fields[column] = _AS_EXPECTED.get(field, field) if side == "reference" else field
    return fields
