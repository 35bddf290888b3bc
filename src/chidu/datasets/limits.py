"""How much input chidu takes. Each limit is well above real use, and is checked before the work that it bounds."""

from chidu.datasets.errors import BadInputError
from chidu.i18n import Phrase

MIB = 2**20

FILE_BYTES = 2048 * MIB
"""CSV and JSON Lines, which are streamed."""
DOCUMENT_BYTES = 256 * MIB
"""JSON, YAML and workbooks, which are held in memory."""
UNPACKED_BYTES = 512 * MIB
SHEET_CELLS = 20_000_000
"""From A1 to the last row and column that hold a value, added up over the sheets that are read."""
ROWS = 2_000_000
COLUMNS = 16_384
CELL_CHARACTERS = 10_000_000
LINE_CHARACTERS = 64_000_000
NESTING = 64
YAML_ALIAS_CHARACTERS = 64_000_000
"""What all the aliases of a file may repeat."""

EXCEL_CELL_CHARACTERS = 32_767
EXCEL_ROWS = 1_048_576
EXCEL_DIGITS = 15

OF_COLUMNS = Phrase("columns", "列数")
OF_FILE_BYTES = Phrase("bytes in a file", "文件的字节数")
OF_UNPACKED_BYTES = Phrase("bytes when unpacked", "解压后的字节数")


def check(amount: int, limit: int, what: Phrase) -> None:
    """Raise if `amount` is over `limit`. `what` names the thing counted."""
    if amount > limit:
        raise BadInputError(
            Phrase(f"more than {limit:,} {what.en}, which is the limit", f"{what.zh}超过上限 {limit:,}")
        )


def too_deep() -> BadInputError:
    return BadInputError(
        Phrase(
            f"values are nested more than {NESTING} levels deep, which is the limit", f"值的嵌套超过上限 {NESTING} 层"
        )
    )
