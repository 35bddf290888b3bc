"""Which extension means which format."""

from pathlib import Path
from typing import Literal

from chidu.core.language import Phrase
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
_OTHER_SPREADSHEET = Phrase(
    "{suffix} workbooks are not supported. Save it as .xlsx or .csv", "不支持 {suffix} 工作簿，请另存为 .xlsx 或 .csv"
)
_UNKNOWN_FORMAT = Phrase(
    "the extension does not name a known format. Use one of {known}", "无法从扩展名识别格式，请使用 {known} 之一"
)

SUFFIXES = frozenset(_FORMATS)


def format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise BadInputError(_OTHER_SPREADSHEET.fill(suffix=suffix))
    if suffix not in _FORMATS:
        raise BadInputError(_UNKNOWN_FORMAT.fill(known=", ".join(_FORMATS)))
    return _FORMATS[suffix]
