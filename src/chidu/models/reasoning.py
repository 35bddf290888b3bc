"""Separate a model's thinking from its answer, where the two come as one text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TAGS = r"think|thinking|thought|seed:think|reasoning"
_SUMMARY = r"thinking|thoughts?(?: for [^<]{1,30}| process)?|reasoning|已?(?:深度)?思考(?:中|过程|完成|完毕)?|推理过程"
_PAIRS = (
    (rf"<(?:{_TAGS})(?:\s[^<>]{{0,200}})?>", rf"</(?:{_TAGS})\s*>"),
    (r"&lt;think&gt;", r"&lt;/think&gt;"),
    (r"\AThinking\.\.\.\n(?=.*\n\.\.\.done thinking)", r"\.\.\.done thinking\."),  # Ollama's command line.
    (r"◁think▷", r"◁/think▷"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (
        r"<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    ),
    # Dify and Open WebUI fold it away. Any other <details> is a part of the answer.
    (
        rf"<details[^<>]{{0,300}}>\s{{0,99}}<summary[^<>]{{0,200}}>[^\w<]{{0,20}}(?:{_SUMMARY})"
        r"(?:\s?[(（][^<)）]{0,30}[)）])?[^\w<]{0,20}</summary>",
        r"</details\s*>",
    ),
)
_CLOSINGS = [re.compile(closing, re.IGNORECASE) for _, closing in _PAIRS]
_CODE = r"```.*?```|`[^`\n]{1,200}`"
_LONE_CLOSING = r"</(?:seed:)?think(?:ing)?\s*>|◁/think▷|\[/THINK\]"
_OPENINGS = "|".join(f"({opening})" for opening, _ in _PAIRS)
_MARK = re.compile(rf"{_OPENINGS}|({_LONE_CLOSING})|{_CODE}", re.IGNORECASE | re.DOTALL)
_MAY_HAVE_A_MARK = re.compile(r"[<◁]|THINK\]|&lt;|\.done thinking", re.IGNORECASE)
_WRAPPED = re.compile(r"<(answer|response)>(.*)</\1>|<\|(begin)_of_solution\|>(.*)<\|end_of_solution\|>", re.DOTALL)
_QUOTES = "\"'“‘「"
_ONLY_JOINS = re.compile(r"[^\w\n]{0,9}(?:and|or|to|through|和|与|及|到|至)?[^\w\n]{0,9}")
"""What stands between two tags that an answer only speaks of, as in "between <think> and </think>"."""


class _Thought(NamedTuple):
    start: int
    end: int
    text: str


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the answer and the thinking. A text without thinking comes back unchanged."""
    thoughts: list[str] = []
    while found := list(_thoughts(text)):
        edges = zip([0, *(it.end for it in found)], [*(it.start for it in found), len(text)], strict=True)
        text = "\n\n".join(filter(None, (text[start:end].strip() for start, end in edges)))
        thoughts += (it.text.strip() for it in found)
        if wrapped := _WRAPPED.fullmatch(text):
            text = (wrapped[2] or wrapped[4] or "").strip()
    return text, joined_reasoning(*thoughts)


def joined_reasoning(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def answer_start(text: str) -> int:
    """Where the first visible character of the answer is, or the text's length if there is none."""
    start = 0
    for thought in _thoughts(text):
        if text[start : thought.start].strip():
            break
        start = thought.end
    return len(text) - len(text[start:].lstrip())


def _thoughts(text: str) -> Iterator[_Thought]:
    """Find each stretch of thinking.

    Some chat templates write the opening tag themselves, and a model that runs out of tokens never closes it.
    """
    at = done = 0
    unclosed: set[int] = set()
    while _MAY_HAVE_A_MARK.search(text, at) and (mark := _MARK.search(text, at)):
        at, kind = mark.end(), mark.lastindex
        before, after = text[max(done, mark.start() - 2) : mark.start()], text[at : at + 1]
        if kind is None or (before and before[-1] in _QUOTES and after and after in "\"'”’」"):
            continue
        in_a_sentence = before.rstrip(" ")[-1:].isalpha()
        if kind > len(_PAIRS):
            if not (in_a_sentence and before.endswith(" ") and after != "\n"):
                yield _Thought(done, at, text[done : mark.start()])
                done = at
        elif closing := kind not in unclosed and _CLOSINGS[kind - 1].search(text, at):
            inside, at = text[at : closing.start()], closing.end()
            if not (in_a_sentence and _ONLY_JOINS.fullmatch(inside)):
                yield _Thought(mark.start(), at, inside)
                done = at
        elif not in_a_sentence and (after == "\n" or not text[done : mark.start()].strip()):
            yield _Thought(mark.start(), len(text), text[at:])
            return
        else:
            unclosed.add(kind)
