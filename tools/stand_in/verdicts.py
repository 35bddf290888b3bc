"""Valid replies to chidu's prompts, decided by word overlap."""

import functools
import json
import re

from stand_in import customer, writer

_SECTION = re.compile(r"<(chunk|question|reference|answer|first_answer|second_answer)\b[^>]*>(.*?)</\1>", re.DOTALL)
_CHOICES = re.compile(r"^(?:Choices: |选项：)(\[.*\])$", re.MULTILINE)
_CLAUSE_END = re.compile(r"[。！？；，;\n]|[.!?](?:\s|$)")
_WORD = re.compile(r"\d+(?:\.\d+)?|[\u4e00-\u9fff]|[^\W\d_\u4e00-\u9fff][^\W_\u4e00-\u9fff]*")
_CHINESE_NUMBER = re.compile("([一二两三四五六七八九]?)(十?)([一二三四五六七八九]?)")
_REFUSAL = re.compile(r"没有相关|无法回答|不知道|(?:do not|don't) know|could not find|cannot answer", re.IGNORECASE)
_ALTERNATIVES = re.compile(r"\bor\b|或")
_FILLER = set("a an the is are was of to in on it and what how do does i 的 了 是 吗 多 少".split())  # noqa: SIM905
_ENOUGH = 0.8


def reply_to(prompt: str) -> dict:
    """The kind of inquiry shows in which sections the prompt has, so every output mode and language is the same."""
    if "</source>" in prompt:
        return writer.reply_to(prompt)
    if "</goal>" in prompt:
        return customer.reply_to(prompt)
    shown: dict[str, list[str]] = {}
    for tag, text in _SECTION.findall(prompt):
        shown.setdefault(tag, []).append(text)
    question, answer = "".join(shown.get("question", [])), "".join(shown.get("answer", []))
    chunks, references = shown.get("chunk", []), shown.get("reference", [])
    if choices := _CHOICES.findall(prompt.rpartition("</answer>")[2]):
        labels = json.loads(choices[-1])
        return {"reason": "The label in the answer, or the first.", "choice": _named(labels, answer)}
    if "first_answer" in shown:
        wanted = _words(" ".join(references) or question)
        first, second = (len(wanted & _words(shown[tag][0])) for tag in ("first_answer", "second_answer"))
        choice = "first" if first > second else "second" if second > first else "tie"
        return {"reason": f"They share {first} and {second} words with the question.", "choice": choice}
    if chunks and "answer" in shown:
        return _grounding(answer, chunks)
    if chunks:
        options = [[_statement(text, chunks) for text in _clauses(reference)] for reference in references]
        return {"statements": max(options, key=lambda found: sum(bool(it["chunks"]) for it in found) / len(found))}
    return _grading(question, answer, references)


def _named(labels: list[str], answer: str) -> str:
    return next((label for label in labels if re.search(rf"(?<![a-z]){re.escape(label)}(?![a-z])", answer)), labels[0])


def _grounding(answer: str, chunks: list[str]) -> dict:
    if _REFUSAL.search(answer):
        return {"content": "refusal", "claims": []}
    claims = []
    for text in _clauses(answer):
        found = _statement(text, chunks)
        chunk = next(iter(found["chunks"]), None)
        verdict = "supported" if chunk else "unsupported"
        claims.append(
            {"claim": text, "chunk": chunk, "quote": found["quote"], "reason": found["reason"], "verdict": verdict}
        )
    return {"content": "facts", "claims": claims}


def _statement(text: str, chunks: list[str]) -> dict:
    wanted = _words(text)
    holders = [number for number, chunk in enumerate(chunks, 1) if _holds(_words(chunk), wanted)]
    quote = max(_clauses(chunks[holders[0] - 1]), key=lambda it: len(_words(it) & wanted)) if holders else ""
    return {"statement": text, "quote": quote, "reason": f"{len(holders)} chunk(s) have its words.", "chunks": holders}


def _grading(question: str, answer: str, references: list[str]) -> dict:
    said, declined = _words(answer), bool(_REFUSAL.search(answer))
    matches = any(
        _holds(said, _words(it)) and (_ALTERNATIVES.search(it) or not _ALTERNATIVES.search(answer)) for it in references
    )
    on_topic = matches or len(said) <= 3 or said & _words(" ".join([question, *references]))
    return {
        "relevance_reason": f"It {'shares' if on_topic else 'has no'} words with the question.",
        "declined": declined,
        "relevance": "full" if on_topic and not declined else "none",
        "correct_reason": f"It {'has' if matches else 'lacks'} the reference's words.",
        "correct": (matches and not declined) if references else None,
    }


def _holds(words: set[str], wanted: set[str]) -> bool:
    has_every_number = all(word in words for word in wanted if word[0].isdigit())
    return bool(wanted) and has_every_number and len(words & wanted) >= _ENOUGH * len(wanted)


@functools.lru_cache(maxsize=2000)
def _clauses(text: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE_END.split(text) if _WORD.search(clause)] or [text.strip() or "?"]


@functools.lru_cache(maxsize=20_000)
def _words(text: str) -> set[str]:
    text = text.lower() if text.isascii() else _CHINESE_NUMBER.sub(_in_digits, text.lower())
    words = set(_WORD.findall(text))
    return words - _FILLER or words


def _in_digits(number: re.Match) -> str:
    tens, units = ("一二三四五六七八九".find(it.replace("两", "二")) + 1 if it else 0 for it in number.group(1, 3))
    return f" {(tens or 1) * 10 + units} " if number[2] else "".join(f" {digit} " for digit in (tens, units) if digit)
