"""An inquiry as a prompt: the material fenced off in tags, contexts first, and the task last."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import get_args

from chidu.core.errors import ChiduError
from chidu.core.findings import FINDINGS, Inquiry, RubricInquiry
from chidu.core.language import Language, Phrase
from chidu.judges.llm.exchange import Prompt, count_tokens
from chidu.judges.llm.schemas import schema_for
from chidu.text import language_of

NAMES = [f"{part}.{language}.md" for part in ("system", *FINDINGS) for language in get_args(Language)]
# Not only our own tags: a self-hosted server reads <|im_end|> and its kin as control tokens.
_TAG_START = re.compile(r"<(?=[A-Za-z]|\s*[/|｜])")
_RUBRIC = Phrase("Criteria: {criteria}\nChoices: {choices}", "标准：{criteria}\n选项：{choices}")
_TOKENS_OF_REASONS = 80


def built_in(name: str) -> str:
    return (resources.files("chidu.judges.llm") / "prompts" / name).read_text(encoding="utf-8")


class Prompts:
    def __init__(self, folder: Path | None) -> None:
        self._texts = {name: built_in(name).strip() for name in NAMES} | (_own(folder.expanduser()) if folder else {})

    def texts_for(self, kind: str) -> list[str]:
        return [text for name, text in self._texts.items() if name.partition(".")[0] in ("system", kind)]

    def of(self, inquiry: Inquiry) -> Prompt:
        language = language_of_inquiry(inquiry)
        task = self._texts[f"{inquiry.kind}.{language}.md"]
        if isinstance(inquiry, RubricInquiry):
            choices = json.dumps(inquiry.choices, ensure_ascii=False)
            task += "\n\n" + _RUBRIC.say(language, criteria=inquiry.criteria, choices=choices)
        fenced = in_tags(material(inquiry))
        system = self._texts[f"system.{language}.md"]
        return Prompt(inquiry.kind, system, f"{fenced}\n\n{task}", schema_for(inquiry), _reply_tokens(inquiry))


def language_of_inquiry(inquiry: Inquiry) -> Language:
    return language_of(inquiry.question, *getattr(inquiry, "references", ()), getattr(inquiry, "answer", ""))


def material(inquiry: Inquiry) -> Iterator[tuple[str, str, str]]:
    """Each text that the judge is shown, with its tag and the tag's attribute."""
    for number, text in enumerate(getattr(inquiry, "contexts", ()), 1):
        yield "chunk", f' n="{number}"', text
    if inquiry.history:
        yield "earlier_turns", "", "\n".join(f"{turn.role}: {turn.content}" for turn in inquiry.history)
    if inquiry.question:
        yield "question", "", inquiry.question
    yield from (("reference", "", text) for text in getattr(inquiry, "references", ()))
    for field, tag in (("answer", "answer"), ("first", "first_answer"), ("second", "second_answer")):
        if (text := getattr(inquiry, field, None)) is not None:
            yield tag, "", text


def in_tags(texts: Iterable[tuple[str, str, str]]) -> str:
    """From each one's tag, the tag's attribute, and its text."""
    return "\n".join(f"<{tag}{mark}>{fence(text)}</{tag}>" for tag, mark, text in texts)


def fence(text: str) -> str:
    return _TAG_START.sub("&lt;", text)


def unfence(text: str) -> str:
    return text.replace("&lt;", "<")


def _reply_tokens(inquiry: Inquiry) -> int:
    """A text that is split up comes back about four times over: restated, quoted, explained, and in JSON."""
    split = {"grounding": [getattr(inquiry, "answer", "")], "coverage": getattr(inquiry, "references", ())}
    return _TOKENS_OF_REASONS + 4 * max(map(count_tokens, split.get(inquiry.kind, ())), default=0)


def _own(folder: Path) -> dict[str, str]:
    try:
        texts = {path.name: path.read_text(encoding="utf-8-sig").strip() for path in sorted(folder.glob("*.md"))}
    except (OSError, UnicodeDecodeError) as error:
        raise ChiduError(f"The prompts in {folder} cannot be read as UTF-8 text: {error}.") from None
    texts.pop("README.md", None)
    advice = f"`chidu judge prompts FOLDER` writes the built-in ones: {', '.join(NAMES)}."
    if not texts:
        raise ChiduError(f"There are no prompt files in {folder}. {advice}")
    for name, text in texts.items():
        if name not in NAMES or not text:
            raise ChiduError(f"{folder / name} {'is empty' if name in NAMES else 'is not a prompt of ours'}. {advice}")
    return texts
