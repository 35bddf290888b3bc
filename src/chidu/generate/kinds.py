"""The kinds of question, and how many of each a set gets."""

from collections.abc import Iterable, Sequence
from itertools import cycle, islice

from chidu.core.errors import ChiduError

KINDS = DIRECT, REWORDED, TWO_CHUNK, UNANSWERABLE = "direct", "reworded", "two-chunk", "unanswerable"
_MIX = (*KINDS, DIRECT, REWORDED)


def choose_kinds(wanted: str | Iterable[str] | None) -> list[str]:
    if wanted is None:
        return list(KINDS)
    given = wanted.replace("，", ",").split(",") if isinstance(wanted, str) else wanted
    names = {str(name).strip().lower().replace("_", "-") for name in given} - {""}
    if not names or names.difference(KINDS):
        raise ChiduError(f"--kinds takes some of {', '.join(KINDS)}, not {wanted!r}.")
    return [kind for kind in KINDS if kind in names]


def mix(kinds: Sequence[str], count: int) -> list[str]:
    """A longer mix starts with a shorter one, so that asking for more cases reuses the replies paid for."""
    return list(islice(cycle(kind for kind in _MIX if kind in kinds), count))
