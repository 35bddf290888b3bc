"""Which extension means which format."""

from pathlib import Path
from typing import Literal

from chidu.datasets.problems import BadInputError

Format = Literal["delimited", "workbook", "json", "yaml"]

_FORMATS: dict[str, Format] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
}
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".et", ".numbers")

SUFFIXES = frozenset(_FORMATS)


def format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise BadInputError(f"{suffix} workbooks are not supported. Save it as .xlsx or .csv")
    if suffix not in _FORMATS:
        raise BadInputError(f"the extension does not name a known format. Use one of {', '.join(_FORMATS)}")
    return _FORMATS[suffix]
