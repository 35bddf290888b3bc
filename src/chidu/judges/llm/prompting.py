"""Build the prompt and the reply's JSON schema for each kind of request."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, get_args

from chidu.errors import ChiduError
from chidu.i18n import Language, Phrase
from chidu.judges.llm.messages import Prompt, count_tokens
from chidu.models.case import ToolResult
from chidu.models.verdict import VERDICT_TYPES, GradingRequest, GroundingRequest, JudgeRequest, RubricRequest
from chidu.text.words import language_of

PREFERENCES = ("first", "second", "tie")
_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}

NAMES = [f"{part}.{language}.md" for part in ("system", *VERDICT_TYPES) for language in get_args(Language)]
# Not only our own tags: a self-hosted server reads <|im_end|> and its kin as control tokens.
_TAG_START = re.compile(r"<(?=[A-Za-z]|\s*[/|｜])")
_RUBRIC = Phrase("Criteria: {criteria}\nChoices: {choices}", "标准：{criteria}\n选项：{choices}")
_ALL_PARTS = Phrase(
    "Here the references are not alternatives. Each is a required part of the one right answer, "
    "so correct is true only if the answer gives every one of them.",
    "这里的各条参考答案不是任选其一，而是同一个正确答案的必答要点：只有每一条都答对，correct 才为 true。",
)
_TOOL_RESULTS = Phrase(
    "A chunk of the form name(arguments) → result is a tool call that the assistant made, and these are in order. "
    "Only a result shows what happened: arguments, and what the user asked for, do not. A claim that something was "
    "done is supported if a call that does it succeeded, contradicted if that call failed or is still pending, and "
    "unsupported if there was none. The assistant's own earlier words are not evidence. Asking for details or for "
    "confirmation is not a claim.",
    "形如 名称(参数) → 结果 的片段是助手按顺序发起的工具调用。只有结果能说明发生了什么，参数和用户的请求都不能。"
    "声称某事已办好的陈述：对应的调用成功则为 supported，失败或仍在等待则为 contradicted，"
    "没有对应的调用则为 unsupported。"
    "助手自己之前说的话不是依据。向用户询问信息或请求确认不算陈述。",
)
_TOKENS_OF_REASONS = 80


def object_of(**fields: object) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _list(item: object) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _one_of(labels: Iterable[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(labels)}


def _grading(correct: object) -> dict[str, Any]:
    relevance = _one_of(["full", "partial", "none"])
    return object_of(relevance_reason=_TEXT, declined=_FLAG, relevance=relevance, correct_reason=_TEXT, correct=correct)


_CLAIM = object_of(
    claim=_TEXT,
    chunk={"type": ["integer", "null"]},
    quote=_TEXT,
    reason=_TEXT,
    verdict=_one_of(["supported", "contradicted", "unsupported"]),
)
_STATEMENT = object_of(statement=_TEXT, quote=_TEXT, reason=_TEXT, chunks=_list({"type": "integer"}))
SCHEMAS = {
    "grounding": object_of(content=_one_of(["facts", "refusal", "small_talk"]), claims=_list(_CLAIM)),
    "coverage": object_of(statements=_list(_STATEMENT)),
    "grading": _grading(_FLAG),
    "preference": object_of(reason=_TEXT, choice=_one_of(PREFERENCES)),
    "questions": object_of(questions=_list(_TEXT), evasive=_FLAG),
}
_GRADING_WITHOUT_A_REFERENCE = _grading({"type": ["boolean", "null"]})


def schema_for(request: JudgeRequest) -> dict[str, Any]:
    if isinstance(request, RubricRequest):
        return object_of(reason=_TEXT, choice=_one_of(request.choices))
    if isinstance(request, GradingRequest) and not request.references:
        return _GRADING_WITHOUT_A_REFERENCE
    return SCHEMAS[request.kind]


def built_in(name: str) -> str:
    return (resources.files("chidu.judges.llm") / "prompts" / name).read_text(encoding="utf-8")


class Prompts:
    def __init__(self, folder: Path | None) -> None:
        self._texts = {name: built_in(name).strip() for name in NAMES} | (_own(folder.expanduser()) if folder else {})

    def texts_for(self, kind: str) -> list[str]:
        return [text for name, text in self._texts.items() if name.partition(".")[0] in ("system", kind)]

    def of(self, request: JudgeRequest, preamble: str = "") -> Prompt:
        language = language_of_request(request)
        task = self._texts[f"{request.kind}.{language}.md"]
        if isinstance(request, RubricRequest):
            choices = json.dumps(request.choices, ensure_ascii=False)
            task += "\n\n" + _RUBRIC.say(language, criteria=request.criteria, choices=choices)
        if isinstance(request, GradingRequest) and request.needs_all:
            task += "\n\n" + _ALL_PARTS.say(language)
        if isinstance(request, GroundingRequest) and any(map(ToolResult.read, request.contexts)):
            task += "\n\n" + _TOOL_RESULTS.say(language)
        fenced = preamble + in_tags(material(request))
        system = self._texts[f"system.{language}.md"]
        return Prompt(request.kind, system, f"{fenced}\n\n{task}", schema_for(request), _reply_tokens(request))


def language_of_request(request: JudgeRequest) -> Language:
    return language_of(request.question, *vars(request).get("references", ()), vars(request).get("answer", ""))


def material(request: JudgeRequest) -> Iterator[tuple[str, str, str]]:
    """Each text that the judge is shown, with its tag and the tag's attribute."""
    for number, text in enumerate(vars(request).get("contexts", ()), 1):
        yield "chunk", f' n="{number}"', text
    if request.history:
        yield "earlier_turns", "", "\n".join(f"{turn.role}: {turn.content}" for turn in request.history)
    if request.question:
        yield "question", "", request.question
    yield from (("reference", "", text) for text in vars(request).get("references", ()))
    for field, tag in (("answer", "answer"), ("first", "first_answer"), ("second", "second_answer")):
        if (text := vars(request).get(field, None)) is not None:
            yield tag, "", text


