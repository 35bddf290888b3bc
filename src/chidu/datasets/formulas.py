"""Keeping a CSV cell from running as a formula, in a way that can be undone."""

import re

# Apostrophes already in front count too, so that taking one off always gives the original back.
_NEEDS_GUARD = re.compile(r"['\s]*?[=+\-@\t\r＝＋－＠]")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')


def guard(cell: str) -> str:
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguard(cell: str, *, exported: bool) -> str:
    """In a file that is not as chidu exported it, an apostrophe with a partner is a quotation mark: '-' is a sign."""
    if cell.startswith("'") and _NEEDS_GUARD.match(cell, 1) and (exported or cell.count("'") == 1):
        return cell[1:]
    if cell.startswith('="') and (formula := _TEXT_FORMULA.fullmatch(cell)):  # The usual way to keep 007 from Excel.
        return formula[1]
    return cell
