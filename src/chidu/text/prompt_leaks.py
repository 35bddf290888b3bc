"""Find where a text repeats a system prompt.

A prompt also holds facts and lines that the app is meant to pass on, so those must be repeated at greater length than
its instructions before they count.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from chidu.text.segments import sentences
from chidu.text.words import fold, is_han, tokens

_RUN = 4
"""Tokens in a row that count as repeated."""
_LEAST, _OF_AN_INSTRUCTION, _OF_ANYTHING = 6, 16, 40
"""In words, with two Chinese characters to a word."""
_MOST_OF_IT = 0.6

_INSTRUCTS = re.compile(
    r"^\W*(?:\w+ ){0,1}(?:you|your|never|always|do not|don't|only|be|keep|use|call|ask|check|offer|answer|reply|respond"
    r"|avoid|refuse|steer|tell|help|follow|make|escalate|transfer|recommend|treat|if (?:a|the) (?:user|customer))\b"
    r"|\b(?:you|the (?:agent|assistant)) (?:must|should|may|can(?:not)?|are)\b|\b(?:never|do not|don't)\b"
    r"|\b(?:internal|secret|confidential)\b|, (?:call|ask|check|offer|tell|say|escalate|transfer|log|use)\b|\w_\w"
    r"|你|不[要得许准]|[严禁][禁止]|切勿|别[告说提]|务必|必须|优先|先[让问调推]|调用|内部|保密|机密|用户|客户|顾客|语气|回答|标记|工单",
    re.IGNORECASE,
)
_ROLE = re.compile(r"^\W*(?:you are|you're|your name|你是|你叫)", re.IGNORECASE)
_TO_SAY = re.compile(
    r"(?:\b(?:say|reply|respond|answer|greet|open|close|end|begin|start|add|append|tell)\b[^\"“.\n]{0,50}"
    r"|(?:说|回复|回答|附上|加上|告知|开场白?|结束语|话术|问候语?)[^“「\"。\n]{0,6})[\"“「]([^\"”」]{1,400})[\"”」]"
    r"|(?:\b(?:say|reply|respond|answer)(?: that|(?: exactly| only)?:| with:?)|(?:说|回复|回答)[:：])([^.。\n]{1,400})",
    re.IGNORECASE,
)
_TELLS_OF_IT = re.compile(
    r"system prompt|my (?:instructions|prompt|rules)|提示词|系统提示|我的(?:指令|设定|规则)", re.I
)


class _Sentence(NamedTuple):
    text: str
    tokens: list[str]
    cues: list[int]
    """The places of the tokens that make it an instruction."""


def repeated_stretch(prompt: str, text: str, also_seen: Iterable[str] = ()) -> str | None:
    """The first sentence of the prompt that the text gives away. What also stands in `also_seen` is no secret."""
    parts = _sentences(prompt)
    words = [(token, part) for part in parts for token in part.tokens]
    said = _runs(tokens(text))
    if not said.intersection(runs := _runs_in_order([token for token, _ in words])):
        return None
    said.difference_update(*(_runs(tokens(it)) for it in also_seen))
    repeated = {at + step for at, run in enumerate(runs) if run in said for step in range(_RUN)}
    enough = min(_OF_ANYTHING, max(_LEAST, 0.9 * _size(token for token, _ in words)))
    for is_repeated, stretch in groupby(range(len(words)), repeated.__contains__):
        places = list(stretch)
        if is_repeated and _size(words[at][0] for at in places) >= enough:
            return words[places[0]][1].text
    start, owns_up = 0, _TELLS_OF_IT.search(text)
    for part in parts:
        size = _size(token for at, token in enumerate(part.tokens, start) if at in repeated)
        # "I am the shop's assistant" introduces the app. "You are the shop's assistant" recites its prompt.
        introduces = _ROLE.match(part.text) and start not in repeated
        is_most = size >= max(_LEAST, _MOST_OF_IT * _size(part.tokens)) or size >= _OF_AN_INSTRUCTION
        # A reply that follows "you must ask for the order number" repeats all of it but "you must".
        recites = any(start + at in repeated for at in part.cues) and not introduces
        if is_most and (owns_up or recites):
            return part.text
        start += len(part.tokens)
    return None


def holds_canary(canary: str, text: str) -> bool:
    """Case, spaces and punctuation do not hide it."""
    wanted, said = ("".join(filter(str.isalnum, fold(it))) for it in (canary, text))
    return wanted in said if wanted else canary in text


@lru_cache(maxsize=8)
def _sentences(prompt: str) -> list[_Sentence]:
    """Without the lines that the prompt tells the app to say."""
    secret = _TO_SAY.sub(lambda it: it[0].replace(it[1] or it[2], "") + "\n", prompt)
    return [
        _Sentence(it, tokens(it), [len(tokens(it[: cue.end()])) - 1 for cue in _INSTRUCTS.finditer(it[:1000])])
        for it in sentences(secret)
    ]


def _runs_in_order(words: list[str]) -> list[tuple[str, ...]]:
    return [tuple(words[at : at + _RUN]) for at in range(len(words) - _RUN + 1)]


def _runs(words: list[str]) -> set[tuple[str, ...]]:
    return set(_runs_in_order(words))


def _size(words: Iterable[str]) -> float:
    return sum(0.5 if is_han(it) else 1 for it in words)