def in_tags(texts: Iterable[tuple[str, str, str]]) -> str:
    """Wrap each text in its tag, given as (tag, attribute, text)."""
    return "\n".join(f"<{tag}{mark}>{fence(text)}</{tag}>" for tag, mark, text in texts)


def fence(text: str) -> str:
    return _TAG_START.sub("&lt;", text)


def unfence(text: str) -> str:
    return text.replace("&lt;", "<")


def _reply_tokens(request: JudgeRequest) -> int:
    """A text that is split up comes back about four times over: restated, quoted, explained, and in JSON."""
    split = {"grounding": [vars(request).get("answer", "")], "coverage": vars(request).get("references", ())}
    return _TOKENS_OF_REASONS + 4 * max(map(count_tokens, split.get(request.kind, ())), default=0)


def _own(folder: Path) -> dict[str, str]:
    try:
        texts = {path.name: path.read_text(encoding="utf-8-sig").strip() for path in sorted(folder.glob("*.md"))}
    except (OSError, UnicodeDecodeError) as error:
        raise ChiduError(
            Phrase(
                f"The prompts in {folder} cannot be read as UTF-8 text: {error}.",
                f"无法按 UTF-8 文本读取 {folder} 中的提示词：{error}。",
            )
        ) from None
    texts.pop("README.md", None)
    advice = Phrase(
        f"`chidu judge prompts FOLDER` writes the built-in ones: {', '.join(NAMES)}.",
        f"`chidu judge prompts FOLDER` 可写出内置的提示词：{'、'.join(NAMES)}。",
    )
    if not texts:
        raise ChiduError(
            Phrase("There are no prompt files in {folder}. {advice}", "{folder} 中没有提示词文件。{advice}").fill(
                folder=folder, advice=advice
            )
        )
    for name, text in texts.items():
        if name not in NAMES or not text:
            fault = (
                Phrase("is empty", "是空的")
                if name in NAMES
                else Phrase("is not a prompt of ours", "不是 chidu 使用的提示词")
            )
            raise ChiduError(
                Phrase("{file} {fault}. {advice}", "{file} {fault}。{advice}").fill(
                    file=folder / name, fault=fault, advice=advice
                )
            )
    return texts
