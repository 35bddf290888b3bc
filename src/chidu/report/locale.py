"""The language of a report."""

import locale
import os

from chidu.core.errors import ChiduError
from chidu.core.language import Language


def choose_language(wanted: str | None) -> Language:
    """The one named, else CHIDU_LANG, else the locale's."""
    if wanted := wanted or os.environ.get("CHIDU_LANG"):
        code = wanted.lower().replace("-", "_").partition("_")[0]
        if code not in ("en", "zh"):
            raise ChiduError(f"Reports come in en or zh, not {wanted!r}.")
        return "zh" if code == "zh" else "en"
    settings = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    setting = next(filter(None, settings), None) or locale.getlocale()[0] or ""  # Windows sets no variable.
    return "zh" if setting.lower().startswith(("zh", "chinese")) else "en"
