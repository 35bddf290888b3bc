"""The errors that chidu raises on purpose. Each message names its cause and, where there is one, the fix."""

from chidu.core.language import Phrase


class ChiduError(Exception):
    """Bad input or usage, or a run that cannot go on. The command line prints it and exits with 2."""

    def __init__(self, message: str | Phrase = "") -> None:
        """A `Phrase` is for what the workbench's users and a sheet's authors meet, who may read only Chinese."""
        self.phrase = message if isinstance(message, Phrase) else Phrase(message, message)
        super().__init__(self.phrase.en)


class NotFoundError(ChiduError):
    """What was named is not in the store."""


class ConflictError(ChiduError):
    """Someone else has changed the same thing."""


class DatasetError(ChiduError):
    """An evaluation set cannot be read or written."""


class StoreError(ChiduError):
    """The store cannot be opened, read or written."""


class JudgeUnavailableError(ChiduError):
    """The judge can answer nothing at all, so the run stops."""


class BudgetError(ChiduError):
    """The next request could cost more than is left, so the run stops."""


class JudgeError(Exception):
    """One inquiry got no usable answer. The scores that need it fail; the run goes on."""

    def __init__(self, kind: str, message: str, raw: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.raw = raw
