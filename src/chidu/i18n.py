"""Messages that exist in both English and Chinese."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Language = Literal["en", "zh"]
MOST_NAMED = 10


@dataclass(frozen=True, slots=True)
class Phrase:
    """One message in English and Chinese, kept side by side so that neither can go missing."""

    en: str
    zh: str

    def say(self, language: Language, /, **values: object) -> str:
        """The message in one language. Without values it is not a template, so it may hold users' braces."""
        text = self.zh if language == "zh" else self.en
        said = {name: it.say(language) if isinstance(it, Phrase) else it for name, it in values.items()}
        return text.format(**said) if said else text

    def fill(self, **values: object) -> "Phrase":
        return Phrase(self.say("en", **values), self.say("zh", **values))


def first_few(names: Sequence[str]) -> str:
    """Between commas, with an ellipsis where more are left out."""
    return ", ".join([*names[:MOST_NAMED], *["…"] * (len(names) > MOST_NAMED)])
